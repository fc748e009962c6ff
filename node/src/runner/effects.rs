//! Where runners send what their actors ask of the rest of the node.

use marchland_shared::protocol::store::Commit;
use tokio::sync::mpsc::UnboundedSender;

use super::ActorId;
use crate::actor::Effect;

/// Each queue keeps an actor's order. An actor waits for each commit's receipt before it gives more, and that is what
/// bounds them.
pub struct Effects {
    /// Commits go straight to the thread that has the store's connection, and so wait behind no call.
    pub commits: UnboundedSender<(ActorId, Commit)>,
    pub others: UnboundedSender<(ActorId, Effect)>,
}

impl Effects {
    /// The receivers go only when the node stops.
    pub(super) fn send(&self, actor: ActorId, effect: Effect) {
        match effect {
            Effect::Commit(commit) => drop(self.commits.send((actor, commit))),
            other => drop(self.others.send((actor, other))),
        }
    }
}
