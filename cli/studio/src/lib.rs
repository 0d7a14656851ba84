//! The studio: a local web app on recordings, corpora and runs.
//!
//! [`Studio`] serves it, and [`report`] writes its overview as one file. The pages are in `web/`,
//! as modules that the browser runs as they are, so building needs no Node. The routes are theirs
//! alone, and may change.

mod assets;
mod corpus;
mod dream;
mod episode;
mod guard;
mod pictures;
mod places;
mod recording;
mod report;
mod routes;
mod run;

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result};

use guard::Guard;
use places::Places;
pub use report::report;

const STOP_CHECK: Duration = Duration::from_millis(100);
/// For a save that is under way. Longer work is as safe to cut off as to kill.
const LAST_WORK: Duration = Duration::from_secs(2);

pub struct Studio {
    listener: TcpListener,
    address: SocketAddr,
    guard: Guard,
    places: Places,
}

impl Studio {
    /// Each path is a recording, a corpus, a run, or a folder with some of those.
    pub fn bind(paths: &[PathBuf], address: SocketAddr) -> Result<Self> {
        let places = Places::open(paths)?;
        let listener = TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address}; give another --port or --host, or neither")
        })?;
        let address = listener.local_addr()?;
        Ok(Self { listener, address, guard: Guard::new(address.ip()), places })
    }

    /// It holds the token.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        format!("http://{address}/{}/", self.guard.token)
    }

    pub fn serve(self, stop: &AtomicBool) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        self.listener.set_nonblocking(true)?;
        let served = runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            tokio::spawn(axum::serve(listener, routes::all(self.places, self.guard)).into_future());
            while !stop.load(Ordering::Relaxed) {
                tokio::time::sleep(STOP_CHECK).await;
            }
            Ok(())
        });
        runtime.shutdown_timeout(LAST_WORK);
        served
    }
}

/// What a tab's edit was made on has changed since the tab saw it.
#[derive(Debug)]
struct Conflict(&'static str);

impl std::fmt::Display for Conflict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

/// A request that panicked must not take the later ones with it.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
