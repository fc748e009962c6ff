//! Callers' reads, taken to a raft group a crowd at a time.
//!
//! A crowd then costs one question to the leader and one wake-up of each thread, and its answers leave in one write.

use std::time::Duration;

use futures::future::OptionFuture;
use marchland_shared::{env::Env, protocol::Fault};
use tokio::sync::{mpsc, oneshot};

const WAITING: usize = 16_384;
const AT_ONCE: usize = 1024;
/// After a batch of this many, the next waits for [`GATHER`] to fill, unless it is full already.
const CROWD: usize = 16;
const GATHER: Duration = Duration::from_millis(4);

pub struct ReadBatcher<Q, A>(mpsc::Sender<(Q, oneshot::Sender<Result<A, Fault>>)>);

impl<Q, A> Clone for ReadBatcher<Q, A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Q: Clone + Send + 'static, A: Send + 'static> ReadBatcher<Q, A> {
    /// `answer` keeps the order of its questions, and may leave the later ones for its next call. It is called
    /// after they were asked, so each answer is as fresh as one to that question alone.
    pub fn start<F>(env: &Env, answer: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Vec<A>, Fault>> + Send,
    {
        let ((asks, mut waiting), clock) = (mpsc::channel::<(Q, oneshot::Sender<_>)>(WAITING), env.clone());
        env.spawn(async move {
            let mut crowd = Vec::new();
            while !crowd.is_empty() || waiting.recv_many(&mut crowd, AT_ONCE).await > 0 {
                let pause = (CROWD..AT_ONCE).contains(&crowd.len()).then(|| clock.sleep(GATHER));
                crowd.retain(|(_, to)| !to.is_closed());
                match answer(crowd.iter().map(|(question, _)| question.clone()).collect()).await {
                    Ok(answers) => {
                        crowd
                            .drain(..answers.len())
                            .zip(answers)
                            .for_each(|((_, to), it)| drop(to.send(Ok(it))));
                        if !crowd.is_empty() {
                            continue;
                        }
                    }
                    // The reads that are queued behind this batch fail too, or each would wait as long to hear of the
                    // same fault.
                    Err(fault) => {
                        let behind = std::iter::from_fn(|| Some(waiting.try_recv().ok()?.1)).take(WAITING);
                        crowd
                            .drain(..)
                            .map(|(_, to)| to)
                            .chain(behind)
                            .for_each(|to| drop(to.send(Err(fault.clone()))));
                    }
                }
                OptionFuture::from(pause).await;
            }
        });
        Self(asks)
    }

    pub async fn ask(&self, question: Q) -> Result<A, Fault> {
        let (reply, answer) = oneshot::channel();
        self.0.try_send((question, reply)).map_err(|_| Fault::Busy)?;
        answer.await.unwrap_or(Err(Fault::NoLeader))
    }
}

#[cfg(test)]
mod tests {
    use futures::{
        FutureExt,
        future::{join_all, try_join_all},
    };
    use marchland_shared::simulation::Executor;

    use super::*;

    #[test]
    fn a_question_joins_no_read_that_has_begun_and_waits_for_others_only_behind_a_crowd() {
        let executor = Executor::new(0);
        let env = executor.machine("test").env();
        let (clock, start, read) = (env.clone(), env.now(), GATHER / 4);
        let gather = ReadBatcher::start(&env, move |questions: Vec<usize>| {
            let began = clock.now();
            clock.sleep(read).map(move |()| Ok(questions.into_iter().map(|it| (it, began - start)).collect()))
        });
        let script = async {
            let (first, late) = tokio::join!(gather.ask(0), env.sleep(read / 2).then(|()| gather.ask(1)));
            assert_eq!([first, late], [Ok((0, Duration::ZERO)), Ok((1, read))]);
            let crowd = try_join_all((0..CROWD).map(|it| gather.ask(it))).await;
            assert_eq!(crowd, Ok((0..CROWD).map(|it| (it, read * 2)).collect()));
            assert_eq!(gather.ask(0).await, Ok((0, read * 2 + GATHER)));
        };
        executor.run(script).unwrap();
    }

    #[test]
    fn a_read_that_fails_holds_up_nobody_who_waits_behind_it() {
        let executor = Executor::new(0);
        let env = executor.machine("test").env();
        let (clock, start) = (env.clone(), env.now());
        let gather =
            ReadBatcher::<(), ()>::start(&env, move |_| clock.sleep(GATHER).map(|()| Err(Fault::TimedOut)));
        let answers = executor.run(join_all((0..3 * AT_ONCE).map(|_| gather.ask(())))).unwrap();
        assert_eq!((answers, env.now() - start), (vec![Err(Fault::TimedOut); 3 * AT_ONCE], GATHER));
    }
}
