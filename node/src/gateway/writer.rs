//! Writing to a client's connection.
//!
//! A message is only handed to the connection, and all that have been are flushed together once the connection's task has
//! nothing else to do. So a gateway that has fallen behind sends several frames in one system call, and catches up.

use std::{
    collections::VecDeque,
    convert::Infallible,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use futures::{Sink, SinkExt};
use marchland_proto::play::{KeepAlive, play_response::Kind};
use marchland_shared::env::Env;
use parking_lot::Mutex;

use super::Outgoing;

/// A client that has been sent nothing for this long is sent a `KeepAlive`.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// The connection has ended.
#[derive(Debug)]
pub struct HungUp;

/// The half of a client's connection that sends.
pub type Outbound = Pin<Box<dyn Sink<Outgoing, Error = HungUp> + Send>>;

/// Only one task may use it, since the connection wakes only the last that has waited for it.
pub struct Writer {
    env: Env,
    state: Mutex<State>,
}

struct State {
    /// `None` once it has failed, since a sink must not be used after that.
    connection: Option<Outbound>,
    last_written: Instant,
    is_flushed: bool,
}

impl State {
    fn with_connection(
        &mut self,
        step: impl FnOnce(&mut Outbound) -> Poll<Result<(), HungUp>>,
    ) -> Poll<Result<(), HungUp>> {
        let result = step(self.connection.as_mut().ok_or(HungUp)?);
        self.connection.take_if(|_| matches!(result, Poll::Ready(Err(_))));
        result
    }

    /// Calls `message` only if the connection has room.
    fn poll_write(
        &mut self,
        context: &mut Context,
        now: Instant,
        message: impl FnOnce() -> Option<Outgoing>,
    ) -> Poll<Result<(), HungUp>> {
        ready!(self.with_connection(|connection| {
            ready!(connection.poll_ready_unpin(context))?;
            Poll::Ready(message().map_or(Ok(()), |message| connection.start_send_unpin(message)))
        }))?;
        (self.last_written, self.is_flushed) = (now, false);
        Poll::Ready(Ok(()))
    }

    fn poll_flush(&mut self, context: &mut Context) -> Poll<Result<(), HungUp>> {
        if !self.is_flushed {
            ready!(self.with_connection(|connection| connection.poll_flush_unpin(context)))?;
            self.is_flushed = true;
        }
        Poll::Ready(Ok(()))
    }
}

impl Writer {
    pub fn new(env: Env, connection: Outbound) -> Self {
        let state = State { connection: Some(connection), last_written: env.now(), is_flushed: true };
        Self { state: Mutex::new(state), env }
    }

    /// Writes the first of some messages, once the connection has room. Dropping the future loses nothing.
    pub async fn write_first(&self, messages: &mut VecDeque<Outgoing>) -> Result<(), HungUp> {
        poll_fn(|context| self.state.lock().poll_write(context, self.env.now(), || messages.pop_front()))
            .await
    }

    pub async fn write(&self, message: Kind) -> Result<(), HungUp> {
        self.write_first(&mut [message.into()].into()).await
    }

    /// Flushes what has been written, and writes keep-alives, until the connection ends. Nothing wakes this after a
    /// write, so poll it each time that whatever writes has been polled.
    pub async fn maintain(&self) -> Result<Infallible, HungUp> {
        // Setting a timer anew for each frame is costly, so it is only looked at when it runs out.
        let mut timer = self.env.sleep(KEEP_ALIVE);
        poll_fn(|context| {
            let mut state = self.state.lock();
            loop {
                ready!(state.poll_flush(context))?;
                ready!(timer.as_mut().poll(context));
                let now = self.env.now();
                if now - state.last_written >= KEEP_ALIVE {
                    // A connection that has no room has enough on its way.
                    _ = state.poll_write(context, now, || Some(Kind::KeepAlive(KeepAlive {}).into()))?;
                    state.last_written = now;
                }
                timer = self.env.sleep_until(state.last_written + KEEP_ALIVE);
            }
        })
        .await
    }

    /// Writes the last message, and returns once all have been flushed.
    pub async fn finish(&self, last: Option<Kind>) -> Result<(), HungUp> {
        if let Some(last) = last {
            self.write(last).await?;
        }
        poll_fn(|context| self.state.lock().poll_flush(context)).await
    }

    /// `None` if it has failed.
    pub fn into_connection(self) -> Option<Outbound> {
        self.state.into_inner().connection
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures::FutureExt;
    use marchland_proto::play::Reset;

    use super::*;

    /// Counts the messages that each flush has carried. The last count is of those that still wait.
    struct Flushes(Arc<Mutex<Vec<u32>>>);

    impl Sink<Outgoing> for Flushes {
        type Error = HungUp;

        fn poll_ready(self: Pin<&mut Self>, _: &mut Context) -> Poll<Result<(), HungUp>> {
            Poll::Ready(Ok(()))
        }

        fn start_send(self: Pin<&mut Self>, _: Outgoing) -> Result<(), HungUp> {
            *self.0.lock().last_mut().unwrap() += 1;
            Ok(())
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<Result<(), HungUp>> {
            self.0.lock().push(0);
            Poll::Ready(Ok(()))
        }

        fn poll_close(self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<(), HungUp>> {
            self.poll_flush(context)
        }
    }

    #[tokio::test]
    async fn messages_that_were_waiting_share_one_flush_and_the_last_is_flushed_too() {
        let flushes = Arc::new(Mutex::new(vec![0]));
        let writer = Writer::new(marchland_shared::system::env(), Box::pin(Flushes(flushes.clone())));
        let mut maintaining = Box::pin(writer.maintain());
        for waiting in [1, 0, 20] {
            for _ in 0..waiting {
                writer.write(Kind::Reset(Reset {})).await.unwrap();
            }
            assert!((&mut maintaining).now_or_never().is_none());
        }
        drop(maintaining);
        writer.finish(Some(Kind::Reset(Reset {}))).await.unwrap();
        assert_eq!(*flushes.lock(), [1, 20, 1, 0]);
    }

    #[tokio::test]
    async fn a_connection_that_has_failed_is_not_used_again() {
        let (sender, _) = tokio::sync::mpsc::channel(1);
        // This adapter panics at its second error.
        let connection = tokio_util::sync::PollSender::new(sender).sink_map_err(|_| HungUp);
        let writer = Writer::new(marchland_shared::system::env(), Box::pin(connection));
        assert!(writer.write(Kind::Reset(Reset {})).await.is_err());
        assert!(writer.finish(Some(Kind::Reset(Reset {}))).await.is_err());
        assert!(writer.into_connection().is_none());
    }
}
