//! The `[upload]` table of a team's settings.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::settings::read_toml;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UploadSettings {
    pub to: Option<PathBuf>,
    /// The most megabytes to send in a second.
    pub limit: Option<f64>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<String>,
    /// Whether the tray app uploads by itself, for a tester who agrees to that.
    pub automatic: bool,
    /// How long after play the tester has to review it, before an automatic upload.
    delay_minutes: u32,
    /// The tray app deletes uploaded recordings while all of them together take more than this.
    pub max_disk_gb: Option<f64>,
}

impl Default for UploadSettings {
    fn default() -> Self {
        Self {
            to: None,
            limit: None,
            endpoint: None,
            region: None,
            access_key_id: None,
            secret_access_key: None,
            automatic: false,
            delay_minutes: 60,
            max_disk_gb: None,
        }
    }
}

impl UploadSettings {
    /// Reads the table from a team's settings file, and ignores the rest of that file.
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Settings {
            #[serde(default)]
            upload: UploadSettings,
        }
        let Settings { upload } = read_toml(path)?;
        let path = path.display();
        ensure!(
            upload.to.is_some() || !upload.automatic && upload.max_disk_gb.is_none(),
            "{path} has `automatic` or `max_disk_gb` and nowhere to upload to; add `to` to [upload]"
        );
        ensure!(
            upload.max_disk_gb.is_none_or(|gigabytes| gigabytes >= 0.0),
            "{path} has a `max_disk_gb` that is no size; give 0 or more"
        );
        Ok(upload)
    }

    pub fn delay(&self) -> Duration {
        Duration::from_secs(60 * u64::from(self.delay_minutes))
    }
}
