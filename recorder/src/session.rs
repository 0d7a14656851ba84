//! Running a recording's threads, through its discards and changes of window.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
};

use anyhow::Result;
use playtrace_desktop::{Desktop, FrameSource, InputSource, Target, clock, sound::Tune};
use playtrace_schemas::{
    SECOND_NS,
    document::Document,
    recording::{Event, EventKind, Manifest, Pause, Stalls},
};

use crate::{
    capture::{Capture, Shutter},
    encode::{TimedPicture, Video},
    gate::Gate,
    health::{Health, stall_message},
    input::Input,
    job::Job,
    log::Log,
    subject::Subject,
};

/// A quarter of a second at 30 fps: 25 MB at 1080p.
const QUEUED_FRAMES: usize = 8;
/// Eight seconds of an 8 kHz mouse.
const QUEUED_EVENTS: usize = 65_536;
const DISCARDED_NS: i64 = 60 * SECOND_NS;
const POSITIONS: &str = "the pointing device reports positions, as tablets, remote desktops and \
    virtual machines do, so turns are not recorded exactly; play with a mouse on this machine";

pub struct Sources {
    pub frames: Box<dyn FrameSource>,
    pub input: Box<dyn InputSource>,
}

impl Sources {
    /// Frames first: opening them can wait on a dialog, during which no input should gather.
    pub fn open(desktop: &dyn Desktop, target: Target) -> Result<Self> {
        Ok(Self { frames: desktop.frames(target)?, input: desktop.input(target)? })
    }
}

/// One run of the four threads. A discard, or a new window, ends it and begins another.
pub struct Take<'a> {
    pub capture: Capture<'a>,
    to_log: SyncSender<Event>,
    frames: Receiver<TimedPicture>,
    events: Receiver<Event>,
}

impl<'a> Take<'a> {
    pub fn new(manifest: &'a Manifest, shutter: &'a Shutter) -> Self {
        let (to_log, events) = mpsc::sync_channel(QUEUED_EVENTS);
        let (to_encoder, frames) = mpsc::sync_channel(QUEUED_FRAMES);
        let capture = Capture::new(manifest, shutter, to_encoder, to_log.clone());
        Self { capture, to_log, frames, events }
    }
}

pub struct Session<'a> {
    job: Job<'a>,
    manifest: &'a Manifest,
    shutter: &'a Shutter<'a>,
    end_ns: i64,
    pub input: Input<'a>,
    video: Video<'a>,
    log: Log,
    health: Health,
    stalls: Stalls,
}

impl<'a> Session<'a> {
    pub fn new(
        job: Job<'a>,
        manifest: &'a Manifest,
        shutter: &'a Shutter<'a>,
        input: Input<'a>,
    ) -> Self {
        let length_ns = job.duration.and_then(|length| length.as_nanos().try_into().ok());
        Self {
            job,
            manifest,
            shutter,
            end_ns: manifest.start_ns.saturating_add(length_ns.unwrap_or(i64::MAX)),
            input,
            video: Video::new(job.out, manifest, job.encoder, job.alerts.progress),
            log: Log::new(job.out),
            health: Health::default(),
            stalls: Stalls::new(manifest.fps),
        }
    }

    /// Records one window after another: a game may replace its window to go fullscreen.
    pub fn follow(
        &mut self,
        desktop: &dyn Desktop,
        subject: &mut Subject,
        mut sources: Sources,
        mut take: Take<'a>,
    ) -> Result<()> {
        let (stop, end_ns) = (self.job.stop, self.end_ns);
        let is_over = || stop.load(Ordering::Relaxed) || clock::now_ns() >= end_ns;
        loop {
            if let Some(monitor) = self.job.monitor {
                let chat_keys = self.input.gate.chats.opening_keys().cloned();
                let mut view = monitor.lock();
                (view.window, view.chat_keys) = (subject.target().focus, chat_keys.collect());
            }
            let mut looked_ns = clock::now_ns();
            let has_moved_on = || {
                let is_due = clock::now_ns() - looked_ns > SECOND_NS;
                looked_ns = if is_due { clock::now_ns() } else { looked_ns };
                is_due && subject.is_superseded(desktop).unwrap_or(false)
            };
            let ran = self.run(take, &mut sources, &is_over, has_moved_on);
            // Even after a failure, since the tester may be erasing a password.
            if std::mem::take(&mut self.input.wants_discard) {
                self.discard()?;
                ran?;
            } else if ran.map(|()| is_over())? {
                break;
            } else {
                self.input.lose_window().iter().try_for_each(|event| self.log.push(event))?;
                self.log.flush()?;
                if !subject.find_next_window(desktop, is_over)? {
                    self.job.alerts.progress.note("the window has closed");
                    break;
                }
                self.adopt_profile(subject);
                self.job.window.store(subject.target().area.unwrap_or(0), Ordering::Relaxed);
                sources = Sources::open(desktop, subject.target())?;
            }
            take = Take::new(self.manifest, self.shutter);
        }
        self.log.push(&Event::at(clock::now_ns(), EventKind::Stop))?;
        self.log.close()
    }

    fn run(
        &mut self,
        take: Take,
        sources: &mut Sources,
        is_over: &(dyn Fn() -> bool + Sync),
        mut has_moved_on: impl FnMut() -> bool,
    ) -> Result<()> {
        let Take { mut capture, to_log, frames, events } = take;
        let Self {
            job: Job { out, alerts, .. },
            manifest,
            shutter,
            input,
            video,
            log,
            health,
            stalls,
            ..
        } = self;
        let (to_sync, synced) = mpsc::channel();
        let halted = AtomicBool::new(false);
        let watch = |event: Option<&Event>| {
            if let Some(event) = event {
                if let Some(stall_ns) = stalls.observe(event) {
                    alerts.tell(Tune::Trouble, &stall_message(stall_ns));
                }
                return health.see(event);
            }
            shutter.take_warning().inspect(|warning| alerts.progress.warn(warning));
            let free_bytes = fs4::available_space(&out).unwrap_or(u64::MAX);
            let is_black = shutter.sees_black.load(Ordering::Relaxed);
            for (trouble, is_sure) in health.check(clock::now_ns(), is_black, free_bytes) {
                match is_sure {
                    true => alerts.tell(Tune::Trouble, trouble.message()),
                    false => alerts.progress.warn(trouble.message()),
                }
            }
        };
        let set_raw_motion = |raw_motion: bool| {
            if !raw_motion {
                alerts.tell(Tune::Trouble, POSITIONS);
            }
            if let Err(cause) = (Manifest { raw_motion, ..manifest.clone() }).write(out) {
                alerts.progress.warn(&format!("the recording cannot note that: {cause:#}"));
            }
        };
        let (frame_source, halted) = (&mut *sources.frames, &halted);
        thread::scope(|scope| {
            let logging = scope.spawn(|| raising(halted, || log.write(events, synced, watch)));
            let encoding = scope.spawn(|| raising(halted, || video.write(frames, to_sync)));
            let capturing = scope.spawn(move || {
                capture.run(frame_source, || is_over() || halted.load(Ordering::Relaxed))
            });
            let ends =
                |gate: &Gate| capturing.is_finished() || (!gate.is_focused() && has_moved_on());
            let listened = raising(halted, || {
                input.listen(&mut *sources.input, &to_log, shutter, ends, set_raw_motion)
            });
            drop(to_log);
            // A failed writer is the cause of any failure upstream, so it is reported first.
            joined(logging).and(joined(encoding)).and(joined(capturing)).and(listened)
        })
    }

    /// A launcher has no chat or masks, and the game that it starts may have.
    fn adopt_profile(&mut self, subject: &Subject) {
        let profile = self.job.settings.profile_for(subject.window(), None);
        self.input.gate.add_profile(&profile);
        self.shutter.follow(&self.input.gate);
        let is_news = profile.chats.iter().any(|chat| !self.job.profile.chats.contains(chat))
            || profile.masks.iter().any(|mask| !self.job.profile.masks.contains(mask));
        if is_news {
            self.job.announce(&profile);
        }
    }

    fn discard(&mut self) -> Result<()> {
        let cutoff_ns = self.input.gate.rewind(clock::now_ns(), DISCARDED_NS);
        // A failure to finish the file is no reason to keep what is in it.
        let closed = self.log.close();
        // Events go first, and at least as far back, so that none names a frame that has gone.
        let left_ns = self.log.trail.erase_from(self.video.trail.reach_of(cutoff_ns))?;
        self.video.trail.erase_from(cutoff_ns)?;
        closed?;
        let cut_ns = left_ns.unwrap_or(self.manifest.start_ns);
        self.log.push(&Event::at(cut_ns, EventKind::Pause(Pause::Discard)))?;
        self.log.flush()?;
        let erased =
            if left_ns.is_some() { "the last minute" } else { "all of this recording so far" };
        self.job.alerts.tell(Tune::Discarded, &format!("{erased} is erased"));
        Ok(())
    }
}

/// Sets `flag` when `work` ends, even by a panic, so that no other thread goes on without it.
pub fn raising<T>(flag: &AtomicBool, work: impl FnOnce() -> T) -> T {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    flag.store(true, Ordering::Relaxed);
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

pub fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
