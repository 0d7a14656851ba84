//! Frames as a pilot sees them, by the steps that made its training pictures.

use anyhow::Result;
use playtrace_media::{Scaler, Stretcher, draw_cursor};
use playtrace_recorder::View;
use playtrace_schemas::{Size, protocol::policy::PolicySpec};

pub struct Eye {
    stored: Size,
    picture: Size,
    scaler: Scaler,
    stretcher: Stretcher,
}

impl Eye {
    pub fn new(spec: &PolicySpec) -> Self {
        let (scaler, stretcher) = Default::default();
        Self { stored: spec.stored.encodable(), picture: spec.picture, scaler, stretcher }
    }

    pub fn on_simulator(&mut self, bgra: &[u8], size: Size) -> Vec<u8> {
        let stored = self.scaler.captured(bgra, size, self.stored);
        self.scaler.rgb(&stored, self.picture)
    }

    /// `None` if there is no picture yet.
    pub fn on_window(&mut self, view: &View) -> Result<Option<Vec<u8>>> {
        let Some((captured, window)) = &view.picture else { return Ok(None) };
        let mut stored = self.stretcher.curated(captured, self.stored)?;
        if let Some((cursor, [x, y])) = view.cursor.as_ref().zip(view.pointer) {
            let at = [x / f64::from(window.width), y / f64::from(window.height)];
            draw_cursor(&mut stored, cursor, at, *window);
        }
        Ok(Some(self.scaler.rgb(&stored, self.picture)))
    }
}
