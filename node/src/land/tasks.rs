//! Tasks that wait for their tick, on an entity or at a location, and jobs that wait to run off it.

use marchland_shared::model::{Location, Reason, Refusal, SectionPos, Task, Tick, limits};

use super::{Key, Land, Name, Note, OffTick};

const TIMERS: std::ops::RangeInclusive<Name> =
    Name::Timer(Tick(0), 0)..=Name::Timer(Tick(u64::MAX), u64::MAX);
const JOBS: std::ops::RangeInclusive<Name> = Name::Job(0)..=Name::Job(u64::MAX);
/// Of tasks, jobs and edits together.
const SECTION_NOTES: usize = 1 << 20;

/// A task's next run, if it has one. Runs that were missed are skipped.
fn next_run(task: &Task, now: Tick) -> Option<Task> {
    let missed = (now.0 - task.due.0).checked_div(task.period.into())?;
    Some(Task { due: Tick(task.due.0 + (missed + 1) * u64::from(task.period)), ..task.clone() })
}

impl Land {
    /// `task.due` counts from now. The error is the message of a task that there is no room for.
    pub fn schedule(&mut self, key: Key, mut task: Task) -> Result<(), String> {
        self.cancel(key, &task.name);
        if self[key].extras.as_ref().map_or(0, |extras| extras.size()) + task.size() > limits::EXTRAS_BYTES {
            return Err(task.message);
        }
        task.rebase(Tick(0), self.clock(self.home(key)));
        self.enqueue(key, task);
        Ok(())
    }

    fn enqueue(&mut self, key: Key, task: Task) {
        let tasks = &mut self.extras(key).tasks;
        tasks.insert(tasks.partition_point(|other| other.due <= task.due), task);
    }

    pub fn cancel(&mut self, key: Key, name: &str) {
        let place = self[key].tasks().iter().position(|task| !name.is_empty() && task.name == name);
        place.map(|place| self.extras(key).tasks.remove(place));
    }

    /// An entity's next task, if it is due.
    pub fn due_task(&self, key: Key) -> Option<&Task> {
        self[key].tasks().first().filter(|task| task.due <= self.clock(self.home(key)))
    }

    /// Removes the task that is due, with all of its later runs.
    pub fn remove_next_task(&mut self, key: Key) -> Task {
        self.extras(key).tasks.remove(0)
    }

    /// Takes one run of the task that is due.
    pub fn take_next_task(&mut self, key: Key) -> Task {
        let task = self.remove_next_task(key);
        next_run(&task, self.clock(self.home(key))).into_iter().for_each(|next| self.enqueue(key, next));
        task
    }

    fn check_room(&self, pos: SectionPos) -> Result<(), Refusal> {
        match self.plots[&pos].notes.len() {
            ..SECTION_NOTES => Ok(()),
            _ => Err(Reason::OverLimit
                .because(format!("section {pos} holds {SECTION_NOTES} tasks, jobs and edits"))),
        }
    }

    /// `task.due` counts from now.
    pub fn schedule_at(&mut self, at: Location, mut task: Task) -> Result<(), Refusal> {
        let pos = self.size.of_location(&at).pos;
        self.cancel_at(at, &task.name);
        task.rebase(Tick(0), self.clock(pos));
        self.check_room(pos).map(|()| self.enqueue_at(pos, at, task))
    }

    fn enqueue_at(&mut self, pos: SectionPos, at: Location, task: Task) {
        let order =
            match self.notes(pos, Name::Timer(task.due, 0)..=Name::Timer(task.due, u64::MAX)).next_back() {
                Some((Name::Timer(_, last), _)) => last + 1,
                _ => 0,
            };
        self.put_note(pos, Name::Timer(task.due, order), Some(Note::Timer(at, task.into())));
    }

    pub fn cancel_at(&mut self, at: Location, name: &str) {
        let pos = self.size.of_location(&at).pos;
        let found = self.plots.get(&pos).and_then(|plot| plot.timer_names.find(&at, name));
        found.map(|name| self.put_note(pos, name, None));
    }

    pub(super) fn has_timers(&self, pos: SectionPos) -> bool {
        self.notes(pos, TIMERS).next().is_some()
    }

    /// The tasks of locations that are due, but for those whose surroundings are not loaded.
    pub fn due_timers(&self, reach: f64) -> Vec<(SectionPos, Name)> {
        let due = |&pos: &SectionPos| {
            let timers = self.notes(pos, Name::Timer(Tick(0), 0)..=Name::Timer(self.clock(pos), u64::MAX));
            let ready = timers
                .filter(|(_, note)| matches!(note, Note::Timer(at, _) if self.is_loaded_around(at, reach)));
            ready.map(move |(name, _)| (pos, name.clone()))
        };
        self.timed.iter().flat_map(due).collect()
    }

    pub fn timer(&self, pos: SectionPos, name: &Name) -> Option<(Location, &Task)> {
        if let Note::Timer(at, task) = self.note(pos, name)? { Some((*at, task)) } else { None }
    }

    /// Takes one run of a location's task.
    pub fn take_timer(&mut self, pos: SectionPos, name: Name) -> Option<Task> {
        let Note::Timer(at, task) = self.put_note(pos, name, None)? else { return None };
        next_run(&task, self.clock(pos)).into_iter().for_each(|next| self.enqueue_at(pos, at, next));
        Some(*task)
    }

    pub fn add_job(&mut self, pos: SectionPos, job: OffTick) -> Result<(), Refusal> {
        self.check_room(pos)?;
        let number =
            if let Some((Name::Job(last), _)) = self.notes(pos, JOBS).next_back() { last + 1 } else { 0 };
        self.put_note(pos, Name::Job(number), Some(Note::Job(job.into())));
        Ok(())
    }

    pub fn jobs(&self) -> impl Iterator<Item = (SectionPos, u64, &OffTick)> {
        self.timed.iter().flat_map(move |&pos| {
            self.notes(pos, JOBS).filter_map(move |note| match note {
                (Name::Job(number), Note::Job(job)) => Some((pos, *number, &**job)),
                _ => None,
            })
        })
    }
}
