//! Checks that this machine can record, before a tester spends hours on it.

mod report;
mod sync;

use std::time::Duration;

use anyhow::{Context, bail};
use playtrace_desktop::{Desktop, Gamepads, Grab, Obstacle, Target, audio, clock};
use playtrace_media::{Encoder, max_bits_per_second};
use playtrace_schemas::Size;
use playtrace_util::progress::Progress;

use crate::settings::Settings;
use report::Finding;
pub use report::{Check, Report, Status, SyncMeasurement};
pub use sync::WINDOW_COMMAND;

/// Events and audio add at most this much to the video.
const OTHER_BYTES_AN_HOUR: f64 = 0.3e9;
/// Most testers play at this size.
const USUAL_SIZE: Size = Size::new(1920, 1080);
const FRAME_TIMEOUT_NS: i64 = 5 * playtrace_schemas::SECOND_NS;
/// The disk should have room for an evening of play.
const MIN_FREE_HOURS: f64 = 4.0;
const SCREEN: Target = Target { area: None, focus: None };

/// Runs every check. Measuring sync takes `duration`, and needs the keyboard to itself.
pub fn run_checks(settings: &Settings, duration: Duration, progress: &dyn Progress) -> Report {
    let mut report = Report::default();
    report.add("encoder", check_encoder(settings));
    report.add("disk", check_disk(settings));
    report.add("gamepads", check_gamepads());
    if settings.game_audio {
        report.add("audio", check_audio());
    }
    let desktop = match settings.connect(false) {
        Ok(desktop) => desktop,
        Err(cause) => {
            report.add("display", Err(cause));
            return report;
        }
    };
    let desktop = &*desktop;
    let capabilities = desktop.capabilities();
    report.add("display", Ok((Status::Ok, format!("{} back end", capabilities.backend.name()))));
    report.add("permissions", check_permissions(desktop));
    if let Some(batch_ms) = desktop.mouse_batch_ms() {
        report.add("mouse", check_mouse_batching(batch_ms));
    }
    let windows = desktop.windows().unwrap_or_default();
    report.programs = windows.into_iter().filter_map(|window| window.class).collect();
    report.programs.sort();
    report.programs.dedup();
    if capabilities.knows_focus {
        sync::check(sync::SyncTest { desktop, settings, duration, progress }, &mut report);
    } else {
        // No input can be injected here, so the sources can only be opened.
        report.add("capture", check_screen_capture(desktop));
        report.add("input", desktop.input(SCREEN).map(|_| (Status::Ok, "devices open".into())));
        let detail = "not measured, as this desktop takes no injected input";
        report.add("sync", Ok((Status::Warning, detail.into())));
    }
    report
}

fn check_screen_capture(desktop: &dyn Desktop) -> Finding {
    let mut frames = desktop.frames(SCREEN)?;
    let method = frames.method();
    let deadline_ns = clock::now_ns() + FRAME_TIMEOUT_NS;
    while clock::now_ns() < deadline_ns {
        if let Grab::Frame(frame) = frames.grab()?
            && frame.bgra.chunks(4).any(|pixel| pixel[..3] != [0; 3])
        {
            return Ok((Status::Ok, format!("{method} gives pictures of {}", frame.size)));
        }
        frames.wait(clock::now_ns() + FRAME_TIMEOUT_NS / 50)?;
    }
    bail!("{method} gives no picture, or a black one; share a screen that shows something")
}

fn check_encoder(settings: &Settings) -> Finding {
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

fn check_mouse_batching(batch_ms: u32) -> Finding {
    const DEFAULT_BATCH_MS: u32 = 8;
    let detail =
        format!("Windows merges the mouse's packets, so motion is up to {batch_ms} ms late");
    if batch_ms <= DEFAULT_BATCH_MS {
        return Ok((Status::Ok, detail));
    }
    let remedy = "delete RawMouseThrottleDuration under HKEY_CURRENT_USER\\Control Panel\\Mouse";
    Ok((Status::Warning, format!("{detail}; {remedy}")))
}

fn check_disk(settings: &Settings) -> Finding {
    let folder = std::path::absolute(&settings.folder)?;
    let nearest = folder.ancestors().find(|folder| folder.exists()).unwrap_or(&folder);
    tempfile::tempfile_in(nearest).with_context(|| {
        format!("{} cannot be written to; choose another folder", nearest.display())
    })?;
    let bytes = fs4::available_space(nearest)? as f64;
    let size = settings.size.unwrap_or(USUAL_SIZE);
    let video_bytes_an_hour = max_bits_per_second(size, settings.fps) as f64 / 8.0 * 3600.0;
    let hours = bytes / (video_bytes_an_hour + OTHER_BYTES_AN_HOUR);
    let detail = format!(
        "{:.1} GB free in {}: at least {hours:.1} hours at {size}",
        bytes / 1e9,
        nearest.display()
    );
    if hours < MIN_FREE_HOURS {
        return Ok((Status::Warning, detail + "; make room"));
    }
    Ok((Status::Ok, detail))
}

/// Listens to this process, which plays nothing. Play can be recorded without sound.
fn check_audio() -> Finding {
    Ok(match audio::listen_to(std::process::id()) {
        Ok(_) => (Status::Ok, "a game's own sound can be recorded".into()),
        Err(cause) => (Status::Warning, format!("sound cannot be recorded: {cause:#}")),
    })
}

fn check_gamepads() -> Finding {
    let detail = match Gamepads::open().map(|pads| pads.names()) {
        Ok(names) if !names.is_empty() => names.join(", "),
        Ok(_) if cfg!(windows) => {
            "no Xbox or PlayStation pad is connected, and others are not recorded".into()
        }
        Ok(_) => "none is connected".into(),
        Err(cause) => return Ok((Status::Warning, format!("they cannot be recorded: {cause}"))),
    };
    Ok((Status::Ok, detail))
}

fn check_permissions(desktop: &dyn Desktop) -> Finding {
    let rate = |obstacle| match obstacle {
        Obstacle::Warning(message) => (Status::Warning, message),
        Obstacle::Refusal(message) => (Status::Failed, message),
    };
    let (statuses, messages): (Vec<_>, Vec<_>) =
        desktop.obstacles(SCREEN).into_iter().map(rate).unzip();
    let worst = statuses.into_iter().max().map(|status| (status, messages.join("; ")));
    Ok(worst.unwrap_or((Status::Ok, "nothing is in the way".into())))
}
