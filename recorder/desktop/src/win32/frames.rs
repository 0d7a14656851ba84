//! Frames from Graphics Capture or, where that gives none, from xcap's copy of the screen.

use anyhow::Result;
use playtrace_schemas::{Rect, Size};

use super::{
    graphics_capture::GraphicsCapture,
    top_level::{self, Place},
};
use crate::{
    Frame, FrameSource, Grab, canvas::Canvas, capture_retry::Retries, clock, portable::into_bgra,
};

pub struct Frames {
    place: Place,
    capture: Option<GraphicsCapture>,
    retries: Retries,
    asked_ns: i64,
    pixels: Vec<u8>,
    canvas: Canvas,
}

/// What of the area is now in `Frames::pixels`.
struct Fetched {
    captured_ns: i64,
    part: Rect,
    covered: Vec<Rect>,
}

impl Frames {
    pub fn open(place: Place, graphics_capture: bool) -> Self {
        let (capture, retries, asked_ns, pixels, canvas) = Default::default();
        let mut frames = Self { place, capture, retries, asked_ns, pixels, canvas };
        if graphics_capture {
            frames.start_capture();
        }
        frames
    }

    fn start_capture(&mut self) {
        self.capture = None;
        match GraphicsCapture::start(&self.place) {
            Ok(capture) => self.capture = Some(capture),
            Err(cause) => self.retries.fail(clock::now_ns(), format!("{cause:#}")),
        }
    }

    fn fetch(&mut self, bounds: Rect, previous_ask_ns: i64) -> Option<Fetched> {
        if self.retries.is_start_due(self.asked_ns) {
            self.start_capture();
        }
        let Some(capture) = &mut self.capture else { return self.copy_screen(bounds) };
        let captured = self.place.target.area.map_or(Some(bounds), top_level::frame_bounds)?;
        let now_ns = clock::now_ns();
        match capture.read(captured.origin(), bounds, &mut self.pixels) {
            Ok(Some((presented_ns, part))) => {
                self.retries.see_frame(now_ns, presented_ns, captured.size());
                // A frame comes only when the picture changes; an older one is how it looks now.
                let is_new = (previous_ask_ns..now_ns).contains(&presented_ns);
                let captured_ns = if is_new { presented_ns } else { now_ns };
                return Some(Fetched { captured_ns, part, covered: Vec::new() });
            }
            Ok(None) if self.retries.gives_up_waiting(now_ns) => self.capture = None,
            Ok(None) => {}
            // The device is lost at a suspend, or when a driver resets.
            Err(cause) => {
                self.retries.fail(now_ns, format!("{cause:#}"));
                self.capture = None;
            }
        }
        if self.retries.has_failed() { self.copy_screen(bounds) } else { None }
    }

    /// The screen, since a window's own GDI surface misses what the graphics card draws.
    fn copy_screen(&mut self, bounds: Rect) -> Option<Fetched> {
        let middle = [(bounds.left + bounds.right) / 2, (bounds.top + bounds.bottom) / 2];
        let monitor = xcap::Monitor::from_point(middle[0], middle[1]).ok()?;
        let size = Size::new(monitor.width().ok()?, monitor.height().ok()?);
        let screen = Rect::at([monitor.x().ok()?, monitor.y().ok()?], size);
        let (region, part) = (bounds.within(screen)?, screen.within(bounds)?);
        let above = || self.place.target.area.map(top_level::rects_above).unwrap_or_default();
        let mut covers = above();
        let Size { width, height } = region.size();
        // It fails while the desktop is locked.
        let image =
            monitor.capture_region(region.left as u32, region.top as u32, width, height).ok()?;
        let captured_ns = clock::now_ns();
        covers.extend(above());
        self.pixels = into_bgra(image.into_raw());
        let covered = covers.into_iter().filter_map(|rect| rect.within(bounds)).collect();
        // If the window has moved, the copy shows what was behind it.
        (self.place.bounds() == Some(bounds)).then_some(Fetched { captured_ns, part, covered })
    }
}

impl FrameSource for Frames {
    fn method(&self) -> &'static str {
        if self.capture.is_some() { "graphics-capture" } else { "xcap" }
    }

    fn take_warning(&mut self) -> Option<String> {
        self.retries.take_warning()
    }

    fn grab(&mut self) -> Result<Grab<'_>> {
        let previous_ask_ns = std::mem::replace(&mut self.asked_ns, clock::now_ns());
        let Some(bounds) = self.place.bounds() else { return Ok(Grab::Closed) };
        if !self.place.is_focused() {
            self.retries.stop_waiting();
        }
        let fetched =
            self.place.is_focused().then(|| self.fetch(bounds, previous_ask_ns)).flatten();
        let Some(Fetched { captured_ns, part, covered }) =
            fetched.filter(|_| self.place.is_focused())
        else {
            return Ok(Grab::Unavailable);
        };
        let (origin, size) = (bounds.origin(), bounds.size());
        let bgra = self.canvas.complete(&self.pixels, part, size);
        Ok(Grab::Frame(Frame { captured_ns, origin, size, bgra, covered }))
    }
}
