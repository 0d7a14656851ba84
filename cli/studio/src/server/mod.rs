//! The HTTP server, and the one-file report that reuses its pages.

mod assets;
mod auth;
mod report;
mod routes;

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{catalog::Catalog, scratch};
use auth::Auth;
pub use report::report;

const STOP_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// This is enough to finish a save. Cutting off longer work is as safe as killing it.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Studio {
    listener: TcpListener,
    address: SocketAddr,
    auth: Auth,
    catalog: Catalog,
}

impl Studio {
    /// Each path is a recording, a corpus, a subset, a run, or a folder with some of those.
    pub fn bind(paths: &[PathBuf], address: SocketAddr) -> Result<Self> {
        let catalog = Catalog::open(paths)?;
        let listener = TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address}; give another --port or --host, or neither")
        })?;
        let address = listener.local_addr()?;
        Ok(Self { listener, address, auth: Auth::new(address.ip()), catalog })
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
            let router = routes::router(self.catalog, self.auth);
            tokio::spawn(axum::serve(listener, router).into_future());
            while !stop.load(Ordering::Relaxed) {
                tokio::time::sleep(STOP_POLL_INTERVAL).await;
            }
            Ok(())
        });
        runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        scratch::remove_all();
        result
    }
}
