//! The HTTP server, and the one-file report that reuses its pages.

mod assets;
mod auth;
mod report;
mod routes;

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use axum::Router;

use crate::{catalog::Catalog, scratch, setup::Setup};
use auth::Auth;
pub use report::report;

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// This is enough to finish a save. Cutting off longer work is as safe as killing it.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Studio {
    listener: TcpListener,
    address: SocketAddr,
    auth: Arc<Auth>,
    pages: Router,
    idle_timeout: Duration,
}

impl Studio {
    /// Each path is a recording, a corpus, a subset, a run, or a folder with some of those.
    pub fn bind(paths: &[PathBuf], address: SocketAddr) -> Result<Self> {
        Self::listen(routes::studio(Catalog::open(paths)?), address)
    }

    /// Serves only the tray app's first-run page. It calls `on_change` when the tester has answered.
    pub fn bind_setup(config: &Path, on_change: fn(), address: SocketAddr) -> Result<Self> {
        Self::listen(routes::setup(Setup::new(config.into(), on_change)), address)
    }

    /// Makes [`Self::serve`] end once no request has come for this long.
    pub fn with_idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    fn listen(pages: Router, address: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address}; give another --port or --host, or neither")
        })?;
        let address = listener.local_addr()?;
        let auth = Arc::new(Auth::new(address.ip()));
        Ok(Self { listener, address, auth, pages, idle_timeout: Duration::MAX })
    }

    /// The address of the home page, which includes the secret token.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/{}/", self.auth.token)
    }

    /// Answers requests until `stop` is set.
    pub fn serve(self, stop: &AtomicBool) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        self.listener.set_nonblocking(true)?;
        let result = runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            let router = routes::router(self.pages, self.auth.clone());
            tokio::spawn(axum::serve(listener, router).into_future());
            while !stop.load(Ordering::Relaxed) && self.auth.idle_time() < self.idle_timeout {
                tokio::time::sleep(STOP_POLL_INTERVAL).await;
            }
            Ok(())
        });
        runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        scratch::remove_all();
        result
    }
}
