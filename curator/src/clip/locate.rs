//! Finds the source of a recording that is in a corpus, and checks that it is still the same.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_schemas::{
    corpus::{Entry, Manifest},
    folder::{expect_on_disk, is_remote},
};
use playtrace_storage::{Cache, Location};
use playtrace_util::progress::Collected;

use super::types::ClipOptions;
use crate::{
    pipeline::{FileHashes, ScannedInput, stamp_and_size},
    sources::{self, CameraChoice, LEROBOT, known_folders},
    timeline::{Input, RepairLog},
};

type Inputs = Vec<Arc<dyn Input>>;

pub struct SourceFinder {
    cameras: CameraChoice,
    /// The folders below which a source may lie under the name that the corpus has for it.
    folders: Vec<PathBuf>,
    /// The folders that the user named. A source may be anywhere in them, under any name.
    given: Vec<PathBuf>,
    only_in_given: bool,
    /// The id of each recording in those folders. They are searched once, and only if need be.
    given_inputs: OnceLock<Vec<(String, Arc<dyn Input>)>>,
    hashes: FileHashes,
}

impl SourceFinder {
    pub fn new(corpus: &Location, manifest: &Manifest, options: &ClipOptions) -> Result<Self> {
        let given = &options.sources;
        for path in given {
            expect_on_disk(path)?;
            ensure!(
                path.exists(),
                "{} does not exist; give --sources the folder that holds the recordings",
                path.display()
            );
        }
        Ok(Self {
            cameras: CameraChoice { required: None, preferred: manifest.cameras.clone() },
            folders: [given.to_vec(), known_folders::read(), folders_beside(corpus)].concat(),
            given: given.to_vec(),
            only_in_given: options.only_in_sources,
            given_inputs: OnceLock::new(),
            hashes: FileHashes::default(),
        })
    }

    /// Lets `read` use the entry's source. An error says why there is none to use.
    pub fn with_source<T>(
        &self,
        entry: &Entry,
        read: impl FnOnce(&dyn Input) -> Result<T>,
    ) -> Result<T> {
        ensure!(entry.video.is_some(), "the recording was curated without a video");
        ensure!(
            !entry.origin.digest.is_empty(),
            "the corpus has no checksum by which to know its source; curate the source again"
        );
        let mut has_changed = false;
        let mut is_source = |input: &Arc<dyn Input>| {
            let is_same = self.is_unchanged(input, entry);
            has_changed |= is_same == Some(false);
            is_same == Some(true)
        };
        let name = Path::new(&entry.source);
        let paths = self.folders.iter().map(|folder| folder.join(name));
        let by_name = paths.filter(|path| path.exists()).flat_map(|path| self.search(&[path]));
        let by_id = std::iter::once_with(|| self.given_with_id(entry)).flatten();
        let mut allowed = by_name.chain(by_id).filter(|input| self.may_use(&**input));
        if let Some(input) = allowed.find(&mut is_source) {
            return read(&*input);
        }
        ensure!(
            !self.only_in_given,
            "its source {} is not in the given folders, or has changed",
            entry.source
        );
        // One episode of a LeRobot data set is not worth downloading all the others for.
        if is_remote(name) && entry.source_format != LEROBOT {
            let unheard = Collected::default();
            let cannot_fetch = || format!("its source {} cannot be fetched", entry.source);
            let bundles = sources::remote::search(name, &self.cameras, &unheard);
            for bundle in bundles.with_context(cannot_fetch)?.iter().take(1) {
                let download = bundle.download(&Cache::open()?).with_context(cannot_fetch)?;
                if let Some(input) = download.search(&unheard).0.into_iter().find(&mut is_source) {
                    return read(&*input);
                }
            }
        }
        let source = &entry.source;
        Err(match has_changed {
            true => {
                anyhow!("its source {source} has changed since it was curated; curate it again")
            }
            false => anyhow!("its source {source} was not found; name its folder with --sources"),
        })
    }

    fn may_use(&self, input: &dyn Input) -> bool {
        let is_in_given = |file: &PathBuf| {
            file.canonicalize().is_ok_and(|real| self.given.iter().any(|own| real.starts_with(own)))
        };
        !self.only_in_given || input.files().is_ok_and(|files| files.iter().all(is_in_given))
    }

    /// Returns `None` if the input is another recording, or cannot be read.
    fn is_unchanged(&self, input: &Arc<dyn Input>, entry: &Entry) -> Option<bool> {
        // The stamp covers the files' paths, sizes and times, and saves hashing their content.
        let (stamp, _) = stamp_and_size(&**input, &input.files().ok()?).ok()?;
        if stamp == entry.origin.stamp {
            return Some(true);
        }
        ids_of(&**input).iter().find(|id| entry.names().any(|own| own == *id))?;
        Some(ScannedInput::read(input, &self.hashes).ok()?.origin.digest == entry.origin.digest)
    }

    fn given_with_id(&self, entry: &Entry) -> Inputs {
        let all = self.given_inputs.get_or_init(|| {
            let with_ids = |input: Arc<dyn Input>| {
                ids_of(&*input).into_iter().map(move |id| (id, input.clone()))
            };
            self.search(&self.given).into_iter().flat_map(with_ids).collect()
        });
        let own = all.iter().filter(|(id, _)| entry.names().any(|own| own == id));
        own.map(|(_, input)| input.clone()).collect()
    }

    /// Whatever is no recording is passed over, since it cannot be the one that is wanted.
    fn search(&self, paths: &[PathBuf]) -> Inputs {
        sources::search(paths, &self.cameras, &Collected::default()).0
    }
}

fn ids_of(input: &dyn Input) -> Vec<String> {
    match input.open(None, &mut RepairLog::default()) {
        Ok((info, _)) => [info.id].into_iter().chain(info.content_id).collect(),
        Err(_) => Vec::new(),
    }
}

/// Returns the folder that holds the corpus, and the other folders in it. These find the sources of
/// a corpus that was moved or copied together with them.
fn folders_beside(corpus: &Location) -> Vec<PathBuf> {
    let Location::Disk(corpus) = corpus else { return Vec::new() };
    let Some(parent) = corpus.canonicalize().ok().and_then(|own| Some(own.parent()?.to_owned()))
    else {
        return Vec::new();
    };
    let siblings = std::fs::read_dir(&parent).into_iter().flatten().flatten();
    let mut folders: Vec<_> = siblings.map(|own| own.path()).filter(|own| own.is_dir()).collect();
    folders.push(parent);
    folders.sort();
    folders
}
