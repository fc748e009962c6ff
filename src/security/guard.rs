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

use super::{
    admin_log::LoggedWrite,
    keys::{Holder, Keys, Role},
};

/// The connection has shown a member's certificate.
#[derive(Clone, Copy)]
pub struct Member(pub bool);

#[derive(Clone, Copy, PartialEq)]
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
        | "marchland.v1.PlayerService"
            if reads =>
        {
            Need::Key(Role::Read)
        }
        "marchland.v1.WorldService" => Need::Key(Role::Write),
        "marchland.v1.PlayerService" if matches!(call, "KickAccount" | "BanAccount" | "UnbanAccount") => {
            Need::Key(Role::Write)
        }
        "marchland.v1.BackupService" if matches!(call, "CreateBackup" | "ConfirmBackup") => {
            Need::Key(Role::Backup)
        }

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

/// Returns the key's holder, if the request needs a key.
fn check<'a>(request: &Request, need: Need, keys: &'a Keys) -> Result<Option<&'a Holder>, Refusal> {
    let needed = match need {
        Need::Nothing => return Ok(None),
        Need::Member if request.extensions().get().is_some_and(|Member(is)| *is) => return Ok(None),
        Need::Member => {
            return Err(
                Reason::PermissionDenied.because("this needs a member's certificate, and no key will do")
            );
        }
        Need::Key(role) => role,
    };
    let how = match is_grpc(request) {
        true => "pass --api-key-file, or `authorization: Bearer KEY`",
        false => {
            "in a browser, reload and give the key as the password, with any user name; elsewhere, send `authorization: Bearer KEY`"
        }
    };
    match key(request.headers()).map(|key| keys.holder(&key)) {
        None => Err(Reason::Unauthenticated.because(format!("this needs a valid API key; {how}"))),
        Some(None) => Err(Reason::Unauthenticated
            .because(format!("the key was refused, and this needs a valid API key; {how}"))),
        Some(Some(Holder { role, .. })) if !role.covers(needed) => {
            let why = format!("this needs the role {}, and the key has {}", needed.name(), role.name());
            Err(Reason::PermissionDenied.because(why))
        }
        Some(holder) => Ok(holder),
    }
}

fn is_grpc(request: &Request) -> bool {
    request
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

pub async fn guard(State(keys): State<watch::Receiver<Keys>>, mut request: Request, next: Next) -> Response {
    let need = need(&request);
    let is_logged = |holder: &&Holder| holder.role == Role::Admin && need != Need::Key(Role::Read);
    let checked = check(&request, need, &keys.borrow())
        .map(|holder| holder.filter(is_logged).map(|it| it.name.clone()));
    let refusal = match checked {
        Ok(None) => return next.run(request).await,
        Ok(Some(key)) => {
            let logged = LoggedWrite::begin(key, &mut request);
            return logged.end(next.run(request).await);
        }
        Err(refusal) => refusal,
    };
    if is_grpc(&request) {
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
