//! Keeping other sites' pages from playing through a visitor's browser.

use std::sync::Arc;

use axum::{
    Extension,
    extract::Request,
    http::{StatusCode, Uri, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{Visitor, transports::RESUME_ONLY};

pub struct Origins {
    pub listed: Vec<String>,
    /// Whether the port listens on loopback. The `Host` header then proves nothing, since any site can point a name
    /// of its own there.
    pub on_loopback: bool,
}

fn host(uri: &str) -> Option<String> {
    Some(uri.parse::<Uri>().ok()?.host()?.to_ascii_lowercase())
}

fn is_allowed(visitor: &Visitor, request: &Request) -> bool {
    let (port, text) =
        (&visitor.port, |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default()));
    let is_ours = |name: String| {
        let asked_for = text(header::HOST).or(request.uri().host()).and_then(host);
        let own = if port.origins.on_loopback {
            matches!(&*name, "localhost" | "127.0.0.1" | "[::1]")
        } else {
            asked_for.as_ref() == Some(&name)
        };
        own || port.gateway.addresses().iter().any(|address| address.host().eq_ignore_ascii_case(&name))
    };
    let listed = |origin: &str| port.origins.listed.iter().any(|listed| listed.eq_ignore_ascii_case(origin));
    // A page's own node may have gone for good, and a resume token is proof enough.
    request.uri().path_and_query().is_some_and(|path| path == RESUME_ONLY)
        || text(header::ORIGIN).is_none_or(|origin| listed(origin) || host(origin).is_some_and(is_ours))
}

pub(super) async fn check(
    Extension(visitor): Extension<Arc<Visitor>>,
    request: Request,
    next: Next,
) -> Response {
    if !is_allowed(&visitor, &request) {
        return (StatusCode::FORBIDDEN, "pages of this origin may not play here; add it to --play-origins\n")
            .into_response();
    }
    next.run(request).await
}
