//! Makes one recording: finds its target, creates its folder, and runs its session to the end.

use std::{path::PathBuf, sync::atomic::AtomicBool, time::Duration};

use anyhow::{Context, Result, ensure};
use playtrace_desktop::{CaptureFallback, Desktop, sound::Tune};
use playtrace_schemas::{folder, profile::Profile, recording};
use playtrace_util::{WriteLock, progress::Progress};

use crate::{
    capture::{
        frames::CaptureState,
        live::LiveFeed,
        target::{CaptureTarget, TargetRequest},
    },
    feedback::alerts::Alerts,
    input::listener::{CarryOver, InputLoop},
    job::Job,
    privacy::filter::PrivacyFilter,
    session::{Pipeline, Session, Sources},
    settings::Settings,
};

pub struct RecordOptions {
    pub request: TargetRequest,
    pub out: PathBuf,
    pub duration: Option<Duration>,
    /// The game's name, or the path of its profile.
    pub game: Option<String>,
    pub settings: Settings,
}

pub struct Outcome {
    /// The first failure that made capture fall back to a slower method.
    pub capture_fallback: Option<CaptureFallback>,
}

/// Records until the duration is over, the window closes, or `stop` is set.
pub fn record(
    options: &RecordOptions,
    stop: &AtomicBool,
    progress: &dyn Progress,
) -> Result<Outcome> {
    record_with_feed(None, options, stop, progress)
}

/// Records as [`record`] does. With a `feed`, it also updates that and hears the stop hotkey.
pub fn record_with_feed(
    feed: Option<&LiveFeed>,
    options: &RecordOptions,
    stop: &AtomicBool,
    progress: &dyn Progress,
) -> Result<Outcome> {
    let RecordOptions { ref request, ref out, duration, ref game, ref settings } = *options;
    folder::expect_free(out)?;
    let read_profile = |game: &str| {
        anyhow::Ok(Profile::from_argument(game)?.unwrap_or_else(|| Profile::named(game)))
    };
    let given_profile = game.as_deref().map(read_profile).transpose()?;
    let desktop = settings.connect(matches!(request, TargetRequest::Screen { .. }))?;
    ensure!(
        desktop.capabilities().knows_focus
            || matches!(request, TargetRequest::Screen { all_input: true }),
        "this desktop does not say which window has focus, so all that is typed anywhere would be \
         stored; record a game that runs on XWayland with --window, or accept that with --screen \
         --all-input"
    );
    let encoder = settings.choose_encoder(progress)?;
    let target = CaptureTarget::find(&*desktop, request, stop, progress)?;
    let profile = &settings.profile_for(target.window(), given_profile.as_ref());
    let alerts = &Alerts::new(progress, None, settings.sounds);
    let window = &Default::default();
    let job = Job { out, duration, settings, profile, encoder, stop, window, alerts, feed };
    run_job(job, &*desktop, target, &mut CarryOver::new(alerts))
}

pub fn run_job(
    job: Job,
    desktop: &dyn Desktop,
    mut target: CaptureTarget,
    carry_over: &mut CarryOver,
) -> Result<Outcome> {
    let Job { out, profile, alerts, .. } = job;
    let ids = target.window_ids();
    job.check(desktop, ids)?;
    let chats = carry_over.chats.remove(&ids.focus).unwrap_or_default();
    let mut privacy = PrivacyFilter::new(target.keeps_input(), chats);
    privacy.add_profile(profile);
    let mut input = InputLoop::new(job, privacy, ids.focus.is_none(), carry_over);
    let mut sources = Sources::open(desktop, ids)?;
    let manifest = job.manifest(desktop, sources.frames.method())?;
    let state = CaptureState::new(ids.area.is_none(), job.feed);

    // The focus and a first frame are read before the folder exists, so all input has a picture.
    input.poll(&mut *sources.input, false)?;
    state.apply(&input.privacy);
    let mut pipeline = Pipeline::new(&manifest, &state);
    pipeline.capture.capture_frame(&mut *sources.frames)?;
    let _lock = WriteLock::take(out)?;
    folder::expect_free(out)?;
    recording::create(out, &manifest)?;
    job.announce_start(&target);
    if !input.privacy.allows_frames() {
        alerts.tell(Tune::Trouble, &input.still_paused_message());
    }

    let mut session = Session::new(job, &manifest, &state, input);
    let recorded = session.run(desktop, &mut target, sources, pipeline);
    let chats = std::mem::take(&mut session.input.privacy.chats);
    carry_over.chats.insert(target.window_ids().focus, chats);
    let capture_fallback = recorded.with_context(|| {
        alerts.play(Tune::Trouble, "recording has stopped");
        let is_full = fs4::available_space(out).is_ok_and(|bytes| bytes < 1 << 20);
        let reason = if is_full { ", as the disk is full; make room and record again" } else { "" };
        format!("recording stopped early{reason}; what {} holds is usable", out.display())
    })?;
    alerts.play(Tune::Stopped, "recording has ended");
    target.quit_launched_game();
    Ok(Outcome { capture_fallback })
}
