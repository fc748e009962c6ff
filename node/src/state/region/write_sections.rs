//! Every change to notes, tickets, clocks, globals and the outbox.

use marchland_shared::{
    model::{Event, Globals, Letter, Publication, Section, SectionPos, StoreIndex, TicketId, Value, World},
    protocol::store::{Change, HeldTicket},
    wire::Shared,
};

use super::{RegionState, shared_writes::SharedWrite, undo::Undo};
use crate::state::{
    notes::{Job, Note, NoteKey},
    sections::LoadedTicket,
};

impl RegionState {
    pub(super) fn write_shared(&mut self, write: SharedWrite) {
        if let Some(fork) = &mut self.fork {
            return fork.defer(write);
        }
        match write {
            // A fork's entity may have gone by the time that it joins.
            SharedWrite::Enter(pos, id) => {
                self.key(id).into_iter().for_each(|key| self.sections.add_entity(pos, id, key))
            }
            SharedWrite::Leave(pos, id) => self.sections.remove_entity(pos, id),
            SharedWrite::MoveTicket(from, to) => self.chunks.move_ticket(from, to),
            SharedWrite::KeepLoaded(rect, longer) => self.chunks.keep_loaded(rect, longer),
            SharedWrite::CreateTicket(stored) => self.put_ticket(*stored),
            SharedWrite::AddJob(pos, job) => self.put_job(pos, job),
            SharedWrite::StoreEdit(chunk, column, json) => self.store_edit(chunk, column, json),
        }
    }

    /// Has the next commit name a section, and so be refused if the section is no longer this region's.
    pub fn touch(&mut self, pos: SectionPos) {
        self.journal.touch(pos);
    }

    /// Adds to the next commit a change to something that only the store holds, such as a mailbox.
    pub fn log(&mut self, pos: SectionPos, change: Change) {
        self.journal.add_change(pos, change);
    }

    /// [`Self::log`] for a change that belongs to no section. A region that has done anything owns one.
    pub fn log_anywhere(&mut self, change: Change) {
        let any = self.sections.positions().next();
        if let Some(any) = any {
            self.journal.add_change(any, change);
        }
    }

    /// Sets or removes a note, durably, and returns the old one.
    pub fn put_note(&mut self, pos: SectionPos, key: NoteKey, note: Option<Note>) -> Option<Note> {
        self.journal.add_note(pos, key.clone());
        let old = self.guarded(|this| this.sections.put_note(pos, key.clone(), note));
        self.undo.keep(|| Undo::Note(pos, (key, old.clone()).into()));
        old
    }

    /// Adds a job, unless its section would then have more than `most` notes.
    pub(in crate::state) fn add_job_within(&mut self, pos: SectionPos, job: Job, most: usize) -> bool {
        let room = most.saturating_sub(self.sections.get(pos).map_or(0, |section| section.notes.count()));
        let fits = self.fork.as_ref().map_or(room > 0, |fork| fork.allows_another_job(room));
        fits.then(|| self.write_shared(SharedWrite::AddJob(pos, job.into()))).is_some()
    }

    fn put_job(&mut self, pos: SectionPos, job: Box<Job>) {
        let number = match self.notes(pos, NoteKey::JOBS).next_back() {
            Some((NoteKey::Job(last), _)) => last + 1,
            _ => 0,
        };
        self.put_note(pos, NoteKey::Job(number), Some(Note::Job(job)));
    }

    pub(super) fn put_local(&mut self, name: &'static str, value: Value, near: SectionPos) {
        let home = self.local_homes.get(name).copied().unwrap_or(near);
        self.set_local_home(name, Some(home));
        self.put_note(home, NoteKey::Local(name.into()), Some(Note::Value(value)));
    }

    /// Notes which section holds one of the region's own values. This follows from the notes, so it is not stored.
    pub(in crate::state) fn set_local_home(&mut self, name: &'static str, home: Option<SectionPos>) {
        let old = self.swap_local_home(name, home);
        self.undo.keep(|| Undo::LocalHome(name, old));
    }

    pub(super) fn swap_local_home(
        &mut self,
        name: &'static str,
        home: Option<SectionPos>,
    ) -> Option<SectionPos> {
        match home {
            Some(home) => self.local_homes.insert(name, home),
            None => self.local_homes.remove(name),
        }
    }

    /// Adds a ticket that the store has yet to hear of.
    pub fn create_ticket(&mut self, stored: HeldTicket) {
        self.write_shared(SharedWrite::CreateTicket(stored.into()));
    }

    fn put_ticket(&mut self, stored: HeldTicket) {
        let (home, id) = (stored.home.pos, stored.ticket.id.clone());
        self.journal.add_change(home, Change::PutTicket(stored.clone()));
        let ticket = LoadedTicket { stored, since: StoreIndex(0) };
        let old = self.guarded(|this| this.swap_ticket(home, id.clone(), Some(ticket)));
        self.undo.keep(|| Undo::Ticket(home, (id, old).into()));
    }

    pub fn remove_ticket(&mut self, home: SectionPos, id: &TicketId) {
        if let Some(old) = self.guarded(|this| this.swap_ticket(home, id.clone(), None)) {
            self.journal.add_change(home, Change::RemoveTicket(id.clone()));
            self.undo.keep(|| Undo::Ticket(home, (id.clone(), Some(old)).into()));
        }
    }

    pub(super) fn swap_ticket(
        &mut self,
        home: SectionPos,
        id: TicketId,
        new: Option<LoadedTicket>,
    ) -> Option<LoadedTicket> {
        new.iter().for_each(|it| self.chunks.add_ticket(it.stored.ticket.rect, it.stored.ticket.level));
        let old = self.sections.put_ticket(home, id, new);
        old.inspect(|it| self.chunks.remove_ticket(it.stored.ticket.rect, it.stored.ticket.level))
    }

    /// Advances every section's clock, and removes the tickets whose time is up.
    pub fn advance_clocks(&mut self, ticks: u32) {
        self.undo.assert_closed();
        self.chunks.age_kept(ticks);
        self.sections.advance(ticks).iter().for_each(|(home, id)| self.remove_ticket(*home, id));
    }

    /// For the global region. [`Self::save_globals`] then puts them in a commit.
    pub fn edit_globals<T>(&mut self, change: impl FnOnce(&mut Globals) -> T) -> T {
        self.undo.keep(|| Undo::Globals(self.globals.clone(), self.globals_changed));
        self.globals_changed = true;
        change(self.globals.make_mut())
    }

    /// If the globals have changed, puts them in the next commit and returns them.
    pub fn save_globals(&mut self) -> Option<Shared<Globals>> {
        self.undo.assert_closed();
        std::mem::take(&mut self.globals_changed).then(|| {
            self.globals.make_mut().time = self.sections.clock(Section::GLOBAL.pos);
            let note = Note::Globals(Globals::clone(&self.globals));
            self.put_note(Section::GLOBAL.pos, NoteKey::Globals, Some(note));
            self.globals.clone()
        })
    }

    /// For any region but the global one: takes what that region has published. `world` is as the game declares it.
    pub fn follow_globals(&mut self, published: Shared<Globals>, world: World) {
        (self.world, self.globals) = (published.narrow(world), published);
    }

    /// Queues a letter from a hook. Returns false if the region has sent too much in this tick.
    pub fn send_within_limit(&mut self, letter: Letter) -> bool {
        self.take_room(letter.size()).then(|| self.outbox.push(letter)).is_some()
    }

    /// Adds an event to the next commit. It counts toward the same limit as letters do.
    pub fn emit_within_limit(&mut self, pos: SectionPos, event: Event) -> bool {
        self.take_room(event.size()).then(|| self.journal.add_change(pos, Change::Emit(event))).is_some()
    }

    /// As [`Self::emit_within_limit`].
    pub fn publish_within_limit(&mut self, pos: SectionPos, publication: Publication) -> bool {
        self.take_room(publication.size()).then(|| self.journal.add_publication(pos, publication)).is_some()
    }

    /// Counts bytes toward the same limit. Returns false if they do not fit.
    pub(in crate::state) fn take_room(&mut self, bytes: usize) -> bool {
        let fits = match &self.fork {
            None => bytes <= self.outbox.room(),
            Some(fork) => fork.allows_letters(self.outbox.bytes() + bytes),
        };
        fits.then(|| self.outbox.count_bytes(bytes)).is_some()
    }

    /// Queues a letter from the runtime.
    pub fn send(&mut self, letter: Letter) {
        self.outbox.push(letter);
    }

    /// Takes the oldest letter from the outbox.
    pub fn take_letter(&mut self) -> Option<Letter> {
        self.undo.assert_closed();
        self.outbox.pop()
    }
}
