//! Empty files in the tester's own folder, each of which says one thing by being there.

use std::path::{Path, PathBuf};

use anyhow::Result;

pub struct Marker(PathBuf);

impl Marker {
    /// The tester has paused. A pause outlasts the app, and a restart of the machine.
    pub fn paused(folder: &Path) -> Self {
        Self(folder.join("paused"))
    }

    /// The app was started a second time, perhaps by a tester whose desktop shows no icon.
    pub fn wants_settings(folder: &Path) -> Self {
        Self(folder.join("wants-settings"))
    }

    pub fn is_set(&self) -> bool {
        self.0.exists()
    }

    pub fn set(&self, is_set: bool) -> Result<()> {
        match (is_set, self.is_set()) {
            (true, false) => fs_err::write(&self.0, "")?,
            (false, true) => fs_err::remove_file(&self.0)?,
            _ => {}
        }
        Ok(())
    }
}
