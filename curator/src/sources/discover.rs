//! Finding the recordings that the command line names, and telling their formats.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, anyhow, bail};
use playtrace_schemas::{document::Document, folder::FolderKind, recording};
use playtrace_util::progress::Progress;
use walkdir::WalkDir;

use super::{
    lerobot::{self, CameraChoice},
    native::Native,
    owamcap::OwaMcap,
    owl::{self, Owl},
    paths::{has_extension, is_hidden},
    vpt::{self, Vpt},
};
use crate::{Failure, timeline::Input};

pub(super) const WHAT_TO_GIVE: &str = "give a playtrace recording, a VPT .jsonl log, an OWAMcap .mcap, an OWL \
                            Control or LeRobot folder, or a folder that holds some";

type Inputs = Vec<Arc<dyn Input>>;

/// What a reader has to say of a whole data set, before any of its episodes is read.
#[derive(Default)]
pub struct Remarks {
    notes: Vec<String>,
    warnings: Vec<String>,
    failures: Vec<anyhow::Error>,
}

impl Remarks {
    pub fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    pub fn warn(&mut self, text: String) {
        self.warnings.push(text);
    }

    /// For a part of the data set that cannot be used, while the rest can.
    pub fn fail(&mut self, cause: anyhow::Error) {
        self.failures.push(cause);
    }

    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }
}

/// The inputs, each once and in a fixed order, and the paths that could not be used.
pub fn search(
    paths: &[PathBuf],
    cameras: &CameraChoice,
    progress: &dyn Progress,
) -> (Inputs, Vec<Failure>) {
    let mut search = Search::new(cameras, progress, &str::to_owned);
    let mut inputs = Inputs::new();
    for path in paths {
        match search.named(path) {
            Ok(found) => inputs.extend(found),
            Err(cause) => search.failures.push(Failure::new(path, &cause)),
        }
    }
    let key = |input: &dyn Input| (input.path().to_owned(), input.part());
    inputs.sort_by_cached_key(|input| key(&**input));
    inputs.dedup_by_key(|input| key(&**input));
    (inputs, search.failures)
}

pub(super) struct Search<'a> {
    cameras: &'a CameraChoice,
    progress: &'a dyn Progress,
    /// Turns the paths of copies into the names that the user knows.
    reword: &'a dyn Fn(&str) -> String,
    pub failures: Vec<Failure>,
}

impl<'a> Search<'a> {
    pub fn new(
        cameras: &'a CameraChoice,
        progress: &'a dyn Progress,
        reword: &'a dyn Fn(&str) -> String,
    ) -> Self {
        Self { cameras, progress, reword, failures: Vec::new() }
    }

    fn named(&mut self, path: &Path) -> Result<Inputs> {
        let (holds, failed_before) = (FolderKind::detect(path)?, self.failures.len());
        let found = match holds {
            FolderKind::File => self.of_file(&resolved(path)?)?,
            FolderKind::Recording | FolderKind::OtherFiles => self.within(&resolved(path)?),
            _ => bail!("it {}; {WHAT_TO_GIVE}", holds.predicate()),
        };
        if found.is_empty() && self.failures.len() == failed_before {
            bail!("no recording was found in it; {WHAT_TO_GIVE}");
        }
        Ok(found)
    }

    /// The recording that a file is, or is a part of.
    fn of_file(&mut self, file: &Path) -> Result<Inputs> {
        let (folder, log) = (file.parent().unwrap_or(file), file.with_extension("mcap"));
        let is_owls = file.ends_with(owl::LOG) || has_extension(file, "mp4");
        let owner = match file.ends_with(lerobot::INFO) {
            true => folder.parent(),
            false => (is_owls || file.ends_with(recording::Manifest::FILE)).then_some(folder),
        };
        if let Some(found) = owner.map(|folder| self.of_folder(folder)).transpose()?.flatten() {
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

    /// `None` unless the folder itself is a recording or a data set.
    fn of_folder(&mut self, folder: &Path) -> Result<Option<Inputs>> {
        Ok(if folder.join(recording::Manifest::FILE).is_file() {
            Some(vec![Arc::new(Native(folder.into()))])
        } else if recording::event_file(folder, 0).is_file() {
            bail!("it has events but no recording.json; copy it again, whole")
        } else if folder.join(owl::LOG).is_file() {
            Some(vec![Arc::new(Owl(folder.into()))])
        } else if folder.join(lerobot::INFO).is_file() {
            let mut remarks = Remarks::default();
            let episodes = lerobot::episodes(folder, self.cameras, &mut remarks)?;
            self.pass_on(folder, remarks);
            Some(episodes)
        } else {
            None
        })
    }

    fn pass_on(&mut self, folder: &Path, remarks: Remarks) {
        let message = |text: &String| (self.reword)(&format!("{}: {text}", folder.display()));
        remarks.notes.iter().for_each(|text| self.progress.note(&message(text)));
        remarks.warnings.iter().for_each(|text| self.progress.warn(&message(text)));
        self.failures.extend(remarks.failures.iter().map(|cause| Failure::new(folder, cause)));
    }

    pub fn within(&mut self, folder: &Path) -> Inputs {
        let mut found = Vec::new();
        let mut walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) if error.loop_ancestor().is_some() => continue,
                Err(error) => {
                    let path = error.path().unwrap_or(folder);
                    self.failures.push(Failure::new(path, &anyhow!("{error}")));
                    continue;
                }
            };
            let path = entry.path();
            let is_log = has_extension(path, "mcap") && !is_hidden(path);
            let inputs = if entry.file_type().is_dir() {
                self.of_folder(path).transpose().inspect(|_| walk.skip_current_dir())
            } else {
                let is_part = entry.file_type().is_file() && (is_log || vpt::is_likely_part(path));
                is_part.then(|| self.of_file(path))
            };
            match inputs.transpose() {
                Ok(inputs) => found.extend(inputs.into_iter().flatten()),
                Err(cause) => self.failures.push(Failure::new(path, &cause)),
            }
        }
        found
    }
}

/// An absolute path. A linked file keeps its own name, beside which its companions lie.
fn resolved(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    Ok(match (path.is_file(), path.parent(), path.file_name()) {
        (true, Some(folder), Some(name)) => fs_err::canonicalize(folder)?.join(name),
        _ => fs_err::canonicalize(path)?,
    })
}
