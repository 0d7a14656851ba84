//! Records a game: puts its frames and the player's input on one clock, and safely on disk.
//!
//! [`record`] makes one recording, as its [`RecordOptions`] and the team's [`Settings`] describe.
//! It runs four threads, and a fifth for sound, which `session.rs` starts and connects:
//!
//! ```text
//! capture thread ──masks───────────────────frames──▶ encoder thread ──▶ video/
//!    ▲     └──each frame's status──────┐
//!    │ masks and pauses                ▼
//! input thread ──hotkeys──privacy filter───events──▶ log thread ──────▶ events/
//!    │ when the filter was open
//!    ▼
//! audio thread ──clock──mixer──────────────────────────────────────────▶ audio/
//! ```
//!
//! When the frame queue is full, the frame is dropped and that is logged. When the event queue is
//! full, the input thread waits while the system holds its events, so no input is lost.
//!
//! [`watch`] makes one recording after another, and the tray app steers it through a [`Remote`].
//! [`doctor`] records a window of its own and measures
//! the result. A model that plays while it is recorded sees the game through a [`LiveFeed`].
//!
//! ```no_run
//! use playtrace_recorder::{RecordOptions, TargetRequest, Settings, record};
//!
//! let request = TargetRequest::Window("Minetest".into());
//! let settings = Settings::load(None)?;
//! let options = RecordOptions { request, out: "evening".into(), duration: None, game: None, settings };
//! record(&options, &false.into(), &playtrace_util::progress::Collected::default())?;
//! # anyhow::Ok(())
//! ```

mod audio {
    pub mod listener;
    mod mixer;
    mod stream_clock;
}
mod capture {
    pub mod frames;
    pub mod live;
    pub mod target;
}
pub mod consent;
pub mod doctor;
mod feedback {
    pub mod alerts;
    pub mod health;
}
mod input {
    pub mod listener;
    pub mod motion_origin;
}
mod job;
mod output {
    pub mod audio;
    pub mod events;
    pub mod segment_index;
    pub mod video;
}
mod privacy {
    pub mod filter;
    pub mod hotkeys;
    pub mod open_spans;
    #[cfg(test)]
    pub mod tests;
}
mod record;
mod remote;
mod session;
mod settings;
mod watch;

pub use capture::live::{LiveFeed, Snapshot};
pub use capture::target::TargetRequest;
pub use playtrace_desktop::{Backend, flash::show as show_doctors_window};
pub use playtrace_media::Encoder;
pub use record::{Outcome, RecordOptions, record, record_with_feed};
pub use remote::Remote;
pub use session::{join_thread, set_on_exit};
pub use settings::Settings;
pub use watch::{new_folder, watch};
