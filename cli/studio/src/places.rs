//! The recordings, corpora and runs under the studio's paths. A request names one, and never a path.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{folder::FolderKind, run::Family};
use serde::Serialize;
use walkdir::WalkDir;

use crate::{corpus, dream, locked, recording};

const DEEPEST: usize = 3;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Recording,
    Corpus,
    Run,
}

#[derive(Serialize)]
pub struct Place {
    pub name: String,
    pub kind: Kind,
    /// It is a run that can be played in.
    is_world: bool,
    /// With no link in it.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    root: PathBuf,
    #[serde(skip)]
    pub corpus: corpus::State,
    #[serde(skip)]
    pub dream: dream::State,
    /// All places share it.
    #[serde(skip)]
    pub last_recording: Arc<recording::Last>,
}

/// It changes when a file is written.
pub type Stamp = (u64, SystemTime);

impl Place {
    pub fn expect(&self, kind: Kind) -> Result<()> {
        ensure!(self.kind == kind, "{} has no such view; go to the first page", self.name);
        Ok(())
    }

    /// The path of one of its files, unless a link leads that out of the studio's folder.
    pub fn file(&self, relative: impl AsRef<Path>) -> Result<PathBuf> {
        let path = self.folder.join(relative);
        ensure!(
            !path.exists() || fs_err::canonicalize(&path)?.starts_with(&self.root),
            "{} is a link that leads out of {}; open the studio on a folder that holds both",
            path.display(),
            self.root.display()
        );
        Ok(path)
    }

    pub fn stamp(&self, relative: impl AsRef<Path>) -> Result<Stamp> {
        let found = fs_err::metadata(self.file(relative)?)?;
        Ok((found.len(), found.modified()?))
    }
}

pub struct Places {
    /// Each with its name.
    roots: Vec<(String, PathBuf)>,
    found: Mutex<BTreeMap<String, Arc<Place>>>,
    last_recording: Arc<recording::Last>,
}

impl Places {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut roots: Vec<(String, PathBuf)> = Vec::new();
        for path in paths {
            let holds = FolderKind::detect(path)?;
            ensure!(
                search(path).next().is_some(),
                "{} {}; give a recording, a corpus, a run, or a folder that has some",
                path.display(),
                holds.predicate()
            );
            let root = fs_err::canonicalize(path)?;
            let own = root.file_name().unwrap_or(root.as_os_str()).to_string_lossy().into_owned();
            let mut names = [own.clone()].into_iter().chain((2..).map(|n| format!("{own} ({n})")));
            let name = names.find(|name| roots.iter().all(|(taken, _)| taken != name));
            roots.push((name.expect("numbers do not run out"), root));
        }
        Ok(Self { roots, found: Mutex::default(), last_recording: Arc::default() })
    }

    /// Looks again, as a run may have begun since.
    pub fn list(&self) -> Vec<Arc<Place>> {
        let mut found = locked(&self.found);
        let mut known = std::mem::take(&mut *found);
        for (root_name, root) in &self.roots {
            for (folder, kind) in search(root) {
                let within = folder.strip_prefix(root).unwrap_or(&folder);
                let is_named_by_root = self.roots.len() > 1 || folder == *root;
                let parts = is_named_by_root.then(|| root_name.into()).into_iter();
                let parts = parts.chain(within.iter().map(|part| part.to_string_lossy()));
                let name = parts.collect::<Vec<_>>().join("/");
                // A run may have been trained again as another kind of model.
                let is_world = kind == Kind::Run
                    && Family::from_run(&folder).is_ok_and(|it| it != Family::Wam);
                let place = known
                    .remove(&name)
                    .filter(|old| old.kind == kind && old.is_world == is_world)
                    .unwrap_or_else(|| {
                        let (name, root, corpus) = (name.clone(), root.clone(), Default::default());
                        let last_recording = self.last_recording.clone();
                        let dream = Default::default();
                        Arc::new(Place {
                            name,
                            kind,
                            is_world,
                            folder,
                            root,
                            corpus,
                            dream,
                            last_recording,
                        })
                    });
                found.insert(name, place);
            }
        }
        found.values().cloned().collect()
    }

    pub fn named(&self, name: &str) -> Result<Arc<Place>> {
        let known = locked(&self.found).get(name).cloned();
        known.or_else(|| self.list().into_iter().find(|place| place.name == name)).with_context(
            || format!("the studio has nothing called “{name}”; go to its first page"),
        )
    }
}

/// It follows no link, and does not look inside what it finds.
fn search(root: &Path) -> impl Iterator<Item = (PathBuf, Kind)> + use<> {
    let mut walk = WalkDir::new(root).max_depth(DEEPEST).into_iter().filter_entry(|entry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || entry.file_type().is_dir() && !is_hidden
    });
    std::iter::from_fn(move || {
        loop {
            let Ok(entry) = walk.next()? else { continue };
            let kind = match FolderKind::detect(entry.path()) {
                Ok(FolderKind::Recording) => Kind::Recording,
                Ok(FolderKind::Corpus) => Kind::Corpus,
                Ok(FolderKind::Run) => Kind::Run,
                _ => continue,
            };
            walk.skip_current_dir();
            return Some((entry.into_path(), kind));
        }
    })
}
