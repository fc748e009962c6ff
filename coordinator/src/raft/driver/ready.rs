//! One round of raft's output: send, save, apply, answer.

use marchland_shared::wire;
use raft::{
    ReadState,
    eraftpb::{Entry, Message, Snapshot},
};

use super::{Driver, Label};
use crate::{
    disk::DiskError,
    raft::{Halt, Machine, MemberChange, log},
};

impl<M: Machine> Driver<M> {
    pub(super) fn advance(&mut self) -> Result<(), Halt> {
        if self.raft.has_ready() {
            let mut ready = self.raft.ready();
            // These are sent before the leader's own write to disk, so that it runs at the same time as its
            // followers' writes.
            self.send(ready.take_messages());
            if !ready.snapshot().is_empty() {
                self.install(ready.snapshot())?;
            }
            // Committed entries are on this disk already, so their callers need not wait for the next sync.
            self.apply(ready.take_committed_entries())?;
            self.confirm(ready.take_read_states())?;
            if ready.must_sync() {
                let hard_state = self.raft.raft.hard_state();
                self.raft.mut_store().append(ready.take_entries(), hard_state)?;
            }
            self.send(ready.take_persisted_messages());

            let mut rest = self.raft.advance_append(ready);
            self.send(rest.take_messages());
            self.apply(rest.take_committed_entries())?;
            self.raft.advance_apply();
            self.confirm(Vec::new())?;
            self.notice_leader();
        }
        self.fetched = None;
        Ok(self.raft.store().check()?)
    }

    fn send(&self, messages: Vec<Message>) {
        for message in messages {
            self.link.send(&message, &self.state.members);
        }
    }

    fn install(&mut self, snapshot: &Snapshot) -> Result<(), Halt> {
        let manifest: log::Manifest = wire::decode(&snapshot.data).map_err(DiskError::from)?;
        let rows = self.fetched.take().expect("raft is shown a snapshot only with its rows");
        self.state.replace(&manifest, rows)?;
        let hard_state = self.raft.raft.hard_state();
        self.raft.mut_store().reset(manifest, hard_state)?;
        self.upkeep.rebased();
        self.publish_members();
        Ok(())
    }

    fn apply(&mut self, entries: Vec<Entry>) -> Result<(), Halt> {
        for entry in entries {
            (self.state.index, self.state.term) = (entry.index, entry.term);
            self.upkeep.applied_bytes += log::weight(&entry) as u64;
            // An entry with no label is a new leader's first, or a change of members that raft has voided.
            if entry.context.is_empty() {
                continue;
            }
            let label: Label = wire::decode(&entry.context).map_err(DiskError::from)?;
            if let Some(change) = &label.change {
                self.change_members(change)?;
                continue;
            }
            let reply = self.state.apply(&entry.data)?;
            if label.boot == self.boot
                && let Some(caller) = self.proposals.remove(&label.number)
            {
                let _ = caller.send(reply);
            }
        }
        Ok(())
    }

    fn change_members(&mut self, change: &MemberChange) -> Result<(), Halt> {
        if !self.state.members.apply(change) {
            return Ok(());
        }
        if let Some(for_raft) = change.for_raft() {
            // The commit index is saved now, because after a restart raft applies only the changes of members up to
            // it.
            self.raft.mut_store().commit(self.state.index)?;
            let applied = self.raft.apply_conf_change(&for_raft);
            applied.map_err(|error| DiskError(format!("raft refuses {change:?}: {error}")))?;
        }
        // A member that is removed goes on voting until another turns it away, which shows that the other has the
        // change.
        self.publish_members();
        Ok(())
    }

    pub(super) fn publish_members(&self) {
        let mut members = self.state.members.clone();
        for (id, member) in &mut members.current {
            member.address = self.link.address(*id, &self.state.members).unwrap_or(&member.address).clone();
        }
        self.status.send_modify(|status| status.members = members);
    }

    fn confirm(&mut self, answers: Vec<ReadState>) -> Result<(), Halt> {
        for answer in answers {
            match wire::decode::<(u64, u64)>(&answer.request_ctx) {
                Ok((boot, question)) if boot == self.boot => self.reads.handle_answer(question, answer.index),
                _ => {}
            }
        }
        while let Some(read) = self.reads.poll_ready(self.state.index) {
            read(&mut self.state)?;
        }
        Ok(())
    }

    fn notice_leader(&mut self) {
        let now = (self.leader(), self.leads(), self.raft.raft.term);
        let changed = self.status.send_if_modified(|status| {
            let before = (status.leader, status.leads, status.term);
            (status.leader, status.leads, status.term) = now;
            status.applied = self.state.index;
            before != now
        });
        if changed {
            self.proposals.clear();
            self.reads.fail_all();
            if self.leads() {
                self.announce();
                tracing::info!(group = ?self.link.options.group, term = now.2, "leading");
            }
        }
    }
}
