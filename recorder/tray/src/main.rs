//! The testers' app: an icon in the tray, which records, reviews and uploads with no console.
//!
//! The app itself only watches for games and draws a menu. For everything else it starts `playtrace`,
//! which lies beside it, and only for as long as that is needed.
//!
//! ```text
//! tray (main thread) ──actions──▶ supervisor ──requests──▶ tasks: setup, record, studio, upload
//!        ▲───────status───────────┘    ▲───────reports─────┘
//! ```

#![windows_subsystem = "windows"]

mod games;
mod icon;
mod login;
mod marker;
mod message_loop;
mod notification;
mod status;
mod supervisor;
mod task;
mod tray;
mod uploads;

use std::{path::PathBuf, process::ExitCode, sync::mpsc, thread};

use anyhow::{Context, Result};
use clap::Parser;
use playtrace_recorder::{Settings, consent::Enrolment};
use playtrace_util::WriteLock;

use marker::Marker;
use supervisor::Supervisor;

/// Record your play from an icon in the tray.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The team's settings [default: playtrace.toml, here or beside this program, or else in the folder `playtrace` among your videos]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

fn main() -> ExitCode {
    let Err(cause) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {cause:#}");
    notification::show("playtrace has not started", &format!("{cause:#}"));
    ExitCode::FAILURE
}

fn run(Cli { config }: Cli) -> Result<()> {
    let config = config.map_or_else(default_config, Ok)?;
    let enrolment = Enrolment::read(&config)?;
    fs_err::create_dir_all(&enrolment.folder)?;
    let lock = WriteLock::try_take(&enrolment.folder)?;
    Marker::wants_settings(&enrolment.folder).set(lock.is_none())?;
    if lock.is_none() {
        eprintln!("playtrace is running already, and opens its settings");
        return Ok(());
    }

    let (sender, messages) = mpsc::channel();
    let (status_sender, statuses) = mpsc::channel();
    let own_sender = sender.clone();
    // The icon goes when this thread ends, even by a panic, so it never claims to record in vain.
    let supervising = thread::spawn(move || {
        let show = |status| drop(status_sender.send(status));
        Supervisor::new(enrolment, own_sender).map(|own| own.run(&messages, show))
    });
    tray::run(&statuses, sender)?;
    supervising.join().ok().context("it has crashed; start it again")?
}

/// Finds the team's settings. A tester who has none gets the example, to record on their own.
fn default_config() -> Result<PathBuf> {
    if let Some(found) = Settings::find_file()? {
        return Ok(found);
    }
    let videos = dirs::video_dir().or_else(dirs::home_dir).context("give --config FILE")?;
    let folder = videos.join("playtrace");
    let config = folder.join(Settings::FILE);
    if !config.exists() {
        fs_err::create_dir_all(folder)?;
        fs_err::write(&config, include_str!("../../packaging/playtrace.toml"))?;
    }
    Ok(config)
}
