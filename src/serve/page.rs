//! Serving a web page's files.

use axum::{Router, http::header, routing::get};

/// `connect` is where its scripts may connect to.
pub fn routes(files: &[(&'static str, &'static str)], connect: &str) -> Router {
    let policy = format!("default-src 'self'; connect-src {connect}; frame-ancestors 'none'");
    files.iter().fold(Router::new(), |routes, &(name, text)| {
        let kind = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/plain; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, kind.into()),
            (header::CONTENT_SECURITY_POLICY, policy.clone()),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
            (header::CACHE_CONTROL, "no-cache".into()),
        ];
        let file = get((headers, text));
        let routes = if name == "index.html" { routes.route("/", file.clone()) } else { routes };
        routes.route(&format!("/{name}"), file)
    })
}
