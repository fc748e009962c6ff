//! Who may use which route of a `--listen` port.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use marchland_coordinator::Api;
use marchland_shared::model::{Reason, Refusal};
use tokio::sync::watch;

use super::keys::{Keys, Role};

/// The connection has shown a member's certificate.
#[derive(Clone, Copy)]
pub struct Member(pub bool);

enum Need {
    Nothing,
    Key(Role),
    Member,
}

/// What a request needs to pass. A call that is not listed needs an admin, so a new one is never open by mistake.
fn need(request: &Request) -> Need {
    let path = request.uri().path();
    let (service, call) = path.trim_start_matches('/').split_once('/').unwrap_or_default();
    let reads = ["Get", "List", "Watch"].iter().any(|verb| call.starts_with(verb));
    match service {
        _ if matches!(path, "/healthz" | "/readyz") => Need::Nothing,
        "grpc.health.v1.Health" => Need::Nothing,
        "marchland.peer.v1.PeerService" => Need::Member,
        "marchland.v1.OwnershipService"
        | "marchland.v1.WorldService"
        | "marchland.v1.ClusterService"
        | "marchland.v1.EventService"
            if reads =>
        {
            Need::Key(Role::Read)
        }
        "marchland.v1.WorldService" => Need::Key(Role::Write),
        "grpc.reflection.v1.ServerReflection" | "grpc.reflection.v1alpha.ServerReflection" => {
            Need::Key(Role::Read)
        }
        "" | "api" if matches!(*request.method(), Method::GET | Method::HEAD) => Need::Key(Role::Read),
        _ => Need::Key(Role::Admin),
    }
}

/// A bearer token, or the password that a browser asks for.
fn key(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        Some(BASE64_STANDARD.decode(value.trim()).ok()?.splitn(2, |byte| *byte == b':').nth(1)?.into())
    } else {
        scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().into())
    }
}

fn check(request: &Request, keys: &Keys) -> Result<(), Refusal> {
    match (need(request), key(request.headers()).and_then(|key| keys.role(&key))) {
        (Need::Nothing, _) => Ok(()),
        (Need::Member, _) if request.extensions().get().is_some_and(|Member(is)| *is) => Ok(()),
        (Need::Member, _) => {
            Err(Reason::PermissionDenied.because("this needs a member's certificate, and no key will do"))
        }
        (Need::Key(_), None) => Err(Reason::Unauthenticated
            .because("this needs a valid API key; pass --api-key-file, or `authorization: Bearer KEY`")),
        (Need::Key(needed), Some(role)) if role < needed => Err(Reason::PermissionDenied.because(format!(
            "this needs the role {}, and the key has {}",
            needed.name(),
            role.name()
        ))),
        (Need::Key(_), Some(_)) => Ok(()),
    }
}

pub async fn guard(State(keys): State<watch::Receiver<Keys>>, request: Request, next: Next) -> Response {
    let checked = check(&request, &keys.borrow());
    let Err(refusal) = checked else { return next.run(request).await };
    if request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
    {
        Api::refuse(refusal).into_http()
    } else if refusal.reason == Reason::Unauthenticated {
        (
            StatusCode::UNAUTHORIZED,
            [(header::WWW_AUTHENTICATE, r#"Basic realm="Marchland""#)],
            refusal.message,
        )
            .into_response()
    } else {
        (StatusCode::FORBIDDEN, refusal.message).into_response()
    }
}
