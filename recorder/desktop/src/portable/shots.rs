//! Frames as one screenshot after another.

use anyhow::{Context, Result};
use playtrace_schemas::{Rect, Size};

use super::{desktop::Place, into_bgra};
use crate::{Frame, FrameSource, Grab, clock};

pub struct Shots {
    place: Place,
    bgra: Vec<u8>,
}

impl Shots {
    pub fn of(place: Place) -> Self {
        Self { place, bgra: Vec::new() }
    }

    /// macOS gives a window's own pixels, whatever is above it.
    #[cfg(target_os = "macos")]
    fn covers(&self, _bounds: Rect) -> Result<Vec<Rect>> {
        Ok(Vec::new())
    }

    /// xcap does not list notifications and menus, so X11 is asked directly.
    #[cfg(target_os = "linux")]
    fn covers(&self, bounds: Rect) -> Result<Vec<Rect>> {
        let Some(window) = &self.place.area else { return Ok(Vec::new()) };
        let above = crate::x11::rects_above(window.id()?)?;
        Ok(above.into_iter().filter_map(|rect| rect.within(bounds)).collect())
    }
}

impl FrameSource for Shots {
    fn method(&self) -> &'static str {
        "xcap"
    }

    fn grab(&mut self) -> Result<Grab<'_>> {
        let Some(bounds) = self.place.bounds() else {
            return Ok(if self.place.may_return() { Grab::Unavailable } else { Grab::Closed });
        };
        if !self.place.is_focused() {
            return Ok(Grab::Unavailable);
        }
        let mut covered = self.covers(bounds)?;
        let image = match &self.place.area {
            // It fails while the window is minimised, or partly off the screen.
            Some(window) => window.capture_image().ok(),
            None => {
                Some(self.place.screen.capture_image().context("the screen cannot be captured")?)
            }
        };
        let captured_ns = clock::now_ns();
        let Some(image) = image.filter(|_| self.place.is_focused()) else {
            return Ok(Grab::Unavailable);
        };
        covered.extend(self.covers(bounds)?);
        let size = Size::new(image.width(), image.height());
        self.bgra = into_bgra(image.into_raw());
        Ok(Grab::Frame(Frame {
            captured_ns,
            origin: bounds.origin(),
            size,
            bgra: &self.bgra,
            covered,
        }))
    }
}
