//! Taking in a `--listen` port's connections, on a thread of its own. No flood of handshakes then reaches the thread
//! that renews leases, or holds up a caller who is connected already.

use std::{sync::Arc, time::Duration};

use marchland_shared::{env::Env, net::http2};
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
    runtime::Handle,
    sync::{Semaphore, mpsc},
};

use super::{
    admission::{Admission, Admitted},
    caller::Caller,
    listener::accept,
};
use crate::security::{Acceptor, Member};

/// How long a new connection may say nothing.
const GREETING_LIMIT: Duration = Duration::from_secs(30);
/// How many connections may have yet to finish their handshakes.
const ARRIVING: usize = 8192;
const FOR_AN_ADDRESS: usize = 1024;

/// A runtime that serves connections, and the way to its server.
pub struct Room {
    pub runtime: Handle,
    pub callers: mpsc::Sender<Caller>,
}

pub struct Door {
    pub env: Env,
    pub acceptor: Acceptor,
    /// For [control connections](http2::CONTROL).
    pub control: Room,
    pub rest: Room,
}

impl Door {
    pub async fn run(self, listener: TcpListener) {
        let (door, admission, arriving) =
            (Arc::new(self), Admission::new(FOR_AN_ADDRESS), Arc::new(Semaphore::new(ARRIVING)));
        loop {
            let (connection, from) = accept(&door.env, &listener).await;
            if let Some((admitted, slot)) =
                admission.admit(from.ip()).zip(arriving.clone().try_acquire_owned().ok())
            {
                let door = door.clone();
                Handle::current().spawn(async move { drop((door.let_in(connection, admitted).await, slot)) });
            }
        }
    }

    async fn let_in(&self, mut connection: TcpStream, admitted: Admitted) -> Option<()> {
        let mut first = [0];
        self.env
            .timeout(GREETING_LIMIT, connection.peek(&mut first))
            .await?
            .ok()
            .filter(|count| *count > 0)?;
        let is_control = first == [http2::CONTROL];
        let room =
            if is_control { connection.read_u8().await.ok().map(|_| &self.control)? } else { &self.rest };
        // The socket belongs to its room's runtime from now on, though the handshake's work is done here.
        let connection = {
            let _inside = room.runtime.enter();
            TcpStream::from_std(connection.into_std().ok()?).ok()?
        };
        let (connection, member @ Member(is_member)) = self.acceptor.accept(&self.env, connection).await?;
        if is_control && self.acceptor.encrypts() && !is_member {
            return None;
        }
        room.callers.send(Caller::new(connection, member, admitted)).await.ok()
    }
}
