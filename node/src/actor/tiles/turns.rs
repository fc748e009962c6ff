//! The order among the jobs of a pass.

use std::collections::BTreeMap;

use parking_lot::{Condvar, Mutex};

use crate::state::Footprint;

#[derive(Default)]
pub struct Turns {
    inner: Mutex<Inner>,
    passed: Condvar,
}

#[derive(Default)]
struct Inner {
    /// The first job that has not finished, and what all before it have done.
    turn: usize,
    earlier: Footprint,
    /// The jobs after that one that have finished.
    later: BTreeMap<usize, Footprint>,
    is_abandoned: bool,
}

impl Turns {
    /// The first job that has not finished.
    pub fn current(&self) -> usize {
        self.inner.lock().turn
    }

    /// Waits until the jobs before this one have finished, and takes their footprint. `None` if the pass is abandoned.
    ///
    /// Jobs begin in order, so the one whose turn it is runs. If that hangs, the watchdog abandons the pass.
    pub fn wait(&self, job: usize) -> Option<Footprint> {
        let mut inner = self.inner.lock();
        self.passed.wait_while(&mut inner, |inner| inner.turn < job && !inner.is_abandoned);
        (!inner.is_abandoned).then(|| std::mem::take(&mut inner.earlier))
    }

    /// A job that has waited gives back what it took, as part of its own footprint.
    pub fn finish(&self, job: usize, footprint: Footprint) {
        let Inner { turn, earlier, later, .. } = &mut *self.inner.lock();
        later.insert(job, footprint);
        while let Some(footprint) = later.remove(turn) {
            earlier.add(footprint);
            *turn += 1;
        }
        if *turn > job {
            self.passed.notify_all();
        }
    }

    pub fn abandon(&self) {
        self.inner.lock().is_abandoned = true;
        self.passed.notify_all();
    }
}
