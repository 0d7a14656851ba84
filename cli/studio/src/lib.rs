//! The studio: a local web app for recordings, corpora and training runs.
//!
//! [`Studio`] serves it, and [`report`] writes a corpus's overview as one HTML file. The pages in
//! `web/` are modules that the browser runs as they are, so building needs no Node. The HTTP API is
//! private to those pages, and may change. The tray app's first-run page is served the same way.
//!
//! ```no_run
//! let studio = playtrace_studio::Studio::bind(&["corpus".into()], "127.0.0.1:0".parse()?)?;
//! println!("Open {}", studio.url());
//! studio.serve(&std::sync::atomic::AtomicBool::new(false))?;
//! # anyhow::Ok(())
//! ```

mod catalog;
mod corpus;
mod folder;
mod player;
mod recording;
mod run;
mod scratch;
mod server;
mod setup;

pub use player::frames::frame_png;
pub use server::{Studio, report};
