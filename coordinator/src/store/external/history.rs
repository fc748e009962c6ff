//! What a coordinator knows that its database must hold, so that it notices another's, or one that has gone back in time.

use marchland_shared::{model::ClusterId, protocol::store::Marks, wire};
use minicbor::{Decode, Encode};
use tokio::sync::watch;

use super::engine::EngineError;

/// The one row that every write locks and replaces.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Head {
    #[n(0)]
    pub cluster: ClusterId,
    #[n(1)]
    pub marks: Marks,
}

impl Head {
    /// `None` for a new database.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, EngineError> {
        let head = (!bytes.is_empty()).then(|| wire::decode(bytes)).transpose();
        head.map_err(|error| EngineError::Refused(format!("its head cannot be read: {error}")))
    }

    /// Checks a database's head against this one, which it must have held before the transaction began.
    pub fn admit(&self, found: Option<Self>) -> Result<Self, EngineError> {
        let found = found.unwrap_or(Self { cluster: self.cluster, marks: Marks::default() });
        if found.cluster != self.cluster {
            return Err(EngineError::Refused(
                "it holds the world of another cluster; give each cluster a database of its own, and move a world \
                 with `marchland backup` and `restore`"
                    .into(),
            ));
        }
        if !found.marks.covers(&self.marks) {
            return Err(EngineError::Unavailable(
                "it lacks writes that it has acknowledged, so it has gone back in time or is another database; \
                 bring back the right one, or go on from this one with `marchland backup --from-store`"
                    .into(),
            ));
        }
        Ok(found)
    }
}

/// The latest head that is known to be replicated. There is none until the cluster has chosen the database.
#[derive(Default)]
pub struct History(watch::Sender<Option<Head>>);

impl History {
    pub fn learn(&self, head: &Head) {
        self.0.send_modify(|known| known.get_or_insert_with(|| head.clone()).marks.raise(&head.marks));
    }

    pub async fn known(&self) -> Head {
        let mut known = self.0.subscribe();
        let known = known.wait_for(Option::is_some).await.ok().and_then(|known| known.clone());
        known.expect("the sender is here, and the value was awaited")
    }
}
