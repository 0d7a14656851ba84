//! Answers only requests that have the secret token, and that come from the studio's own pages.
//!
//! The token starts every path, because a cookie would be sent to every port of this machine.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use playtrace_schemas::checksum::sha256_of;

use crate::folder::lock;

const CONTENT_SECURITY_POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    // With a stricter policy, some browsers hide the origin from the studio itself.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub struct Auth {
    pub token: String,
    is_loopback: bool,
    last_request: Mutex<Instant>,
}

impl Auth {
    pub fn new(listening_on: IpAddr) -> Self {
        let token = uuid::Uuid::new_v4().simple().to_string();
        Self { token, is_loopback: listening_on.is_loopback(), last_request: Instant::now().into() }
    }

    /// Returns the time since a request was last let through.
    pub fn idle_time(&self) -> Duration {
        lock(&self.last_request).elapsed()
    }

    fn refusal(&self, path: &str, headers: &HeaderMap) -> Option<(StatusCode, &'static str)> {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or("");
        let origin = headers.get(header::ORIGIN);
        // Hashes are compared, so that the time taken reveals nothing about the token.
        let given = path.split('/').nth(1).unwrap_or("");
        if !self.is_allowed_host(host) {
            let advice = "The studio answers only at its IP address or localhost.";
            Some((StatusCode::FORBIDDEN, advice))
        } else if origin.is_some_and(|origin| *origin != *format!("http://{host}")) {
            Some((StatusCode::FORBIDDEN, "The studio answers only its own pages."))
        } else if sha256_of(given.as_bytes()) != sha256_of(self.token.as_bytes()) {
            let advice =
                "This address has no valid token. Open the one that `playtrace studio` printed.";
            Some((StatusCode::UNAUTHORIZED, advice))
        } else {
            None
        }
    }

    /// Refusing host names stops DNS rebinding. Any port is allowed, as a tunnel may change it.
    fn is_allowed_host(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        authority.host().eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.is_loopback() || !self.is_loopback)
    }
}

pub async fn authorize(State(auth): State<Arc<Auth>>, request: Request, next: Next) -> Response {
    let mut response = match auth.refusal(request.uri().path(), request.headers()) {
        Some(refusal) => refusal.into_response(),
        None => {
            *lock(&auth.last_request) = Instant::now();
            next.run(request).await
        }
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_studio_on_a_network_answers_at_addresses_and_never_at_names() {
        let [local, shared] = ["127.0.0.1", "0.0.0.0"].map(|ip| Auth::new(ip.parse().unwrap()));
        for (host, expected) in [
            ("127.0.0.1:80", [true, true]),
            ("[::1]:8000", [true, true]),
            ("LocalHost", [true, true]),
            ("192.0.2.7:80", [false, true]),
            ("localhost.example", [false, false]),
            ("127.0.0.1.example:80", [false, false]),
            ("", [false, false]),
        ] {
            assert_eq!(
                [local.is_allowed_host(host), shared.is_allowed_host(host)],
                expected,
                "{host}"
            );
        }
    }
}
