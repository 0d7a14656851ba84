//! The `[upload]` table of a team's settings.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::text::read_toml;
use serde::Deserialize;

use crate::{Access, Bucket};

const SLOWEST: f64 = 0.001;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    pub to: Option<PathBuf>,
    /// Megabytes a second.
    pub limit: Option<f64>,
    endpoint: Option<String>,
    region: Option<String>,
    access_key_id: Option<String>,
    secret_access_key: Option<String>,
}

impl Destination {
    pub fn read(settings: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Settings {
            #[serde(default)]
            upload: Destination,
        }
        read_toml(settings).map(|settings: Settings| settings.upload)
    }

    pub(super) fn open(&self) -> Result<Bucket> {
        let to = self.to.as_ref().context(
            "there is nowhere to upload to; give --to s3://BUCKET/FOLDER, or `to` under [upload] \
             in the team's settings",
        )?;
        ensure!(
            self.limit.is_none_or(|limit| limit >= SLOWEST),
            "the limit is megabytes a second; give {SLOWEST} or more"
        );
        let key = match (self.access_key_id.clone(), self.secret_access_key.clone()) {
            (Some(id), Some(secret)) => Some([id, secret]),
            (None, None) => None,
            _ => bail!("[upload] has half of a key; give access_key_id and secret_access_key"),
        };
        let (endpoint, region) = (self.endpoint.clone(), self.region.clone());
        let bytes_a_second = self.limit.map(|limit| limit * 1e6);
        Bucket::open(to, &Access { endpoint, region, key, bytes_a_second })
    }
}
