//! Runs a recording's threads, and restarts them after each discard and change of window.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
};

use anyhow::Result;
use playtrace_desktop::{
    CaptureFallback, Desktop, FrameSource, InputSource, Target, clock, sound::Tune,
};
use playtrace_schemas::{
    SECOND_NS,
    recording::{Event, EventKind, Manifest, Pause},
};

use crate::{
    audio::listener::AudioLoop,
    capture::{
        frames::{CaptureLoop, CaptureState},
        target::CaptureTarget,
    },
    feedback::health::Watchdog,
    input::listener::InputLoop,
    job::Job,
    output::{
        events::EventLog,
        video::{TimedPicture, VideoOutput},
    },
    privacy::{filter::PrivacyFilter, open_spans::OpenSpans},
};

/// The frame queue holds a quarter of a second at 30 fps, which is 25 MB at 1080p.
const QUEUED_FRAMES: usize = 8;
/// The event queue holds eight seconds of an 8 kHz mouse.
const QUEUED_EVENTS: usize = 65_536;
const DISCARDED_NS: i64 = 60 * SECOND_NS;

pub struct Sources {
    pub frames: Box<dyn FrameSource>,
    pub input: Box<dyn InputSource>,
}

impl Sources {
    /// Opens the frames first. That can wait on a dialog, during which no input should gather.
    pub fn open(desktop: &dyn Desktop, target: Target) -> Result<Self> {
        Ok(Self { frames: desktop.frames(target)?, input: desktop.input(target)? })
    }
}

/// The queues for one run of the threads. A discard or a new window begins another run.
pub struct Pipeline<'a> {
    pub capture: CaptureLoop<'a>,
    to_log: SyncSender<Event>,
    frames: Receiver<TimedPicture>,
    events: Receiver<Event>,
}

impl<'a> Pipeline<'a> {
    pub fn new(manifest: &'a Manifest, state: &'a CaptureState) -> Self {
        let (to_log, events) = mpsc::sync_channel(QUEUED_EVENTS);
        let (to_encoder, frames) = mpsc::sync_channel(QUEUED_FRAMES);
        let capture = CaptureLoop::new(manifest, state, to_encoder, to_log.clone());
        Self { capture, to_log, frames, events }
    }
}

/// The state of a recording that outlasts each [`Pipeline`].
pub struct Session<'a> {
    job: Job<'a>,
    manifest: &'a Manifest,
    state: &'a CaptureState<'a>,
    end_ns: i64,
    pub input: InputLoop<'a>,
    video: VideoOutput<'a>,
    audio: AudioLoop<'a>,
    /// This is false without the tester's consent, and once a window's profile has asked for that.
    records_audio: bool,
    log: EventLog,
    watchdog: Watchdog<'a>,
}

impl<'a> Session<'a> {
    pub fn new(
        job: Job<'a>,
        manifest: &'a Manifest,
        state: &'a CaptureState<'a>,
        input: InputLoop<'a>,
    ) -> Self {
        let length_ns = job.duration.and_then(|length| length.as_nanos().try_into().ok());
        Self {
            job,
            manifest,
            state,
            end_ns: manifest.start_ns.saturating_add(length_ns.unwrap_or(i64::MAX)),
            input,
            video: VideoOutput::new(job.out, manifest, job.encoder, job.alerts.progress),
            audio: AudioLoop::new(job, manifest),
            records_audio: manifest.audio,
            log: EventLog::new(job.out),
            watchdog: Watchdog::new(job, state, manifest.fps),
        }
    }

    /// Records one window after another, since a game may replace its window to go fullscreen.
    /// Returns the first fallback of the capture method, if there was one.
    pub fn run(
        &mut self,
        desktop: &dyn Desktop,
        target: &mut CaptureTarget,
        mut sources: Sources,
        mut pipeline: Pipeline<'a>,
    ) -> Result<Option<CaptureFallback>> {
        let Self { job, end_ns, .. } = *self;
        let is_over = || job.stop.load(Ordering::Relaxed) || clock::now_ns() >= end_ns;
        loop {
            if let Some(mut snapshot) = job.feed.map(|feed| feed.lock()) {
                snapshot.window = target.window_ids().focus;
                snapshot.chat_keys = self.input.privacy.chats.opening_keys().cloned().collect();
            }
            let mut checked_ns = clock::now_ns();
            let is_superseded = || {
                let is_due = clock::now_ns() - checked_ns > SECOND_NS;
                checked_ns = if is_due { clock::now_ns() } else { checked_ns };
                is_due && target.is_superseded(desktop).unwrap_or(false)
            };
            let pid = target.window().and_then(|window| window.pid);
            let result = self.run_threads(pipeline, &mut sources, pid, &is_over, is_superseded);
            // The discard is done even after a failure, since the tester may be erasing a password.
            if std::mem::take(&mut self.input.wants_discard) {
                self.discard()?;
                result?;
            } else if result.map(|()| is_over())? {
                break;
            } else {
                self.input.lose_window().iter().try_for_each(|event| self.log.push(event))?;
                self.log.flush()?;
                if !target.find_next_window(desktop, is_over)? {
                    job.alerts.progress.note("the window has closed");
                    break;
                }
                self.adopt_profile(target);
                job.window.store(target.window_ids().area.unwrap_or(0), Ordering::Relaxed);
                sources = Sources::open(desktop, target.window_ids())?;
            }
            pipeline = Pipeline::new(self.manifest, self.state);
        }
        self.log.push(&Event::at(clock::now_ns(), EventKind::Stop))?;
        self.log.close()?;
        Ok(self.watchdog.first_fallback.take())
    }

    /// Runs the threads until the recording is over, the window goes, or a discard is asked for.
    fn run_threads(
        &mut self,
        pipeline: Pipeline,
        sources: &mut Sources,
        pid: Option<u32>,
        is_over: &(dyn Fn() -> bool + Sync),
        mut is_superseded: impl FnMut() -> bool,
    ) -> Result<()> {
        let Pipeline { mut capture, to_log, frames, events } = pipeline;
        let Self { manifest, state, input, video, audio, records_audio, log, watchdog, .. } = self;
        let (to_sync, unsynced) = mpsc::channel();
        let halted = &AtomicBool::new(false);
        let spans = &OpenSpans::default();
        let frame_source = &mut *sources.frames;
        thread::scope(|scope| {
            let logging =
                scope.spawn(|| set_on_exit(halted, || log.run(events, unsynced, watchdog)));
            let audio_to_sync = to_sync.clone();
            let record_audio =
                || audio.run(pid, spans, audio_to_sync).inspect_err(|_| drop(audio.output.close()));
            let hearing = records_audio.then(|| scope.spawn(|| set_on_exit(halted, record_audio)));
            let encoding = scope.spawn(|| set_on_exit(halted, || video.run(frames, to_sync)));
            let should_stop = || is_over() || halted.load(Ordering::Relaxed);
            let capturing = scope.spawn(move || capture.run(frame_source, should_stop));
            let is_done = |privacy: &PrivacyFilter| {
                capturing.is_finished() || (!privacy.is_focused() && is_superseded())
            };
            let source = &mut *sources.input;
            let listen = || input.run(source, &to_log, state, spans, manifest, is_done);
            let listened = set_on_exit(&spans.has_ended, || set_on_exit(halted, listen));
            drop(to_log);
            // A failed writer is the cause of any failure upstream, so it is reported first.
            let written = join_thread(logging)
                .and(join_thread(encoding))
                .and(hearing.map_or(Ok(()), join_thread));
            written.and(join_thread(capturing)).and(listened)
        })
    }

    /// Adds the new window's profile. A launcher has no chat or masks, but its game may have.
    fn adopt_profile(&mut self, target: &CaptureTarget) {
        let profile = self.job.settings.profile_for(target.window(), None);
        self.input.privacy.add_profile(&profile);
        self.state.apply(&self.input.privacy);
        self.records_audio &= !profile.mute;
        let adds_rules = profile.chats.iter().any(|chat| !self.job.profile.chats.contains(chat))
            || profile.masks.iter().any(|mask| !self.job.profile.masks.contains(mask));
        if adds_rules {
            self.job.announce_profile(&profile);
        }
    }

    /// Erases the last minute that was recorded from the events, the video and the audio.
    fn discard(&mut self) -> Result<()> {
        let cutoff_ns = self.input.privacy.rewind(clock::now_ns(), DISCARDED_NS);
        // A failure to finish the file is no reason to keep what is in it.
        let closed = self.log.close();
        // Events are erased first, and at least as far back, so that none names a missing frame.
        let kept_ns = self.log.index.erase_from(self.video.index.erasure_start_ns(cutoff_ns))?;
        self.video.index.erase_from(cutoff_ns)?;
        self.audio.output.index.erase_from(cutoff_ns)?;
        closed?;
        let cut_ns = kept_ns.unwrap_or(self.manifest.start_ns);
        self.log.push(&Event::at(cut_ns, EventKind::Pause(Pause::Discard)))?;
        self.log.flush()?;
        let erased =
            if kept_ns.is_some() { "the last minute" } else { "all of this recording so far" };
        self.job.alerts.tell(Tune::Discarded, &format!("{erased} is erased"));
        Ok(())
    }
}

/// Sets `flag` when `work` ends, even by a panic, so that no other thread goes on without it.
pub fn set_on_exit<T>(flag: &AtomicBool, work: impl FnOnce() -> T) -> T {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    flag.store(true, Ordering::Relaxed);
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Joins `thread`, and passes its panic on to the caller.
pub fn join_thread<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
