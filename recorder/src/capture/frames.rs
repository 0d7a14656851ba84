//! The capture thread. It grabs, scales and masks each frame, and queues it for the encoder.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
    mpsc::{SyncSender, TrySendError},
};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use playtrace_desktop::{CaptureFallback, Frame, FrameSource, Grab, clock};
use playtrace_media::{Picture, Scaler};
use playtrace_schemas::{
    MILLISECOND_NS, Size,
    profile::Region,
    recording::{Event, EventKind, FrameStatus, Manifest},
};

use crate::{capture::live::LiveFeed, output::video::TimedPicture, privacy::filter::PrivacyFilter};

/// Even at a low frame rate, the thread checks this often whether it should stop.
const MAX_WAIT_NS: i64 = 100 * MILLISECOND_NS;
/// A larger window is halved, unless a size is given: the bit rate could not do it justice.
const MAX_PIXELS: usize = 1920 * 1200;

/// The state that the capture thread shares with the other threads.
#[derive(Default)]
pub struct CaptureState<'a> {
    /// No frame is stored during a pause or a chat.
    is_paused: AtomicBool,
    masks: Mutex<Vec<Region>>,
    /// Masks are parts of the game's window, so any mask blacks out all of a picture of the screen.
    is_whole_screen: bool,
    /// Whether the newest frame was black, for a reason other than a mask.
    pub is_black: AtomicBool,
    /// A fallback of the capture method, until the log thread reports it.
    pub fallback: Mutex<Option<CaptureFallback>>,
    feed: Option<&'a LiveFeed>,
}

impl<'a> CaptureState<'a> {
    pub fn new(is_whole_screen: bool, feed: Option<&'a LiveFeed>) -> Self {
        Self { is_whole_screen, feed, ..Self::default() }
    }

    /// Copies the filter's masks, and only then pauses or resumes as the filter says.
    pub fn apply(&self, privacy: &PrivacyFilter) {
        let widen = |mask| if self.is_whole_screen { Region::ALL } else { mask };
        *self.masks.lock() = privacy.masks().map(widen).collect();
        self.is_paused.store(!privacy.allows_frames(), Ordering::Relaxed);
    }
}

pub struct CaptureLoop<'a> {
    manifest: &'a Manifest,
    state: &'a CaptureState<'a>,
    frames: SyncSender<TimedPicture>,
    events: SyncSender<Event>,
    scaler: Scaler,
    last_kept: Option<Arc<Picture>>,
    last_ms: i64,
    /// The window's position and size, as last logged.
    geometry: Option<EventKind>,
    closed: bool,
}

impl<'a> CaptureLoop<'a> {
    pub fn new(
        manifest: &'a Manifest,
        state: &'a CaptureState<'a>,
        frames: SyncSender<TimedPicture>,
        events: SyncSender<Event>,
    ) -> Self {
        Self {
            manifest,
            state,
            frames,
            events,
            scaler: Scaler::default(),
            last_kept: None,
            last_ms: -1,
            geometry: None,
            closed: false,
        }
    }

    /// Captures until the window closes or `should_stop`.
    pub fn run(
        &mut self,
        source: &mut dyn FrameSource,
        should_stop: impl Fn() -> bool,
    ) -> Result<()> {
        let Manifest { fps, start_ns, .. } = *self.manifest;
        while !self.closed && !should_stop() {
            let now_ns = clock::now_ns();
            let due_ns = start_ns + fps.start_ns(fps.tick_after(now_ns - start_ns));
            let wake_ns = now_ns + MAX_WAIT_NS;
            source.wait(due_ns.min(wake_ns))?;
            if due_ns <= wake_ns || clock::now_ns() < wake_ns {
                self.capture_frame(source)?;
            }
        }
        Ok(())
    }

    pub fn capture_frame(&mut self, source: &mut dyn FrameSource) -> Result<()> {
        let is_paused = || self.state.is_paused.load(Ordering::Relaxed);
        let was_paused = is_paused();
        match source.grab()? {
            Grab::Frame(frame) if !was_paused && !is_paused() => self.store(&frame)?,
            Grab::Frame(_) | Grab::Unavailable => {}
            Grab::Closed => self.closed = true,
        }
        if let Some(fallback) = source.take_fallback() {
            *self.state.fallback.lock() = Some(fallback);
        }
        Ok(())
    }

    fn store(&mut self, frame: &Frame) -> Result<()> {
        self.last_ms = self.manifest.video_ms(frame.captured_ns).max(self.last_ms + 1);
        let t_ns = self.manifest.time_of_video_ms(self.last_ms);
        let event = |kind| Event { t_ns, ..Event::at(frame.captured_ns, kind) };

        let [x, y] = frame.origin;
        let geometry = EventKind::Geometry { x, y, size: frame.size };
        if self.geometry.replace(geometry.clone()).as_ref() != Some(&geometry) {
            self.events.send(event(geometry))?;
        }
        let size = self.manifest.size.unwrap_or_else(|| default_size(frame.size));
        let mut picture = self.scaler.convert_bgra(frame.bgra, frame.size, size);
        let covered = frame.covered.iter().flat_map(|&rect| Region::from_pixels(rect, frame.size));
        let masks = self.state.masks.lock().clone();
        covered.chain(masks.iter().copied()).for_each(|region| picture.black_out(region));
        let is_black = picture.is_black() && !masks.contains(&Region::ALL);
        self.state.is_black.store(is_black, Ordering::Relaxed);
        let picture = Arc::new(picture);
        if let Some(mut snapshot) = self.state.feed.map(|feed| feed.lock()) {
            snapshot.picture = Some((picture.clone(), frame.size));
            snapshot.covered = frame.covered.clone();
        }
        let status = self.enqueue(picture)?;
        Ok(self.events.send(event(EventKind::Frame(status)))?)
    }

    /// Queues a changed picture for the encoder, or drops it if the queue is full.
    fn enqueue(&mut self, picture: Arc<Picture>) -> Result<FrameStatus> {
        if self.last_kept.as_ref() == Some(&picture) {
            return Ok(FrameStatus::Unchanged);
        }
        let timed = TimedPicture { picture: picture.clone(), video_ms: self.last_ms };
        match self.frames.try_send(timed) {
            Ok(()) => {
                self.last_kept = Some(picture);
                Ok(FrameStatus::Kept)
            }
            Err(TrySendError::Full(_)) => Ok(FrameStatus::Dropped),
            Err(TrySendError::Disconnected(_)) => bail!("the encoder has stopped"),
        }
    }
}

fn default_size(mut size: Size) -> Size {
    while size.pixels() > MAX_PIXELS {
        size = Size::new(size.width / 2, size.height / 2);
    }
    size.encodable()
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::sync_channel;

    use super::*;

    #[test]
    fn windows_keep_their_size_up_to_full_hd_and_are_halved_above() {
        let windows = [(789, 595), (1920, 1080), (2560, 1440), (3840, 2160)];
        let sizes =
            windows.map(|(width, height)| default_size(Size::new(width, height)).to_string());
        assert_eq!(sizes, ["790x596", "1920x1080", "1280x720", "1920x1080"]);
    }

    #[test]
    fn a_stalled_encoder_costs_frames_and_each_is_counted() {
        let manifest = playtrace_testbed::recording_manifest("stalled");
        let (frame_sender, frames) = sync_channel(2);
        let (event_sender, events) = sync_channel(100);
        let state = CaptureState::new(false, None);
        let mut capture = CaptureLoop::new(&manifest, &state, frame_sender, event_sender);
        let mut store = |shade| {
            let frame = Frame {
                captured_ns: manifest.start_ns + 1,
                origin: [0, 0],
                size: Size::new(16, 16),
                bgra: &[shade; 16 * 16 * 4],
                covered: Vec::new(),
            };
            capture.store(&frame).unwrap();
        };
        [10, 10, 50, 90, 90].into_iter().for_each(&mut store);
        let queued_ms: Vec<i64> = frames.try_iter().map(|frame| frame.video_ms).collect();
        store(90);

        let status = |event: Event| match event.kind {
            EventKind::Frame(status) => Some(status),
            _ => None,
        };
        let statuses: Vec<_> = events.try_iter().filter_map(status).collect();
        use FrameStatus::{Dropped, Kept, Unchanged};
        assert_eq!(statuses, [Kept, Unchanged, Kept, Dropped, Dropped, Kept]);
        assert_eq!(queued_ms, [1, 3], "times are rounded up, and never repeat");
    }
}
