//! The threads that run a game's slow code, so that no tick waits for it: generation, and jobs.

mod generation;
mod jobs;

pub use self::{generation::Generator, jobs::JobThreads};
