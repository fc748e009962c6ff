//! Calls from other processes, and whoever waits for their answers.

use marchland_shared::{
    model::{Handoff, Refusal, SectionPos},
    protocol::{
        node::{Answer, Deliver, Measure, Observe, Place, ReadRows, Write},
        play::PlayerCall,
        profile::TakeProfile,
    },
    trace::{self, Trace},
};
use tokio::sync::oneshot;
use tracing::Span;

use crate::{game::Visit, line::Line};

/// A call from another process. Dropping it unanswered tells its sender to look in the store and try again.
pub struct Rpc {
    pub section: SectionPos,
    pub work: Work,
    pub caller: Caller,
    /// The `mailbox` span, which ends when the actor takes the call up.
    pub queued: Span,
}

#[derive(derive_more::From)]
pub enum Work {
    Write(Write),
    Place(Place),
    Observe(Observe),
    Deliver(Deliver),
    Measure(Measure),
    Profile(TakeProfile),
    ReadRows(ReadRows),
    Visit(Visit),
    PlayerCall(PlayerCall),
    /// Opens a feed. This is the region's end of its line.
    Feed(Line),
}

/// Whoever waits for the answer to an [`Rpc`].
pub struct Caller {
    pub reply: oneshot::Sender<Answer>,
    /// The `teleport` span, if the call is part of a teleport.
    pub trace: Option<Trace>,
    /// The span of this phase of that teleport, which ends with the phase's commit.
    pub span: Span,
}

impl Caller {
    pub(super) fn answer(self, answer: Answer) {
        let _ = self.reply.send(answer);
    }

    pub(super) fn refuse(self, refusal: Refusal) {
        trace::mark_failed(&self.span, &refusal.message);
        self.answer(Answer::Refused(refusal));
    }
}

/// A teleport whose first phase is committed, and whoever waits for its second.
pub struct Departure {
    pub handoff: Handoff,
    pub reply: Option<oneshot::Sender<Answer>>,
    /// The `teleport` span, if the game began the teleport.
    pub span: Span,
}
