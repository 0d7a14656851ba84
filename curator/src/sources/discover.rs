//! Finds the recordings that the command line names on a disk, and detects their formats.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow, bail};
use playtrace_schemas::{document::Document, folder::FolderKind, recording};
use playtrace_util::progress::{Failure, Progress};
use walkdir::WalkDir;

use super::{
    lerobot::{self, CameraChoice},
    native::Native,
    owamcap::OwaMcap,
    owl::{self, Owl},
    support::paths::{has_extension, is_hidden},
    video::{self, Owners, PlainVideo},
    vpt::{self, Vpt},
};
use crate::{diagnostics::Diagnostics, timeline::Input};

pub(super) const WHAT_TO_GIVE: &str = "give a playtrace recording, a VPT .jsonl log, an OWAMcap .mcap, an OWL \
                            Control or LeRobot folder, an MP4, MOV, MKV, WebM, FLV, TS or AVI \
                            video, or a folder that holds some";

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
    owners: Owners,
    /// The first video that a walk passed over because it is part of something else.
    first_owned: Option<anyhow::Error>,
    /// What must be said of each path, which the caller reports under the name that the user knows.
    pub remarks: Vec<(PathBuf, Diagnostics)>,
}

impl<'a> Search<'a> {
    pub fn new(cameras: &'a CameraChoice) -> Self {
        Self { cameras, owners: Owners::default(), first_owned: None, remarks: Vec::new() }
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
        let first_owned = self.first_owned.take();
        if found.is_empty() && !has_failed {
            return Err(match first_owned {
                Some(cause) => cause.context("no recording was found in it"),
                None => anyhow!("no recording was found in it; {WHAT_TO_GIVE}"),
            });
        }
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
        } else if let Some(log) = vpt::log_for(file) {
            Ok(vec![Arc::new(Vpt(log))])
        } else if video::has_video_extension(file) {
            self.plain_video(file)
        } else {
            bail!("it is in no format that playtrace reads; {WHAT_TO_GIVE}")
        }
    }

    /// Fails if the video is part of something else. A recording's video may show what its log
    /// marks as private, and would be in the corpus twice.
    fn plain_video(&mut self, file: &Path) -> Result<Inputs> {
        match self.owners.describe(file) {
            None => Ok(vec![Arc::new(PlainVideo(file.into()))]),
            Some(owner) => bail!(
                "the video {} is {owner}; curate the recording itself, or copy the video elsewhere \
                 to curate it with no log",
                file.file_name().unwrap_or_default().display()
            ),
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
            // A hidden folder holds deleted files, caches, or what a command is still writing.
            let is_in_hidden = || path.ancestors().take(entry.depth()).any(is_hidden);
            let inputs = if entry.file_type().is_dir() {
                self.detect_folder(path).transpose().inspect(|_| walk.skip_current_dir())
            } else if !entry.file_type().is_file() || is_hidden(path) {
                None
            } else if has_extension(path, "mcap") || vpt::is_likely_log(path) {
                Some(self.detect_file(path))
            } else if video::is_video(path) && !is_in_hidden() {
                let has_log = vpt::log_for(path).is_some() || path.with_extension("mcap").is_file();
                let inputs = if has_log { Ok(Inputs::new()) } else { self.plain_video(path) };
                inputs.map_err(|cause| _ = self.first_owned.get_or_insert(cause)).ok().map(Ok)
            } else {
                None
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
