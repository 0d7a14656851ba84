//! Finds the inputs on disks and in buckets, and deals them out to shards.

#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::{fmt, path::PathBuf, str::FromStr, sync::Arc};

use anyhow::{Context as _, Result};
use playtrace_schemas::{corpus::Manifest, folder::is_remote};
use playtrace_util::progress::Failure;

use super::context::Context;
use crate::{
    diagnostics::failure_in,
    ids::short_hash,
    sources::{self, Bundle},
    timeline::Input,
};

/// One share of a curation, which users write as `--part NUMBER/COUNT`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    /// Shards are numbered from 1.
    pub(crate) number: u32,
    pub(crate) count: u32,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(number, count): (&str, &str)| {
            Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
        };
        let shard = text.split_once('/').and_then(parse);
        let shard = shard.filter(|shard| (1..=shard.count).contains(&shard.number));
        shard.ok_or("give I/N, with I from 1 to N, as in 3/16")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.number, self.count)
    }
}

pub struct WorkList {
    /// Each item appears once, and the order is fixed.
    pub items: Vec<WorkItem>,
    /// The paths that could not be searched or hold no recording.
    pub unusable: Vec<Failure>,
}

impl WorkList {
    pub fn discover(context: &Context, manifest: &Manifest) -> Self {
        let cameras = context.config.camera_choice(manifest);
        let (urls, paths): (Vec<_>, Vec<_>) =
            context.inputs.iter().cloned().partition(|path| is_remote(path));
        let (inputs, mut unusable) = sources::search(&paths, &cameras, context.progress);
        let mut bundles = Vec::new();
        for url in urls {
            match sources::remote::search(&url, &cameras, context.progress) {
                Ok(found) => bundles.extend(found),
                Err(cause) => unusable.push(Failure::new(url, &cause)),
            }
        }
        bundles.sort_by(|a, b| a.url.cmp(&b.url));
        bundles.dedup_by(|a, b| a.url == b.url);
        let remote = bundles.into_iter().map(|bundle| WorkItem::Remote(bundle.into()));
        Self { items: inputs.into_iter().map(WorkItem::Local).chain(remote).collect(), unusable }
    }
}

/// The unit that goes to a shard: one input on a disk, or a bundle of objects in a bucket, which
/// may turn out to hold several inputs.
pub enum WorkItem {
    Local(Arc<dyn Input>),
    Remote(Box<Bundle>),
}

impl WorkItem {
    pub fn as_local(&self) -> Option<&Arc<dyn Input>> {
        if let Self::Local(input) = self { Some(input) } else { None }
    }

    pub fn has_log(&self) -> bool {
        match self {
            Self::Local(input) => input.has_log(),
            Self::Remote(bundle) => bundle.has_log,
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Local(input) => input.path().display().to_string(),
            Self::Remote(bundle) => bundle.url.clone(),
        }
    }

    pub fn failure(&self, cause: anyhow::Error) -> Failure {
        failure_in(self.name(), self.as_local().and_then(|input| input.section()), cause)
    }

    pub fn hash(&self) -> u64 {
        let within = self.as_local().map(|input| input.cache_key()).unwrap_or_default();
        u64::from_str_radix(&short_hash(&(self.name() + &within))[..16], 16).expect("it is in hex")
    }

    /// The shard depends on the name alone, so inputs that arrive between two shards move no others.
    pub fn shard(&self, count: u32) -> Shard {
        Shard { number: (self.hash() % u64::from(count)) as u32 + 1, count }
    }

    /// Returns a hash that changes when any of the item's files is touched, without reading them.
    pub fn stamp(&self) -> Result<String> {
        match self {
            Self::Local(input) => Ok(stamp_and_size(&**input, &input.files()?)?.0),
            Self::Remote(bundle) => Ok(bundle.stamp()),
        }
    }
}

/// Returns a hash of the paths, sizes and times of an input's `files`, and their total size.
pub fn stamp_and_size(input: &dyn Input, files: &[PathBuf]) -> Result<(String, u64)> {
    let mut stamp = format!("{:?} {}", input.path(), input.cache_key());
    let mut bytes = 0;
    for file in files {
        let metadata = std::fs::metadata(file)
            .with_context(|| format!("{} cannot be read; fetch it again", file.display()))?;
        let modified = metadata.modified()?;
        // Unlike the time of modification, this time cannot be set back by a copying tool.
        #[cfg(unix)]
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        #[cfg(not(unix))]
        let changed = metadata.created().ok();
        stamp += &format!("\n{file:?} {} {modified:?} {changed:?}", metadata.len());
        bytes += metadata.len();
    }
    Ok((short_hash(&stamp), bytes))
}
