//! The log's line for each call with an admin's key that a reader's could not have made.

use axum::{extract::Request, response::Response};
use marchland_coordinator::Subject;
use tonic::{Code, Status};

/// The line is written when this is dropped, so a caller who hangs up is logged too.
pub struct LoggedWrite {
    key: String,
    call: String,
    subject: Subject,
    outcome: String,
}

impl LoggedWrite {
    /// `key` is the key's name.
    pub fn begin(key: String, request: &mut Request) -> Self {
        let subject = Subject::default();
        request.extensions_mut().insert(subject.clone());
        Self {
            key,
            call: request.uri().path().into(),
            subject,
            outcome: "unknown: the caller hung up".into(),
        }
    }

    pub fn end(mut self, response: Response) -> Response {
        // A gRPC call that fails has its status in the headers.
        self.outcome = match Status::from_header_map(response.headers()).map_or(Code::Ok, |it| it.code()) {
            _ if !response.status().is_success() => response.status().to_string(),
            code => format!("{code:?}"),
        };
        response
    }
}

impl Drop for LoggedWrite {
    fn drop(&mut self) {
        let Self { key, call, subject, outcome } = &*self;
        tracing::info!(key, call, subject = subject.json(), outcome, "an admin's call");
    }
}
