//! Passing inputs and frames between a client and wherever its character is.

use std::time::Duration;

use futures::{
    FutureExt,
    future::{Fuse, FusedFuture, OptionFuture},
};
use marchland_proto::play::{CloseReason, Closed, play_request::Kind as Asked};
use marchland_shared::{
    atlas::NodeState,
    model::limits,
    net::Address,
    protocol::play::{Seen, Step},
};
use prost::Message;

use super::{
    Gateway,
    characters::HeldCharacter,
    client::{Client, READ_LIMIT, closed, hung_up, too_slow},
    session::Session,
};
use crate::{
    line::{Line, Signal, WINDOW},
    topics::Listener,
};

const CHECK_EVERY: Duration = Duration::from_millis(500);
/// Pulses without a frame, after which the region is looked for again. Counting them, and not time,
/// means that a gateway that was suspended blames nobody.
const SILENT_PULSES: u32 = 4;
/// Pulses without a frame after which the client is told that the world is paused.
const PAUSED_PULSES: u32 = 3;
/// Pulses without a request after which a client that sends keep-alives is gone.
const UNHEARD_PULSES: u32 = 6;
/// How long a logout waits for a region that it has found to apply the inputs before it.
const LEAVING_PULSES: u32 = 10;
/// After a message of this size, other connections have their turn. A window of such frames for each client of a crowd
/// would take so long to write that the last clients took the gateway for dead.
const TURN_BYTES: usize = 16 << 10;

impl Gateway {
    pub(super) async fn relay(
        &self,
        client: &mut Client<'_>,
        held: HeldCharacter,
        seen: Seen,
    ) -> Result<Closed, Closed> {
        let (env, mut session) = (&self.process.env, Session::new(client.version, seen));
        let (mut line, mut attaching, mut pulse) =
            (None::<Line>, Fuse::terminated(), env.sleep(Duration::ZERO));
        let (mut silent, mut unread, mut leaving) = (0, 0, None);
        // A client that resumes sends all that is pending at once.
        client.requests.rate_limit.grant(limits::PENDING_INPUTS as u32);
        while !leaving.is_some_and(|pulses| pulses > LEAVING_PULSES || session.is_settled()) {
            if line.is_none() && attaching.is_terminated() && session.backlog.is_empty() {
                attaching = self.characters.attach(held, session.seen.clone(), client.version).boxed().fuse();
            }
            let (takes_frames, idle) =
                (line.is_some() && session.backlog.is_empty(), session.backlog.is_empty());
            let ends_turn = session.backlog.front().is_some_and(|next| next.encoded_len() >= TURN_BYTES);
            let signal = tokio::select! {
                biased;
                () = &mut pulse => {
                    pulse = env.sleep(CHECK_EVERY);
                    leaving = leaving.map(|pulses| pulses + u32::from(line.is_some()));
                    (silent, unread) = (silent + u32::from(idle), unread + u32::from(!idle));
                    if CHECK_EVERY * unread > READ_LIMIT {
                        return Err(too_slow());
                    }
                    // The gateway reads no request during a logout.
                    let unheard = client.requests.silent_pulses.as_mut().filter(|_| leaving.is_none());
                    if unheard.is_some_and(|pulses| std::mem::replace(pulses, *pulses + 1) >= UNHEARD_PULSES) {
                        return Err(closed(CloseReason::Unavailable, "the client has sent nothing for 3 s"));
                    }
                    if silent >= PAUSED_PULSES {
                        session.set_paused(true);
                    }
                    session.announce_gateways(self.addresses().iter().map(Address::to_string).collect());
                    line.take_if(|_| silent >= SILENT_PULSES);
                    line.as_ref().map(|line| Signal::Ack(line.inlet.received()))
                }
                written = client.out.write_first(&mut session.backlog), if !idle => {
                    written.map_err(|_| hung_up())?;
                    unread = 0;
                    client.listener.iter_mut().for_each(Listener::written);
                    if ends_turn {
                        tokio::task::yield_now().await;
                    }
                    None
                }
                attached = &mut attaching => {
                    let (new, attached) = attached?;
                    let line = line.insert(new);
                    session.attached(attached);
                    session.unapplied().into_iter().for_each(|signal| line.outlet.send(signal));
                    silent = 0;
                    None
                }
                Some(signal) = OptionFuture::from(line.as_mut().map(|line| line.inlet.receive())), if takes_frames => {
                    match signal {
                        Signal::Frame(frame) => _ = self.process.metrics.sent.inc_by(session.frame(*frame)),
                        Signal::Followed(attached) => session.attached(*attached),
                        _ => line = None,
                    }
                    silent = 0;
                    line.as_ref().map(|line| line.inlet.received()).filter(|count| count % (WINDOW / 4) == 0).map(Signal::Ack)
                }
                request = client.requests.next(), if leaving.is_none() => match request? {
                    Asked::Input(input) => session.input(input)?,
                    Asked::SetView(view) => Some(session.set_view(view.view_distance)?),
                    Asked::Logout(_) => {
                        leaving = Some(0);
                        None
                    }
                    _ => return Err(closed(CloseReason::Malformed, "the client has joined already")),
                },
                // Last, so that a busy topic holds up no input.
                Some(notice) = OptionFuture::from(client.listener.as_mut().map(Listener::next)), if idle => {
                    session.hear(notice);
                    None
                }
            };
            line.iter_mut().zip(signal).for_each(|(line, signal)| line.outlet.send(signal));
        }
        self.characters
            .end_with(held, Step::Leave)
            .await
            .map(|()| closed(CloseReason::LoggedOut, "the character is saved"))
    }

    /// The gateways that a client can resume at.
    pub fn addresses(&self) -> Vec<Address> {
        let atlas = self.process.mirror.read();
        let staying = atlas.roster.nodes.values().filter(|node| node.state != NodeState::Draining);
        staying.filter_map(|node| node.play.clone()).collect()
    }
}
