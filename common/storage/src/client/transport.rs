//! Provides HTTP for object_store. It blocks, so that no thread is lost when a DataLoader forks, and
//! it throttles every few kilobytes, so that a limit leaves no bursts for an online game to feel.

use std::{
    io::{self, Read},
    net::IpAddr,
    process,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use http_body_util::BodyExt;
use object_store::{
    ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    },
};
use ureq::{
    Agent, SendBody,
    config::{ConfigBuilder, RedirectAuthHeaders},
    http::{Method, Request, StatusCode, Uri, header::CONTENT_LENGTH},
    tls::{RootCerts, TlsConfig},
    typestate::AgentScope,
};

/// How long a server that has answered before may be away.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(180);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server may say nothing while it copies or joins a large object.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);
const THROTTLED_BYTES: usize = 16 << 10;
const IDLE_CONNECTIONS: usize = 64;
/// What object_store is told of a request that the server does not implement.
pub(crate) const UNSUPPORTED: StatusCode = StatusCode::METHOD_NOT_ALLOWED;

/// Returns a client that trusts the system's certificates, and heeds `HTTPS_PROXY` and `NO_PROXY`.
pub fn web_client() -> Agent {
    settings().redirect_auth_headers(RedirectAuthHeaders::SameHost).build().new_agent()
}

/// Whether nobody on the network can read what is sent to `address`: it is HTTPS, or this machine.
pub fn is_https_or_loopback(address: &str) -> bool {
    let Ok(uri) = address.parse::<Uri>() else { return false };
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    uri.scheme_str() == Some("https")
        || host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn settings() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    #[cfg(target_os = "linux")]
    #[allow(deprecated, reason = "it lacks only post-quantum keys; AWS-LC takes minutes to build")]
    let tls =
        tls.unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    #[cfg(not(target_os = "linux"))]
    let tls = tls.provider(ureq::tls::TlsProvider::NativeTls);
    Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_read(Some(SILENCE_TIMEOUT))
        .timeout_per_write(Some(SILENCE_TIMEOUT))
}

#[derive(Clone, Debug)]
pub struct Transport(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    /// The agent and the id of its process, since a fork must not share its connections.
    agent: Option<(u32, Agent)>,
    limiter: Option<RateLimiter>,
    has_answered: bool,
    away_since: Option<Instant>,
}

#[derive(Debug)]
struct RateLimiter {
    bytes_per_second: f64,
    /// When the bytes let through so far will have used up their time.
    free_at: Instant,
}

impl RateLimiter {
    /// Returns how long `bytes` must wait. Idle time earns no credit.
    fn delay(&mut self, bytes: usize, now: Instant) -> Duration {
        let start = self.free_at.max(now);
        self.free_at = start + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second);
        start - now
    }
}

impl Transport {
    pub fn new(bytes_per_second: Option<f64>) -> Self {
        let free_at = Instant::now();
        let limiter =
            bytes_per_second.map(|bytes_per_second| RateLimiter { bytes_per_second, free_at });
        let state = State { agent: None, limiter, has_answered: false, away_since: None };
        Self(Arc::new(Mutex::new(state)))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn agent(&self) -> Agent {
        let mut state = self.state();
        state.agent.take_if(|(owner, _)| *owner != process::id());
        let new = || {
            let settings = settings().http_status_as_error(false).max_redirects(0);
            let settings = settings
                .max_idle_connections(IDLE_CONNECTIONS)
                .max_idle_connections_per_host(IDLE_CONNECTIONS);
            (process::id(), settings.build().new_agent())
        };
        state.agent.get_or_insert_with(new).1.clone()
    }

    fn exchange(&self, request: Request<&[u8]>) -> Result<HttpResponse, ureq::Error> {
        let (mut head, bytes) = request.into_parts();
        let agent = self.agent();
        let response = if [Method::PUT, Method::POST].contains(&head.method) {
            head.headers.insert(CONTENT_LENGTH, bytes.len().into());
            agent.run(Request::from_parts(head, SendBody::from_reader(&mut Throttled(bytes, self))))
        } else {
            agent.run(Request::from_parts(head, ()))
        };
        let (mut head, body) = response?.into_parts();
        // object_store retries every status from 500, but this one will never change.
        if head.status == StatusCode::NOT_IMPLEMENTED {
            head.status = UNSUPPORTED;
        }
        let mut answer = Vec::new();
        Throttled(body.into_reader(), self).read_to_end(&mut answer)?;
        Ok(HttpResponse::from_parts(head, answer.into()))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        let bytes = body.collect().await?.to_bytes();
        let answer = self.exchange(Request::from_parts(head, &bytes));
        let mut state = self.state();
        state.has_answered |= answer.is_ok();
        state.away_since = answer.is_err().then(|| state.away_since.unwrap_or_else(Instant::now));
        // A wrong address fails at once. The kind decides whether object_store tries again.
        let may_return = state.has_answered
            && state.away_since.is_some_and(|since| since.elapsed() < OUTAGE_TIMEOUT);
        let kind = if may_return { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
        answer.map_err(|cause| HttpError::new(kind, cause))
    }
}

/// A reader that keeps to the transport's rate limit.
struct Throttled<'a, R>(R, &'a Transport);

impl<R: Read> Read for Throttled<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.state().limiter.is_none() {
            return self.0.read(buffer);
        }
        let most = buffer.len().min(THROTTLED_BYTES);
        let length = self.0.read(&mut buffer[..most])?;
        let delay =
            self.1.state().limiter.as_mut().map(|limiter| limiter.delay(length, Instant::now()));
        thread::sleep(delay.unwrap_or_default());
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_wait_for_those_before_them_and_a_rest_allows_no_burst() {
        let start = Instant::now();
        let mut limiter = RateLimiter { bytes_per_second: 1000.0, free_at: start };
        let delay = |at| limiter.delay(2000, start + Duration::from_secs(at)).as_secs();
        let delays = [0, 0, 1, 60, 60].map(delay);
        assert_eq!(delays, [0, 2, 3, 0, 2]);
    }
}
