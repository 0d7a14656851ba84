//! Puts frames and input on one clock and safely on disk.
//!
//! [`record`] runs four threads, joined by bounded queues:
//!
//! ```text
//! capture ──masks──▶ frames ──▶ encoder ──▶ video/
//!    └────────────────────┐
//! input ──hotkeys──gate──▶ events ──▶ log ──▶ events/
//! ```
//!
//! A full frame queue drops the frame and logs that. A full event queue makes the input thread
//! wait while the system holds its events, so none is lost. [`watch`] makes one recording after
//! another, and [`doctor`] makes one of its own window and measures it.

mod alerts;
mod capture;
pub mod doctor;
mod encode;
mod gate;
mod health;
mod hotkeys;
mod input;
mod job;
mod log;
mod monitor;
mod motion_origin;
mod session;
mod settings;
mod subject;
mod trail;
mod watch;

use std::{path::PathBuf, sync::atomic::AtomicBool, time::Duration};

use anyhow::{Result, ensure};
use playtrace_schemas::{folder, profile::Profile};
use playtrace_util::progress::Progress;

use alerts::Alerts;
use input::Lasting;
use job::Job;
pub use monitor::{Monitor, View};
pub use playtrace_desktop::{Backend, flash::show as show_doctors_window};
pub use playtrace_media::Encoder;
pub use session::{joined, raising};
pub use settings::Settings;
pub use subject::Request;
use subject::Subject;
pub use watch::{new_folder, watch};

pub struct Options {
    pub request: Request,
    pub out: PathBuf,
    pub duration: Option<Duration>,
    /// A name, or a profile's file.
    pub game: Option<String>,
    pub settings: Settings,
}

/// Records until the duration is over, the window closes, or `stop` is set.
pub fn record(options: &Options, stop: &AtomicBool, progress: &dyn Progress) -> Result<()> {
    record_for(None, options, stop, progress)
}

/// The same, while it keeps any `monitor` up to date and listens for the stop hotkey.
pub fn record_for(
    monitor: Option<&Monitor>,
    options: &Options,
    stop: &AtomicBool,
    progress: &dyn Progress,
) -> Result<()> {
    let Options { request, out, duration, game, settings } = options;
    folder::expect_free(out)?;
    let read_flag = |game: &str| -> Result<Profile> {
        Ok(Profile::from_argument(game)?.unwrap_or_else(|| Profile::named(game)))
    };
    let flag = game.as_deref().map(read_flag).transpose()?;
    let desktop = settings.connect(matches!(request, Request::Screen { .. }))?;
    ensure!(
        desktop.traits().knows_focus || matches!(request, Request::Screen { all_input: true }),
        "this desktop does not say which window has focus, so all that is typed anywhere would be \
         stored; record a game that runs on XWayland with --window, or accept that with --screen \
         --all-input"
    );
    let encoder = settings.choose_encoder(progress)?;
    let subject = Subject::find(&*desktop, request, stop, progress)?;
    let profile = settings.profile_for(subject.window(), flag.as_ref());
    let alerts = Alerts::new(progress, settings.sounds);
    let (profile, alerts, window) = (&profile, &alerts, &Default::default());
    let duration = *duration;
    let job = Job { out, duration, settings, profile, encoder, stop, window, alerts, monitor };
    job.run(&*desktop, subject, &mut Lasting::new(progress))
}
