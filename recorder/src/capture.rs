//! The capture thread: grab, convert, mask, and hand to the encoder if it has room.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{AtomicBool, Ordering},
    mpsc::{SyncSender, TrySendError},
};

use anyhow::{Result, bail};
use playtrace_desktop::{Frame, FrameSource, Grab, clock};
use playtrace_media::{Picture, Scaler};
use playtrace_schemas::{
    MILLISECOND_NS, Size,
    profile::Region,
    recording::{Event, EventKind, FrameStatus, Manifest},
};

use crate::{Monitor, encode::TimedPicture, gate::Gate};

/// At a low frame rate, capture still looks this often for a reason to stop.
const MAX_WAIT_NS: i64 = 100 * MILLISECOND_NS;

/// A larger window is halved, unless a size is given: the bit rate could not do it justice.
const MAX_PIXELS: usize = 1920 * 1200;

/// What the capture thread shares with the others.
pub struct Shutter<'a> {
    /// False during a pause or a chat.
    open: AtomicBool,
    masks: Mutex<Vec<Region>>,
    /// Masks are parts of the game's window, so any mask blacks out all of a picture of the screen.
    sees_whole_screen: bool,
    pub sees_black: AtomicBool,
    /// What the source of frames has to tell the tester.
    warning: Mutex<Option<String>>,
    monitor: Option<&'a Monitor>,
}

impl<'a> Shutter<'a> {
    pub fn new(sees_whole_screen: bool, monitor: Option<&'a Monitor>) -> Self {
        Self {
            open: true.into(),
            masks: Mutex::default(),
            sees_whole_screen,
            sees_black: false.into(),
            warning: Mutex::default(),
            monitor,
        }
    }

    /// Takes on the gate's masks, and then opens or closes as the gate says.
    pub fn follow(&self, gate: &Gate) {
        let placed = |mask| if self.sees_whole_screen { Region::ALL } else { mask };
        *self.masks.lock().unwrap_or_else(PoisonError::into_inner) =
            gate.masks().map(placed).collect();
        self.open.store(gate.shows_frames(), Ordering::Relaxed);
    }

    pub fn take_warning(&self) -> Option<String> {
        self.warning.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn masks(&self) -> Vec<Region> {
        self.masks.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

pub struct Capture<'a> {
    manifest: &'a Manifest,
    shutter: &'a Shutter<'a>,
    frames: SyncSender<TimedPicture>,
    events: SyncSender<Event>,
    scaler: Scaler,
    last_kept: Option<Arc<Picture>>,
    last_ms: i64,
    geometry: Option<EventKind>,
    closed: bool,
}

impl<'a> Capture<'a> {
    pub fn new(
        manifest: &'a Manifest,
        shutter: &'a Shutter<'a>,
        frames: SyncSender<TimedPicture>,
        events: SyncSender<Event>,
    ) -> Self {
        let (scaler, last_kept, geometry, closed) = Default::default();
        Self { manifest, shutter, frames, events, scaler, last_kept, last_ms: -1, geometry, closed }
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
            let pause_ns = now_ns + MAX_WAIT_NS;
            source.wait(due_ns.min(pause_ns))?;
            if due_ns <= pause_ns || clock::now_ns() < pause_ns {
                self.take_frame(source)?;
            }
        }
        Ok(())
    }

    pub fn take_frame(&mut self, source: &mut dyn FrameSource) -> Result<()> {
        let is_open = || self.shutter.open.load(Ordering::Relaxed);
        let was_open = is_open();
        match source.grab()? {
            Grab::Frame(frame) if was_open && is_open() => self.store(&frame)?,
            Grab::Frame(_) | Grab::Unavailable => {}
            Grab::Closed => self.closed = true,
        }
        if let Some(warning) = source.take_warning() {
            *self.shutter.warning.lock().unwrap_or_else(PoisonError::into_inner) = Some(warning);
        }
        Ok(())
    }

    fn store(&mut self, frame: &Frame) -> Result<()> {
        self.last_ms = self.manifest.video_ms(frame.captured_ns).max(self.last_ms + 1);
        let t_ns = self.manifest.time_of_video_ms(self.last_ms);
        let event = |what| Event { t_ns, ..Event::at(frame.captured_ns, what) };

        let geometry =
            EventKind::Geometry { x: frame.origin[0], y: frame.origin[1], size: frame.size };
        if self.geometry.replace(geometry.clone()).as_ref() != Some(&geometry) {
            self.events.send(event(geometry))?;
        }
        let size = self.manifest.size.unwrap_or_else(|| default_size(frame.size));
        let mut picture = self.scaler.captured(frame.bgra, frame.size, size);
        let covered =
            frame.covered.iter().filter_map(|&rect| Region::from_pixels(rect, frame.size));
        covered.for_each(|region| picture.black_out(region));
        let masks = self.shutter.masks();
        masks.iter().for_each(|&region| picture.black_out(region));
        let is_black = picture.is_black() && !masks.contains(&Region::ALL);
        self.shutter.sees_black.store(is_black, Ordering::Relaxed);
        let picture = Arc::new(picture);
        if let Some(monitor) = self.shutter.monitor {
            let mut view = monitor.lock();
            (view.picture, view.covered) =
                (Some((picture.clone(), frame.size)), frame.covered.clone());
        }
        let fate = self.offer(picture)?;
        Ok(self.events.send(event(EventKind::Frame(fate)))?)
    }

    fn offer(&mut self, picture: Arc<Picture>) -> Result<FrameStatus> {
        if self.last_kept.as_ref() == Some(&picture) {
            return Ok(FrameStatus::Unchanged);
        }
        match self
            .frames
            .try_send(TimedPicture { picture: picture.clone(), video_ms: self.last_ms })
        {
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
        let shutter = Shutter::new(false, None);
        let mut capture = Capture::new(&manifest, &shutter, frame_sender, event_sender);
        let mut store = |shade| {
            let (bgra, size) = (&[shade; 16 * 16 * 4], Size::new(16, 16));
            let (captured_ns, covered) = (manifest.start_ns + 1, Vec::new());
            let frame = Frame { captured_ns, origin: [0, 0], size, bgra, covered };
            capture.store(&frame).unwrap();
        };
        [10, 10, 50, 90, 90].into_iter().for_each(&mut store);
        let queued_ms: Vec<i64> = frames.try_iter().map(|frame| frame.video_ms).collect();
        store(90);

        let fate = |event: Event| match event.kind {
            EventKind::Frame(fate) => Some(fate),
            _ => None,
        };
        let fates: Vec<_> = events.try_iter().filter_map(fate).collect();
        use FrameStatus::{Dropped, Kept, Unchanged};
        assert_eq!(fates, [Kept, Unchanged, Kept, Dropped, Dropped, Kept]);
        assert_eq!(queued_ms, [1, 3], "times are rounded up, and never repeat");
    }
}
