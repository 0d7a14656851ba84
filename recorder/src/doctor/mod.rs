//! Checks, before an evening is spent on it, that this machine can record.

mod sync;
mod window;

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use playtrace_desktop::{Desktop, Grab, Obstacle, Pads, Target, clock};
use playtrace_media::Encoder;
use playtrace_util::progress::Progress;
use serde::Serialize;

use crate::Settings;
pub use sync::Sync;
pub use window::WINDOW_COMMAND;

/// The most that a recording takes.
const BYTES_AN_HOUR: f64 = 2.2e9;
const FRAME_PATIENCE_NS: i64 = 5 * playtrace_schemas::SECOND_NS;
const EVENING_HOURS: f64 = 4.0;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub checks: Vec<Check>,
    pub sync: Option<Sync>,
    /// The programs that have a window, as a profile names them.
    pub programs: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

type Finding = Result<(Status, String)>;

impl Report {
    pub fn failures(&self) -> usize {
        self.checks.iter().filter(|check| check.status == Status::Failed).count()
    }

    fn add(&mut self, name: &'static str, finding: Finding) {
        let (status, detail) =
            finding.unwrap_or_else(|cause| (Status::Failed, format!("{cause:#}")));
        self.checks.push(Check { name, status, detail });
    }
}

/// Runs every check. Measuring sync takes `duration`, and the keyboard.
pub fn examine(settings: &Settings, duration: Duration, progress: &dyn Progress) -> Report {
    let mut report = Report::default();
    report.add("encoder", encoder(settings));
    report.add("disk", disk(&settings.folder));
    report.add("gamepads", Ok(gamepads()));
    let desktop = match settings.connect(false) {
        Ok(desktop) => desktop,
        Err(cause) => {
            report.add("display", Err(cause));
            return report;
        }
    };
    report
        .add("display", Ok((Status::Ok, format!("{} back end", desktop.traits().backend.name()))));
    report.add("permissions", permissions(&*desktop));
    if let Some(batch_ms) = desktop.mouse_batch_ms() {
        report.add("mouse", Ok(mouse_batching(batch_ms)));
    }
    let windows = desktop.windows().unwrap_or_default();
    report.programs = windows.into_iter().filter_map(|window| window.class).collect();
    report.programs.sort();
    report.programs.dedup();
    if desktop.traits().knows_focus {
        sync::examine(&*desktop, settings, duration, &mut report, progress);
    } else {
        examine_blind(&*desktop, &mut report);
    }
    report
}

/// Where no input can be injected, the sources can only be opened.
fn examine_blind(desktop: &dyn Desktop, report: &mut Report) {
    let screen = Target { area: None, focus: None };
    let capture = desktop.frames(screen).and_then(|mut frames| {
        let (method, give_up_ns) = (frames.method(), clock::now_ns() + FRAME_PATIENCE_NS);
        while clock::now_ns() < give_up_ns {
            if let Grab::Frame(frame) = frames.grab()?
                && frame.bgra.chunks(4).any(|pixel| pixel[..3] != [0; 3])
            {
                return Ok((Status::Ok, format!("{method} gives pictures of {}", frame.size)));
            }
            frames.wait(clock::now_ns() + FRAME_PATIENCE_NS / 50)?;
        }
        bail!("{method} gives no picture, or a black one; share a screen that shows something")
    });
    report.add("capture", capture);
    report.add("input", desktop.input(screen).map(|_| (Status::Ok, "devices open".into())));
    report.add(
        "sync",
        Ok((Status::Warning, "not measured, as this desktop takes no injected input".into())),
    );
}

fn encoder(settings: &Settings) -> Finding {
    let (chosen, failures) = settings.probe_encoders()?;
    let is_avoidable = failures.iter().any(|cause| settings.should_have_worked(cause));
    let place = if chosen == Encoder::Software { "in software" } else { "on the graphics card" };
    let mut detail = format!("{} {place}", chosen.name());
    if !failures.is_empty() && (is_avoidable || chosen == Encoder::Software) {
        let causes = Vec::from_iter(failures.iter().map(|cause| format!("{cause:#}")));
        detail += &format!(", as {}", causes.join("; "));
    }
    Ok((if is_avoidable { Status::Warning } else { Status::Ok }, detail))
}

fn mouse_batching(batch_ms: u32) -> (Status, String) {
    const DEFAULT_BATCH_MS: u32 = 8;
    let detail =
        format!("Windows merges the mouse's packets, so motion is up to {batch_ms} ms late");
    if batch_ms <= DEFAULT_BATCH_MS {
        return (Status::Ok, detail);
    }
    let remedy = "delete RawMouseThrottleDuration under HKEY_CURRENT_USER\\Control Panel\\Mouse";
    (Status::Warning, format!("{detail}; {remedy}"))
}

fn disk(folder: &Path) -> Finding {
    let folder = std::path::absolute(folder)?;
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(&folder);
    tempfile::tempfile_in(nearest).with_context(|| {
        format!("{} cannot be written to; choose another folder", nearest.display())
    })?;
    let bytes = fs4::available_space(nearest)? as f64;
    let hours = bytes / BYTES_AN_HOUR;
    let detail =
        format!("{:.1} GB free in {}: at least {hours:.1} hours", bytes / 1e9, nearest.display());
    Ok(if hours < EVENING_HOURS {
        (Status::Warning, detail + "; make room")
    } else {
        (Status::Ok, detail)
    })
}

fn gamepads() -> (Status, String) {
    match Pads::open().map(|pads| pads.names()) {
        Ok(names) if names.is_empty() && cfg!(windows) => (
            Status::Ok,
            "no Xbox or PlayStation pad is connected, and others are not recorded".into(),
        ),
        Ok(names) if names.is_empty() => (Status::Ok, "none is connected".into()),
        Ok(names) => (Status::Ok, names.join(", ")),
        Err(cause) => (Status::Warning, format!("they cannot be recorded: {cause}")),
    }
}

fn permissions(desktop: &dyn Desktop) -> Finding {
    let (mut status, mut messages) = (Status::Ok, Vec::new());
    for obstacle in desktop.obstacles(Target { area: None, focus: None }) {
        status = if matches!(obstacle, Obstacle::Refusal(_)) || status == Status::Failed {
            Status::Failed
        } else {
            Status::Warning
        };
        let (Obstacle::Warning(message) | Obstacle::Refusal(message)) = obstacle;
        messages.push(message);
    }
    Ok((
        status,
        if messages.is_empty() { "nothing is in the way".into() } else { messages.join("; ") },
    ))
}
