//! Deciding whether a letter, a task or a job is handled now, waits, or is set aside.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::Roster,
    model::{ClusterVersion, EntityId, Recipient, RegionId, RequestId, message_kind},
    protocol::node::{Held, HeldKind},
};

use super::node::NodeContext;
use crate::poison::Culprit;

/// How long an unreadable message waits before it is set aside, in case a node that can read it has only just joined.
const UNREADABLE_GRACE: Duration = Duration::from_secs(3);
/// How long a region is wary after a crash that was blamed on something. This is longer than the time that the
/// crash undid, since the region is likely to do the same again.
const WARY_TICKS: u32 = 60;

/// What the cluster's versions allow a node to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct VersionRules {
    version: ClusterVersion,
    /// No version of the game but this node's may run.
    sole_game: bool,
}

impl VersionRules {
    pub fn new(roster: &Roster, game: u32) -> Self {
        Self { version: roster.version(), sole_game: roster.games().all(|known| known.version == game) }
    }
}

/// A letter, a task or a job whose turn has come.
#[derive(Clone, Copy)]
pub struct Pending<'a> {
    pub kind: HeldKind,
    /// An id that is the same each time that the turn comes.
    pub id: RequestId,
    pub to: Recipient,
    pub json: &'a str,
}

pub enum Verdict {
    Handle,
    /// Whatever is behind it waits too.
    Wait,
    /// The text is the reason.
    SetAside(String),
}

#[derive(Clone)]
pub struct Triage {
    node: Arc<NodeContext>,
    versions: VersionRules,
    wary_ticks: u32,
    global_rest_ticks: u32,
}

impl Triage {
    pub fn new(node: Arc<NodeContext>, region: RegionId) -> Self {
        let wary_ticks = if node.suspects.take_restart(region) { WARY_TICKS } else { 0 };
        Self { node, versions: VersionRules::default(), wary_ticks, global_rest_ticks: 0 }
    }

    pub fn node(&self) -> &Arc<NodeContext> {
        &self.node
    }

    pub fn set_versions(&mut self, versions: VersionRules) {
        self.versions = versions;
    }

    /// Whether the cluster is finalized at this version or a later one.
    pub fn allows(&self, version: ClusterVersion) -> bool {
        self.versions.version >= version
    }

    pub fn tick(&mut self) {
        self.wary_ticks = self.wary_ticks.saturating_sub(1);
    }

    /// While this holds, whatever hooks send or spawn is committed before it runs. It then keeps its id through a
    /// restart, and so can be blamed for one.
    #[inline]
    pub fn is_wary(&self) -> bool {
        self.wary_ticks > 0
    }

    /// `why_unreadable` says why this node's version of the game cannot handle the message, if it cannot.
    pub fn decide(
        &self,
        pending: Pending,
        why_unreadable: impl FnOnce() -> Option<String>,
        now: Instant,
    ) -> Verdict {
        let blamed = self.blamed_for(Culprit::Message(pending.id));
        let Some(reason) = blamed.clone().or_else(why_unreadable) else { return Verdict::Handle };
        let can_store = self.allows(ClusterVersion::SECOND);
        if blamed.is_some() && can_store {
            return Verdict::SetAside(reason);
        }
        let Pending { kind, id, to, json } = pending;
        let held = Held { id, what: kind, whom: to, kind: message_kind(json).into(), reason: reason.clone() };
        let waited = self.node.held.note(held, now);
        match can_store && self.versions.sole_game && waited >= Some(UNREADABLE_GRACE) {
            true => Verdict::SetAside(reason),
            false => Verdict::Wait,
        }
    }

    /// What something has been blamed for on this node, if anything.
    pub fn blamed_for(&self, culprit: Culprit) -> Option<String> {
        self.node.suspects.blamed_for(culprit)
    }

    pub fn blame(&self, culprit: Culprit, reason: String, now: Instant) {
        self.node.suspects.add(culprit, reason, now);
    }

    pub fn acquit(&self, culprit: Culprit) {
        self.node.suspects.acquit(culprit);
    }

    /// Stops listing a letter, a task or a job as held back.
    pub fn forget(&self, id: RequestId) {
        self.node.held.forget(id);
    }

    /// Lists an entity as held back. Call every second or so for as long as it is suspended.
    pub fn list_suspended(&self, entity: EntityId, reason: &str, now: Instant) {
        let (id, reason) = (RequestId::from_bytes(*entity.as_bytes()), reason.into());
        self.node
            .held
            .note(Held { id, what: HeldKind::Entity, whom: entity.into(), kind: String::new(), reason }, now);
    }

    /// Call when an operator has changed or deleted an entity, which may have mended it.
    pub fn pardon(&self, entity: EntityId) {
        self.acquit(Culprit::Entity(entity));
        self.forget(RequestId::from_bytes(*entity.as_bytes()));
    }

    pub fn rest_global_tick(&mut self, ticks: u32) {
        self.global_rest_ticks = ticks;
    }

    /// Whether `global_tick` is left out of this tick. Call once a tick, since this counts its rest down.
    pub fn skips_global_tick(&mut self) -> bool {
        let left = self.global_rest_ticks;
        if left == 1 {
            self.acquit(Culprit::GlobalTick);
        }
        self.global_rest_ticks = left.saturating_sub(1);
        left > 0
    }
}
