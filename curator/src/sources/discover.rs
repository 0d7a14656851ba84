//! Finds the recordings that the command line names on a disk, and detects their formats.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow, bail, ensure};
use playtrace_schemas::{document::Document, folder::FolderKind, recording};
use playtrace_util::progress::{Failure, Progress};
use walkdir::WalkDir;

use super::{
    lerobot::{self, CameraChoice},
    native::Native,
    owamcap::OwaMcap,
    owl::{self, Owl},
    support::paths::{has_extension, is_hidden},
    vpt::{self, Vpt},
};
use crate::{diagnostics::Diagnostics, timeline::Input};

pub(super) const WHAT_TO_GIVE: &str = "give a playtrace recording, a VPT .jsonl log, an OWAMcap .mcap, an OWL \
                            Control or LeRobot folder, or a folder that holds some";

/// A folder that has one of these files is one recording or data set.
pub(super) const FOLDER_MARKERS: [&str; 3] = [recording::Manifest::FILE, owl::LOG, lerobot::INFO];

type Inputs = Vec<Arc<dyn Input>>;

/// Returns the inputs, each once and in a fixed order, and the paths that could not be used.
pub fn search(
    paths: &[PathBuf],
    cameras: &CameraChoice,
    progress: &dyn Progress,
) -> (Inputs, Vec<Failure>) {
    let mut search = Search::new(cameras);
    let mut inputs = Inputs::new();
    for path in paths {
        match search.search_path(path) {
            Ok(found) => inputs.extend(found),
            Err(cause) => search.fail(path, cause),
        }
    }
    let key = |input: &dyn Input| (input.path().to_owned(), input.cache_key());
    inputs.sort_by_cached_key(|input| key(&**input));
    inputs.dedup_by_key(|input| key(&**input));
    let report = |(path, remarks): (PathBuf, Diagnostics)| remarks.report(&path, progress);
    (inputs, search.remarks.into_iter().flat_map(report).collect())
}

pub(super) struct Search<'a> {
    cameras: &'a CameraChoice,
    /// What must be said of each path, which the caller reports under the name that the user knows.
    pub remarks: Vec<(PathBuf, Diagnostics)>,
}

impl<'a> Search<'a> {
    pub fn new(cameras: &'a CameraChoice) -> Self {
        Self { cameras, remarks: Vec::new() }
    }

    fn fail(&mut self, path: &Path, cause: anyhow::Error) {
        self.remarks
            .push((path.into(), Diagnostics { failures: vec![cause], ..Diagnostics::default() }));
    }

    fn search_path(&mut self, path: &Path) -> Result<Inputs> {
        let earlier = self.remarks.len();
        let found = match FolderKind::detect(path)? {
            FolderKind::File => self.detect_file(&resolved(path)?)?,
            FolderKind::Recording | FolderKind::OtherFiles => self.walk(&resolved(path)?),
            other => bail!("it {}; {WHAT_TO_GIVE}", other.predicate()),
        };
        let has_failed = self.remarks[earlier..].iter().any(|(_, remarks)| remarks.has_failures());
        ensure!(!found.is_empty() || has_failed, "no recording was found in it; {WHAT_TO_GIVE}");
        Ok(found)
    }

    /// Returns the recording that a file is, or is a part of.
    fn detect_file(&mut self, file: &Path) -> Result<Inputs> {
        let folder = file.parent().unwrap_or(file);
        let log = file.with_extension("mcap");
        let may_be_owl = file.ends_with(owl::LOG) || has_extension(file, "mp4");
        let owner = match file.ends_with(lerobot::INFO) {
            true => folder.parent(),
            false => (may_be_owl || file.ends_with(recording::Manifest::FILE)).then_some(folder),
        };
        if let Some(found) = owner.map(|folder| self.detect_folder(folder)).transpose()?.flatten() {
            Ok(found)
        } else if has_extension(file, "mcap") {
            Ok(vec![Arc::new(OwaMcap(file.into()))])
        } else if log.is_file() {
            Ok(vec![Arc::new(OwaMcap(log))])
        } else if let Some(log) = vpt::log_for(file)? {
            Ok(vec![Arc::new(Vpt(log))])
        } else {
            bail!("it is in no format that playtrace reads; {WHAT_TO_GIVE}")
        }
    }

    /// Returns `None` unless the folder itself is a recording or a data set.
    fn detect_folder(&mut self, folder: &Path) -> Result<Option<Inputs>> {
        Ok(if folder.join(recording::Manifest::FILE).is_file() {
            Some(vec![Arc::new(Native(folder.into()))])
        } else if recording::event_file(folder, 0).is_file() {
            bail!("it has events but no recording.json; copy it again, whole")
        } else if folder.join(owl::LOG).is_file() {
            Some(vec![Arc::new(Owl(folder.into()))])
        } else if folder.join(lerobot::INFO).is_file() {
            let mut remarks = Diagnostics::default();
            let episodes = lerobot::episodes(folder, self.cameras, &mut remarks)?;
            self.remarks.push((folder.into(), remarks));
            Some(episodes)
        } else {
            None
        })
    }

    pub fn walk(&mut self, folder: &Path) -> Inputs {
        let mut found = Vec::new();
        let mut walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error) => {
                    self.fail(error.path().unwrap_or(folder), anyhow!("{error}"));
                    continue;
                }
            };
            let path = entry.path();
            let is_log = has_extension(path, "mcap") && !is_hidden(path);
            let inputs = if entry.file_type().is_dir() {
                self.detect_folder(path).transpose().inspect(|_| walk.skip_current_dir())
            } else {
                let is_part = entry.file_type().is_file() && (is_log || vpt::is_likely_part(path));
                is_part.then(|| self.detect_file(path))
            };
            match inputs.transpose() {
                Ok(inputs) => found.extend(inputs.into_iter().flatten()),
                Err(cause) => self.fail(path, cause),
            }
        }
        found
    }
}

/// Makes a path absolute. A linked file keeps its own name, beside which its companions lie.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    Ok(match (path.is_file(), path.parent(), path.file_name()) {
        (true, Some(folder), Some(name)) => fs_err::canonicalize(folder)?.join(name),
        _ => fs_err::canonicalize(path)?,
    })
}
