//! Keeping other sites' pages from making calls. A browser would send those along with the dashboard's key, or to a
//! cluster on loopback.

use std::net::IpAddr;

use axum::http::{Request, Uri, header, uri::Authority};

/// The routes that tell of players.
const PERSONAL: [&str; 5] = ["/api/account", "/api/bans", "/api/characters", "/api/entity", "/api/online"];

/// Whether a request may change something or tells of players, and may come from any page but this port's own dashboard.
pub fn is_from_another_site<B>(request: &Request<B>, encrypts: bool) -> bool {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = request.uri().authority().cloned().or_else(|| header(header::HOST)?.parse().ok());
    // Without TLS, any site can have its own name resolve to this machine.
    let is_fixed = |host: &Authority| {
        host.host() == "localhost" || host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    let (own, path) = (host.filter(|host| encrypts || is_fixed(host)), request.uri().path());
    match header(header::ORIGIN).filter(|_| !request.method().is_safe()) {
        None => own.is_none() && PERSONAL.contains(&path),
        Some(origin) => {
            let origin = origin.parse::<Uri>().ok().and_then(|uri| uri.into_parts().authority);
            !(own.is_some() && origin == own && path.starts_with("/api/"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_dashboard_itself_may_post_or_read_about_players() {
        for (origin, host, path, encrypts, is_refused) in [
            ("http://127.0.0.1:7400", "127.0.0.1:7400", "/api/kick", false, false),
            ("http://[::1]:7400", "[::1]:7400", "/api/kick", false, false),
            ("https://ops.example:7400", "ops.example:7400", "/api/kick", true, false),
            ("http://rebound.example:7400", "rebound.example:7400", "/api/kick", false, true),
            ("http://127.0.0.1:8000", "127.0.0.1:7400", "/api/kick", false, true),
            ("null", "127.0.0.1:7400", "/api/kick", false, true),
            (
                "http://127.0.0.1:7400",
                "127.0.0.1:7400",
                "/marchland.v1.WorldService/DeleteEntity",
                false,
                true,
            ),
        ] {
            let request = Request::post(path).header("origin", origin).header("host", host).body(()).unwrap();
            assert_eq!(is_from_another_site(&request, encrypts), is_refused, "{origin} {path}");
        }
        for (host, path, is_refused) in [
            ("rebound.example", "/api/online", true),
            ("c1:7400", "/api/status", false),
            ("localhost:7400", "/api/online", false),
        ] {
            assert_eq!(
                is_from_another_site(&Request::get(path).header("host", host).body(()).unwrap(), false),
                is_refused,
                "{host} {path}"
            );
        }
    }
}
