//! What a trace shows of one call's attempts to reach a section's owner.

use tracing::{Span, info_span};

use crate::{
    atlas::{NodeRef, Roster},
    protocol::Method,
    trace::{self, PastSpan, Trace},
};

/// The attempts of one call. It records nothing unless the call's trace is sampled.
pub struct Attempts {
    trace: Option<Trace>,
    made: u32,
    /// The node of the last attempt, and when the first attempt at that node began.
    target: Option<(NodeRef, u64)>,
}

impl Attempts {
    pub fn new(trace: Option<Trace>) -> Self {
        Self { trace, made: 0, target: None }
    }

    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_ref()
    }

    /// Returns the span of the next attempt. If the node of the last has lost its lease, the wait for this one is
    /// recorded as a failover.
    pub(crate) fn begin(
        &mut self,
        call: Method,
        node: &NodeRef,
        roster: &Roster,
        wall_clock: impl Fn() -> u64,
    ) -> Span {
        let Some(trace) = self.trace.as_ref().filter(|trace| !Trace::is_unsampled(Some(trace))) else {
            return Span::none();
        };
        if let Some((old, began_at)) = self.target.take_if(|(old, _)| old.id != node.id)
            && roster.state(old.id).is_none()
        {
            let attributes = vec![("marchland.lost_node", old.name), ("marchland.node", node.name.clone())];
            trace.record_child(PastSpan { name: "failover", began_at, attributes });
        }
        self.target.get_or_insert_with(|| (node.clone(), wall_clock()));
        self.made += 1;
        let span = info_span!(
            parent: None,
            "attempt",
            marchland.call = ?call,
            marchland.attempt = i64::from(self.made),
            marchland.node = node.name,
            marchland.address = %node.address,
        );
        Trace::adopt(self.trace.as_ref(), span)
    }

    /// Ends an attempt's span, with the reason if it is to be repeated.
    pub(crate) fn end(span: Span, failure: Option<impl ToString>) {
        if let Some(why) = failure.filter(|_| !span.is_none()) {
            trace::mark_failed(&span, &why.to_string());
        }
    }
}
