//! Turns a game's frames into a policy's pictures, by the steps that made its training pictures.

use anyhow::Result;
use playtrace_media::{Picture, Scaler, Stretcher, draw_cursor};
use playtrace_recorder::Snapshot;
use playtrace_schemas::{Size, protocol::policy::PolicySpec};

pub struct Preprocessor {
    stored: Size,
    picture: Size,
    scaler: Scaler,
    stretcher: Stretcher,
}

impl Preprocessor {
    pub fn new(spec: &PolicySpec) -> Self {
        let (scaler, stretcher) = Default::default();
        Self { stored: spec.stored.encodable(), picture: spec.picture, scaler, stretcher }
    }

    /// Scales a simulator's frame to the size of the training corpus.
    pub fn stored_picture(&mut self, bgra: &[u8], size: Size) -> Picture {
        self.scaler.convert_bgra(bgra, size, self.stored)
    }

    pub fn policy_picture(&mut self, stored: &Picture) -> Vec<u8> {
        self.scaler.rgb(stored, self.picture)
    }

    /// Scales the newest frame and draws the cursor on it. Returns `None` before the first frame.
    pub fn window_picture(&mut self, snapshot: &Snapshot) -> Result<Option<Vec<u8>>> {
        let Some((captured, window)) = &snapshot.picture else { return Ok(None) };
        let mut stored = self.stretcher.as_curated(captured, self.stored)?;
        if let Some((cursor, [x, y])) = snapshot.cursor.as_ref().zip(snapshot.pointer) {
            let at = [x / f64::from(window.width), y / f64::from(window.height)];
            draw_cursor(&mut stored, cursor, at, *window);
        }
        Ok(Some(self.policy_picture(&stored)))
    }
}
