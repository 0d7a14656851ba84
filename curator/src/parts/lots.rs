//! The inputs as they are dealt out to parts, and what is known of each without reading it.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use anyhow::Result;
use playtrace_schemas::{corpus::Entry, folder::is_remote};
use playtrace_util::progress::Progress;

use super::Part;
use crate::{
    Failure,
    sources::{self, Bundle, CameraChoice},
    survey::{self, Surveyed, short_hash},
    timeline::Input,
};

#[derive(Clone)]
pub enum Lot {
    Here(Arc<dyn Input>),
    Remote(Arc<Bundle>),
}

pub struct Lots {
    /// Each once, and in a fixed order.
    pub all: Vec<Lot>,
    pub unusable: Vec<Failure>,
}

impl Lots {
    pub fn search(paths: &[PathBuf], cameras: &CameraChoice, progress: &dyn Progress) -> Self {
        let (urls, here): (Vec<_>, Vec<_>) =
            paths.iter().cloned().partition(|path| is_remote(path));
        let ((inputs, mut unusable), mut bundles) =
            (sources::search(&here, cameras, progress), Vec::new());
        for url in urls {
            match sources::remote::search(&url, progress) {
                Ok(found) => bundles.extend(found),
                Err(cause) => unusable.push(Failure::new(url, &cause)),
            }
        }
        bundles.sort_by(|a, b| a.url.cmp(&b.url));
        bundles.dedup_by(|a, b| a.url == b.url);
        let remote =
            bundles.into_iter().map(|bundle| Lot::Remote(Arc::new(bundle.with_cameras(cameras))));
        Self { all: inputs.into_iter().map(Lot::Here).chain(remote).collect(), unusable }
    }
}

impl Lot {
    pub fn name(&self) -> String {
        match self {
            Self::Here(input) => input.path().display().to_string(),
            Self::Remote(bundle) => bundle.url.clone(),
        }
    }

    pub fn failure(&self, cause: anyhow::Error) -> Failure {
        let section = if let Self::Here(input) = self { input.section() } else { None };
        survey::failure_in(self.name(), section, cause)
    }

    pub fn hash(&self) -> u64 {
        let within = if let Self::Here(input) = self { input.part() } else { String::new() };
        u64::from_str_radix(&short_hash(&(self.name() + &within))[..16], 16).expect("it is in hex")
    }

    /// By its name alone, so that inputs which arrive between two parts move no others.
    pub fn part(&self, of: u32) -> Part {
        Part { number: (self.hash() % u64::from(of)) as u32 + 1, of }
    }

    pub fn stamp(&self) -> Result<String> {
        match self {
            Self::Here(input) => survey::stamp(&**input),
            Self::Remote(bundle) => Ok(bundle.stamp()),
        }
    }
}

/// The stamp of each of the `count` inputs that a lot with this `stamp` has or fails to have.
pub fn shared_stamp(stamp: &str, count: usize) -> String {
    if count == 1 { stamp.into() } else { format!("{stamp}/{count}") }
}

/// A corpus's entries, by the stamps of the lots that they came from.
pub struct Stored<'a>(HashMap<&'a str, Vec<&'a Entry>>);

impl<'a> Stored<'a> {
    pub fn of(entries: &'a [Entry]) -> Self {
        let mut by_stamp = HashMap::<_, Vec<_>>::new();
        // Of an entry with no player, an older version stored too little.
        for entry in entries.iter().filter(|entry| entry.origin.player.is_some()) {
            let stamp = entry.origin.stamp.split('/').next().unwrap_or_default();
            by_stamp.entry(stamp).or_default().push(entry);
        }
        Self(by_stamp)
    }

    /// `None` unless the corpus has all of that lot.
    pub fn inputs(&self, stamp: &str) -> Option<Vec<Surveyed>> {
        let entries = self.0.get(stamp)?;
        let is_whole = entries[0].origin.stamp == shared_stamp(stamp, entries.len());
        is_whole.then(|| entries.iter().map(|entry| Surveyed::as_stored(entry)).collect())
    }
}
