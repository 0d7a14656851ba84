//! Finds the recordings, corpora and runs under the studio's paths, and keeps the state of each.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::{folder::FolderKind, run::Family};
use serde::Serialize;
use walkdir::WalkDir;

use crate::{
    corpus::Corpus,
    folder::{Folder, lock},
    recording::{Recording, RecordingCache},
    run::Run,
};

const MAX_DEPTH: usize = 3;
const WRONG_KIND: &str = "has no such page; go to the home page";

#[derive(Serialize)]
pub struct Item {
    pub name: String,
    /// Whether this is the run of a world model, which can be played in.
    is_world: bool,
    #[serde(skip)]
    kind: FolderKind,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Content {
    Recording(#[serde(skip)] Recording),
    Corpus(#[serde(skip)] Arc<Corpus>),
    Run(#[serde(skip)] Run),
}

impl Item {
    pub fn recording(&self) -> Result<&Recording> {
        let Content::Recording(found) = &self.content else { bail!("{} {WRONG_KIND}", self.name) };
        Ok(found)
    }

    pub fn corpus(&self) -> Result<&Arc<Corpus>> {
        let Content::Corpus(corpus) = &self.content else { bail!("{} {WRONG_KIND}", self.name) };
        Ok(corpus)
    }

    pub fn run(&self) -> Result<&Run> {
        let Content::Run(run) = &self.content else { bail!("{} {WRONG_KIND}", self.name) };
        Ok(run)
    }
}

#[derive(Default)]
pub struct Catalog {
    /// Each path of the command line, with a unique name.
    roots: Vec<(String, PathBuf)>,
    items: Mutex<BTreeMap<String, Arc<Item>>>,
    recording_cache: Arc<RecordingCache>,
}

impl Catalog {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut roots: Vec<(String, PathBuf)> = Vec::new();
        for path in paths {
            let kind = FolderKind::detect(path)?;
            ensure!(
                find_folders(path).next().is_some(),
                "{} {}; give a recording, a corpus, a run, or a folder that has some",
                path.display(),
                kind.predicate()
            );
            let root = fs_err::canonicalize(path)?;
            let base = root.file_name().unwrap_or(root.as_os_str()).to_string_lossy();
            let mut names =
                [base.to_string()].into_iter().chain((2..).map(|n| format!("{base} ({n})")));
            let name = names.find(|name| roots.iter().all(|(taken, _)| taken != name));
            roots.push((name.expect("numbers do not run out"), root));
        }
        Ok(Self { roots, ..Self::default() })
    }

    /// Searches the paths again, since a run may have begun in one of them.
    pub fn list(&self) -> Vec<Arc<Item>> {
        let mut items = lock(&self.items);
        let mut known = std::mem::take(&mut *items);
        for (root_name, root) in &self.roots {
            for (path, kind) in find_folders(root) {
                let relative = path.strip_prefix(root).unwrap_or(&path);
                let is_named_by_root = self.roots.len() > 1 || path == *root;
                let parts = is_named_by_root.then(|| root_name.into()).into_iter();
                let parts = parts.chain(relative.iter().map(|part| part.to_string_lossy()));
                let name = parts.collect::<Vec<_>>().join("/");
                // A run may have been trained again as another kind of model.
                let is_world = kind == FolderKind::Run
                    && Family::from_run(&path).is_ok_and(Family::is_world_model);
                let folder = Folder { name: name.clone(), path, root: root.clone() };
                let item = match known.remove(&name) {
                    Some(old) if old.kind == kind && old.is_world == is_world => old,
                    _ => Arc::new(self.new_item(folder, kind, is_world)),
                };
                items.insert(name, item);
            }
        }
        items.values().cloned().collect()
    }

    pub fn get(&self, name: &str) -> Result<Arc<Item>> {
        let known = lock(&self.items).get(name).cloned();
        let item = known.or_else(|| self.list().into_iter().find(|item| item.name == name));
        item.with_context(|| format!("the studio has nothing called “{name}”; go to its home page"))
    }

    fn new_item(&self, folder: Folder, kind: FolderKind, is_world: bool) -> Item {
        let name = folder.name.clone();
        let content = match kind {
            FolderKind::Corpus => Content::Corpus(Arc::new(Corpus::new(folder))),
            FolderKind::Run => Content::Run(Run { folder, model: Default::default() }),
            _ => Content::Recording(Recording { folder, cache: self.recording_cache.clone() }),
        };
        Item { name, is_world, kind, content }
    }
}

/// The search follows no link, and does not look inside a recording, a corpus or a run.
fn find_folders(root: &Path) -> impl Iterator<Item = (PathBuf, FolderKind)> + use<> {
    let mut walk = WalkDir::new(root).max_depth(MAX_DEPTH).into_iter().filter_entry(|entry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || entry.file_type().is_dir() && !is_hidden
    });
    std::iter::from_fn(move || {
        loop {
            let Ok(entry) = walk.next()? else { continue };
            let Ok(kind) = FolderKind::detect(entry.path()) else { continue };
            if matches!(kind, FolderKind::Recording | FolderKind::Corpus | FolderKind::Run) {
                walk.skip_current_dir();
                return Some((entry.into_path(), kind));
            }
        }
    })
}
