//! Listening in on what a player's client is sent.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use marchland_proto::play::{PlayRequest, PlayResponse, Update, play_response::Kind};
use marchland_shared::{
    net::Address,
    player::{Dial, Responses},
};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::mpsc;

/// Every message, over all of a client's connections.
#[derive(Clone, Default)]
pub struct Tap(Arc<Mutex<Vec<PlayResponse>>>);

struct Tapped(Tap, Arc<dyn Dial>);

impl Dial for Tapped {
    fn dial(&self, to: &Address, requests: mpsc::Receiver<PlayRequest>) -> Responses {
        let tap = self.0.clone();
        self.1.dial(to, requests).inspect_ok(move |response| tap.0.lock().push(response.clone())).boxed()
    }
}

impl Tap {
    pub(super) fn on(&self, dial: Arc<dyn Dial>) -> Arc<dyn Dial> {
        Arc::new(Tapped(self.clone(), dial))
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    /// Whether this text is anywhere in the bytes that have been sent.
    pub fn has(&self, text: &str) -> bool {
        self.0.lock().iter().any(|response| String::from_utf8_lossy(&response.encode_to_vec()).contains(text))
    }

    /// The frames of protocol 3.
    pub fn updates(&self) -> Vec<Update> {
        let update = |it: &PlayResponse| {
            if let Some(Kind::Update(update)) = &it.kind { Some(update.clone()) } else { None }
        };
        self.0.lock().iter().filter_map(update).collect()
    }

    /// How many chunks' terrain has been sent whole, in any version of the protocol.
    pub fn whole_chunks(&self) -> usize {
        let count = |response: &PlayResponse| match &response.kind {
            Some(Kind::Update(update)) => {
                update.chunks.iter().filter(|it| !it.terrain_json.is_empty()).count()
            }
            Some(Kind::Frame(frame)) => frame.chunks.iter().filter(|it| !it.terrain_json.is_empty()).count(),
            _ => 0,
        };
        self.0.lock().iter().map(count).sum()
    }
}
