//! Making players' frames, away from the regions that they play in.
//!
//! A node has one feed from each region in which it has players. From the feed's batches it keeps a [`picture`] of the
//! chunks that they see, and each player's [`viewer`] makes frames from that. So a client that is new or slow costs its
//! region nothing. One [`worker`] thread does all of this.
//!
//! | File | Holds |
//! | --- | --- |
//! | [`subscription`] | One feed, with its picture and its viewers |
//! | [`turns`] | Which viewers go first, when there is no time for all |
//! | [`pictured`] | One entity of a picture, and what each player may see of it |
//! | [`terrain`] | Which chunks a client has, and which it is sent next |
//! | [`by_chunk`] | Entities in versions 1 and 2 of the protocol |
//! | [`by_handle`], [`motion`] | Entities in version 3, and their motion under a budget |
//!
//! A player's viewer is on its gateway. Before cluster version 2 it is on its region's node instead, because a gateway or
//! a region may then be of the first release, which has no feeds.

mod by_chunk;
mod by_handle;
mod motion;
mod picture;
mod pictured;
mod subscription;
mod terrain;
mod turns;
mod viewer;
mod worker;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use marchland_shared::{
    env::Env,
    mirror::Mirror,
    model::{ConnectionId, EntityId, Section},
    protocol::play::{Attach, Attached},
    router::Router,
};
use tokio::sync::{mpsc, oneshot};

use self::worker::{Errand, Worker};
use crate::{actor::Pacing, line::LineRouter};

/// How many players may wait for the worker to take them on. Any more try again.
const ERRANDS: usize = 16_384;

/// A player who wants frames.
pub struct Visit {
    pub entity: EntityId,
    pub holder: ConnectionId,
    /// Where the store last had the character.
    pub section: Section,
    pub attach: Attach,
    /// The version of the protocol that the client speaks.
    pub version: u32,
    /// Whether the viewer follows the character to other regions. Otherwise it cuts its line.
    pub follows: bool,
}

/// The handle to a node's worker.
pub struct Views {
    errands: mpsc::Sender<Errand>,
    overloaded: Arc<AtomicBool>,
}

impl Views {
    pub fn start(
        env: &Env,
        mirror: Arc<Mirror>,
        lines: Arc<LineRouter>,
        router: Router,
        pacing: Pacing,
    ) -> Self {
        let ((errands, waiting), overloaded) = (mpsc::channel(ERRANDS), Arc::<AtomicBool>::default());
        let worker =
            Worker::new(env.clone(), mirror, lines, router, pacing, errands.clone(), overloaded.clone());
        // The worker takes all that has come before it makes frames, so tokio must not make it stop halfway.
        env.spawn_dedicated("views", tokio::task::unconstrained(worker.run(waiting)));
        Self { errands, overloaded }
    }

    /// Gives a player a viewer, once its region has agreed. `None` if the character is not there, or not the player's.
    pub async fn attach(&self, visit: Visit) -> Option<Attached> {
        let (reply, answer) = oneshot::channel();
        self.errands.try_send(Errand::Visit(visit.into(), reply)).ok()?;
        answer.await.ok()
    }

    /// Whether making frames has lately taken nearly all of the worker's time.
    pub fn is_overloaded(&self) -> bool {
        self.overloaded.load(Ordering::Relaxed)
    }
}
