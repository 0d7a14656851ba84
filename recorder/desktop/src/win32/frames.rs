//! Takes frames from Graphics Capture or, where that gives none, from xcap's copy of the screen.

use anyhow::Result;
use playtrace_schemas::{Rect, Size};

use super::{
    graphics_capture::GraphicsCapture,
    top_level::{self, Win32Target},
};
use crate::{
    capture::{
        pixels::{Canvas, into_bgra},
        retry::Retries,
    },
    interface::{Backend, CaptureFallback, Frame, FrameSource, Grab},
    system::clock,
};

pub struct Frames {
    target: Win32Target,
    capture: Option<GraphicsCapture>,
    retries: Retries,
    grabbed_ns: i64,
    pixels: Vec<u8>,
    canvas: Canvas,
}

/// Describes the part of the target that is now in `Frames::pixels`.
struct Fetched {
    captured_ns: i64,
    part: Rect,
    covered: Vec<Rect>,
}

impl Frames {
    pub fn open(target: Win32Target, backend: Backend) -> Self {
        let mut frames = Self {
            target,
            capture: None,
            retries: Retries::default(),
            grabbed_ns: 0,
            pixels: Vec::new(),
            canvas: Canvas::default(),
        };
        if backend == Backend::Windows {
            frames.start_capture();
        }
        frames
    }

    fn start_capture(&mut self) {
        self.capture = None;
        match GraphicsCapture::start(&self.target) {
            Ok(capture) => self.capture = Some(capture),
            Err(cause) => self.retries.fail(clock::now_ns(), format!("{cause:#}")),
        }
    }

    fn fetch(&mut self, bounds: Rect, previous_grab_ns: i64) -> Option<Fetched> {
        if self.retries.is_start_due(self.grabbed_ns) {
            self.start_capture();
        }
        let Some(capture) = &mut self.capture else { return self.copy_screen(bounds) };
        let captured = self.target.ids.area.map_or(Some(bounds), top_level::frame_bounds)?;
        let now_ns = clock::now_ns();
        match capture.read(captured.origin(), bounds, &mut self.pixels) {
            Ok(Some((presented_ns, part))) => {
                self.retries.on_frame(now_ns, presented_ns, captured.size());
                // A frame comes only when the picture changes; an older one is how it looks now.
                let is_new = (previous_grab_ns..now_ns).contains(&presented_ns);
                let captured_ns = if is_new { presented_ns } else { now_ns };
                return Some(Fetched { captured_ns, part, covered: Vec::new() });
            }
            Ok(None) if self.retries.check_timeout(now_ns) => self.capture = None,
            Ok(None) => {}
            // The device is lost at a suspend, or when a driver resets.
            Err(cause) => {
                self.retries.fail(now_ns, format!("{cause:#}"));
                self.capture = None;
            }
        }
        if self.retries.has_failed() { self.copy_screen(bounds) } else { None }
    }

    /// Copies the screen, as a window's own GDI surface misses what the graphics card draws.
    fn copy_screen(&mut self, bounds: Rect) -> Option<Fetched> {
        let middle = [(bounds.left + bounds.right) / 2, (bounds.top + bounds.bottom) / 2];
        let monitor = xcap::Monitor::from_point(middle[0], middle[1]).ok()?;
        let size = Size::new(monitor.width().ok()?, monitor.height().ok()?);
        let screen = Rect::at([monitor.x().ok()?, monitor.y().ok()?], size);
        let region = bounds.within(screen)?;
        let part = screen.within(bounds)?;
        let above = || self.target.ids.area.map(top_level::rects_above).unwrap_or_default();
        let mut occluders = above();
        let Size { width, height } = region.size();
        // This fails while the desktop is locked.
        let image =
            monitor.capture_region(region.left as u32, region.top as u32, width, height).ok()?;
        let captured_ns = clock::now_ns();
        occluders.extend(above());
        self.pixels = into_bgra(image.into_raw());
        let covered = occluders.into_iter().filter_map(|rect| rect.within(bounds)).collect();
        // If the window has moved, the copy shows what was behind it.
        (self.target.bounds() == Some(bounds)).then_some(Fetched { captured_ns, part, covered })
    }
}

impl FrameSource for Frames {
    fn method(&self) -> &'static str {
        if self.capture.is_some() { "graphics-capture" } else { "xcap" }
    }

    fn take_fallback(&mut self) -> Option<CaptureFallback> {
        self.retries.fallback.take()
    }

    fn grab(&mut self) -> Result<Grab<'_>> {
        let previous_grab_ns = std::mem::replace(&mut self.grabbed_ns, clock::now_ns());
        let Some(bounds) = self.target.bounds() else { return Ok(Grab::Closed) };
        if !self.target.is_focused() {
            self.retries.stop_waiting();
            return Ok(Grab::Unavailable);
        }
        let fetched = self.fetch(bounds, previous_grab_ns).filter(|_| self.target.is_focused());
        let Some(Fetched { captured_ns, part, covered }) = fetched else {
            return Ok(Grab::Unavailable);
        };
        let origin = bounds.origin();
        let size = bounds.size();
        let bgra = self.canvas.pad(&self.pixels, part, size);
        Ok(Grab::Frame(Frame { captured_ns, origin, size, bgra, covered }))
    }
}
