//! A connection to a `--listen` port, as tonic is given it.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

use super::admission::Admitted;
use crate::security::{Connection, Member};

/// After a flush of this much, the next is likely to be worth a system call as it is.
const BULK_BYTES: usize = 4096;

/// It marks each request with who made it, and lets answers share a write.
///
/// tokio runs the task that was woken last, so each answer would be written as soon as it was made. Before
/// it writes, the connection goes to the back of the queue once, and those that are ready meanwhile join in.
pub struct Caller {
    connection: Connection,
    member: Member,
    /// The bytes that have been written since the last flush.
    written: usize,
    gives_way: bool,
    _admitted: Admitted,
}

impl Caller {
    pub fn new(connection: Connection, member: Member, _admitted: Admitted) -> Self {
        Self { connection, member, written: 0, gives_way: false, _admitted }
    }
}

impl Connected for Caller {
    type ConnectInfo = Member;

    fn connect_info(&self) -> Member {
        self.member
    }
}

impl AsyncRead for Caller {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_read(context, buffer)
    }
}

impl AsyncWrite for Caller {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if std::mem::take(&mut self.gives_way) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let written = ready!(Pin::new(&mut self.connection).poll_write(context, bytes))?;
        self.written += written;
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if self.written > 0 {
            self.gives_way = std::mem::take(&mut self.written) < BULK_BYTES;
        }
        Pin::new(&mut self.connection).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_shutdown(context)
    }
}
