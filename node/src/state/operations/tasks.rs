//! Tasks that wait for their tick, and jobs that wait to run off the tick.
//!
//! An entity's tasks are in its extras, so that they travel with it. A location's task, called a timer here,
//! is a note of its section. So is a job.

use marchland_shared::model::{Location, Reason, Refusal, SectionPos, Task, Tick, limits};

use crate::state::{EntityKey, Job, Note, NoteKey, RegionState, Save};

/// The most timers, jobs and terrain edits that one section holds.
const SECTION_NOTES: usize = 1 << 20;

/// A task's next run, if it repeats. Runs that were missed are skipped.
fn next_run(task: &Task, now: Tick) -> Option<Task> {
    let missed = (now.0 - task.due.0).checked_div(task.period.into())?;
    Some(Task { due: Tick(task.due.0 + (missed + 1) * u64::from(task.period)), ..task.clone() })
}

/// Entities' tasks.
impl RegionState {
    /// `task.due` counts from now. If the entity has no room for the task, the error is the task's message.
    pub fn schedule(&mut self, key: EntityKey, mut task: Task) -> Result<(), String> {
        self.cancel(key, &task.name);
        if self[key].extras.as_ref().map_or(0, |extras| extras.size()) + task.size() > limits::EXTRAS_BYTES {
            return Err(task.message);
        }
        task.rebase(Tick(0), self.clock(self.home(key)));
        self.insert_task(key, task);
        Ok(())
    }

    /// Returns the task's place among the entity's tasks.
    fn insert_task(&mut self, key: EntityKey, task: Task) -> usize {
        let place = self[key].tasks().partition_point(|other| other.due <= task.due);
        self.edit_extras(key, Save::Durably, |extras| {
            extras.get_or_insert_default().tasks.insert(place, task)
        });
        place
    }

    /// Removes the task at a place among an entity's tasks, which are in the order that they run.
    pub fn remove_task(&mut self, key: EntityKey, place: usize) -> Task {
        self.edit_extras(key, Save::Durably, |extras| extras.get_or_insert_default().tasks.remove(place))
    }

    /// Makes a task that has just been taken the entity's first again.
    pub fn put_back_task(&mut self, key: EntityKey, task: Task) {
        self.edit_extras(key, Save::Durably, |extras| extras.get_or_insert_default().tasks.insert(0, task));
    }

    pub fn cancel(&mut self, key: EntityKey, name: &str) {
        let place = self[key].tasks().iter().position(|task| !name.is_empty() && task.name == name);
        place.map(|place| self.remove_task(key, place));
    }

    /// An entity's first task, if it is due.
    pub fn due_task(&self, key: EntityKey) -> Option<&Task> {
        self[key].tasks().first().filter(|task| task.due <= self.clock(self.home(key)))
    }

    /// Takes one run of the task that is due. If it repeats, this also returns the place of its next run.
    pub fn take_due_task(&mut self, key: EntityKey) -> (Task, Option<usize>) {
        let task = self.remove_task(key, 0);
        let next = next_run(&task, self.clock(self.home(key))).map(|next| self.insert_task(key, next));
        (task, next)
    }
}

fn full(pos: SectionPos) -> Refusal {
    Reason::OverLimit.because(format!("section {pos} already holds {SECTION_NOTES} tasks, jobs and edits"))
}

/// Locations' tasks, and jobs.
impl RegionState {
    /// `task.due` counts from now.
    pub fn schedule_at(&mut self, at: Location, mut task: Task) -> Result<(), Refusal> {
        let pos = self.size().of_location(&at).pos;
        self.cancel_at(at, &task.name);
        task.rebase(Tick(0), self.clock(pos));
        let has_room = self.sections().get(pos).map_or(0, |section| section.notes.count()) < SECTION_NOTES;
        has_room.then(|| drop(self.insert_timer(pos, at, task))).ok_or_else(|| full(pos))
    }

    fn insert_timer(&mut self, pos: SectionPos, at: Location, task: Task) -> NoteKey {
        let same_tick = NoteKey::Timer(task.due, 0)..=NoteKey::Timer(task.due, u64::MAX);
        let key = match self.notes(pos, same_tick).next_back() {
            Some((NoteKey::Timer(_, last), _)) => NoteKey::Timer(task.due, last + 1),
            _ => NoteKey::Timer(task.due, 0),
        };
        self.put_note(pos, key.clone(), Some(Note::Timer(at, task.into())));
        key
    }

    pub fn cancel_at(&mut self, at: Location, name: &str) {
        let pos = self.size().of_location(&at).pos;
        let found = self.sections().get(pos).and_then(|section| section.notes.find_timer(&at, name));
        found.map(|key| self.put_note(pos, key, None));
    }

    /// The timers that are due, and have everything within `reach` of them loaded.
    pub fn due_timers(&self, reach: f64) -> Vec<(SectionPos, NoteKey)> {
        let due = |pos: SectionPos| {
            let timers =
                self.notes(pos, NoteKey::Timer(Tick(0), 0)..=NoteKey::Timer(self.clock(pos), u64::MAX));
            let ready = timers
                .filter(|(_, note)| matches!(note, Note::Timer(at, _) if self.is_loaded_around(at, reach)));
            ready.map(move |(key, _)| (pos, key.clone()))
        };
        self.sections().timed().flat_map(due).collect()
    }

    pub fn timer(&self, pos: SectionPos, key: &NoteKey) -> Option<(Location, &Task)> {
        if let Note::Timer(at, task) = self.note(pos, key)? { Some((*at, task)) } else { None }
    }

    /// Takes one run of a timer. If it repeats, this also returns the key of its next run.
    pub fn take_timer(&mut self, pos: SectionPos, key: NoteKey) -> Option<(Task, Option<NoteKey>)> {
        let Note::Timer(at, task) = self.put_note(pos, key, None)? else { return None };
        let next = next_run(&task, self.clock(pos)).map(|next| self.insert_timer(pos, at, next));
        Some((*task, next))
    }

    pub fn add_job(&mut self, pos: SectionPos, job: Job) -> Result<(), Refusal> {
        self.add_job_within(pos, job, SECTION_NOTES).then_some(()).ok_or_else(|| full(pos))
    }

    pub fn take_job(&mut self, pos: SectionPos, number: u64) -> Option<Box<Job>> {
        if let Note::Job(job) = self.put_note(pos, NoteKey::Job(number), None)? { Some(job) } else { None }
    }

    /// Every job, with its section and its number there.
    pub fn jobs(&self) -> impl Iterator<Item = (SectionPos, u64, &Job)> {
        self.sections().timed().flat_map(move |pos| {
            self.notes(pos, NoteKey::JOBS).filter_map(move |note| match note {
                (NoteKey::Job(number), Note::Job(job)) => Some((pos, *number, &**job)),
                _ => None,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use marchland_shared::model::{SectionSize, Token, World, WorldName};

    use super::*;
    use crate::state::{SectionTransfer, notes::NOTES_READ};

    #[test]
    fn replacing_or_cancelling_a_named_task_reads_none_of_the_others_at_its_location() {
        const TASKS: usize = 1000;
        let (at, pos) = (Location::new("overworld", 1.0, 0.0, 1.0), SectionPos { x: 0, z: 0 });
        let world = World { name: WorldName::of(&at), border: 3e7 };
        let mut state = RegionState::new(world, SectionSize::default(), 16, false);
        state.adopt(SectionTransfer::empty(pos, Token(1), Tick(0)));
        let names = || (0..TASKS).map(|number| format!("task {number}"));
        let before = NOTES_READ.get();
        for (name, due) in names().map(|name| (name, 5)).chain(names().map(|name| (name, 9))) {
            let task = Task { name, due: Tick(due), period: 0, message: String::new(), from: at.into() };
            state.schedule_at(at, task).unwrap();
        }
        names().skip(1).for_each(|name| state.cancel_at(at, &name));
        // Each of the two rounds reads one note for each task, to find its place in its tick.
        assert!(NOTES_READ.get() - before <= 2 * TASKS, "{} notes were read", NOTES_READ.get() - before);
        let left: Vec<_> = state.notes(pos, NoteKey::TIMERS).map(|(key, _)| key.clone()).collect();
        assert_eq!(left, [NoteKey::Timer(Tick(9), 0)]);
    }
}
