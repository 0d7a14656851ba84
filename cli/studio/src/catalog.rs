//! Finds the recordings, corpora, subsets and runs under the studio's paths, and keeps the state of each.

use std::{
    collections::{BTreeMap, VecDeque},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::{
    corpus::Manifest,
    folder::{FolderKind, split_subset},
    run::Family,
};
use serde::Serialize;
use walkdir::WalkDir;

use crate::{
    corpus::Corpus,
    folder::{Folder, lock},
    recording::{Recording, RecordingCache},
    run::Run,
};

const MAX_DEPTH: usize = 3;
/// Each open subset holds a manifest of its own in memory.
const MAX_OPEN_SUBSETS: usize = 4;
const WRONG_KIND: &str = "has no such page; go to the home page";

#[derive(Serialize)]
pub struct Item {
    pub name: String,
    /// Whether this is the run of a world model, which can be played in.
    is_world: bool,
    /// If this is a subset, the name of its corpus.
    subset_of: Option<String>,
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
    /// Each subset of the command line, as the path of its corpus and its own name.
    given_subsets: Vec<(PathBuf, String)>,
    items: Mutex<BTreeMap<String, Arc<Item>>>,
    /// The subsets that were opened last, each with the checksum of its file.
    open_subsets: Mutex<VecDeque<(String, Arc<Item>)>>,
    recording_cache: Arc<RecordingCache>,
}

impl Catalog {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut roots: Vec<(String, PathBuf)> = Vec::new();
        let mut given_subsets = Vec::new();
        for path in paths {
            let kind = FolderKind::detect(path)?;
            let subset = split_subset(path).filter(|_| kind == FolderKind::Subset);
            let path = subset.map_or(&**path, |(corpus, _)| corpus);
            ensure!(
                find_folders(path).next().is_some(),
                "{} {}; give a recording, a corpus, a run, or a folder that has some",
                path.display(),
                kind.predicate()
            );
            let root = fs_err::canonicalize(path)?;
            if let Some((_, name)) = subset {
                Manifest::open(path)?.subset(name, path)?;
                given_subsets.push((root.clone(), name.into()));
            }
            if roots.iter().any(|(_, known)| *known == root) {
                continue;
            }
            let base = root.file_name().unwrap_or(root.as_os_str()).to_string_lossy();
            let mut names =
                [base.to_string()].into_iter().chain((2..).map(|n| format!("{base} ({n})")));
            let name = names.find(|name| roots.iter().all(|(taken, _)| taken != name));
            roots.push((name.expect("numbers do not run out"), root));
        }
        Ok(Self { roots, given_subsets, ..Self::default() })
    }

    /// Returns the folders, and then those subsets of the command line that still exist.
    pub fn list(&self) -> Vec<Arc<Item>> {
        let mut items = self.scan();
        for (path, name) in &self.given_subsets {
            let is_its_corpus = |item: &&Arc<Item>| {
                item.corpus().is_ok_and(|corpus| corpus.reader.folder.path == *path)
            };
            let subset = items.iter().find(is_its_corpus).map(|whole| self.subset(whole, name));
            items.extend(subset.and_then(Result::ok));
        }
        items
    }

    /// Searches the paths again, since a run may have begun in one of them.
    fn scan(&self) -> Vec<Arc<Item>> {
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

    /// A subset is named `CORPUS@NAME`, unless a folder has that name.
    pub fn get(&self, name: &str) -> Result<Arc<Item>> {
        let known = |name: &str| lock(&self.items).get(name).cloned();
        let find = || {
            known(name).map(Ok).or_else(|| {
                let (corpus, subset) = name.rsplit_once('@')?;
                Some(self.subset(&*known(corpus)?, subset))
            })
        };
        if let Some(Ok(item)) = find() {
            return Ok(item);
        }
        self.scan();
        find().with_context(|| {
            format!("the studio has nothing called “{name}”; go to its home page")
        })?
    }

    fn subset(&self, whole: &Item, name: &str) -> Result<Arc<Item>> {
        let corpus = whole.corpus()?;
        let manifest = corpus.reader.manifest()?;
        // After an erasure, or with its name used again, a subset has other steps of the same tables.
        let checksum = &manifest.subset(name, whole.name.as_ref())?.file.sha256;
        let full_name = format!("{}@{name}", whole.name);
        let mut open = lock(&self.open_subsets);
        let position = open.iter().position(|(_, item)| item.name == full_name);
        let item = match position.and_then(|at| open.remove(at)) {
            Some((known, item)) if known == *checksum => item,
            _ => Arc::new(Item {
                name: full_name,
                is_world: false,
                subset_of: Some(whole.name.clone()),
                kind: FolderKind::Subset,
                content: Content::Corpus(Arc::new(corpus.subset(name))),
            }),
        };
        open.push_front((checksum.clone(), item.clone()));
        open.truncate(MAX_OPEN_SUBSETS);
        Ok(item)
    }

    fn new_item(&self, folder: Folder, kind: FolderKind, is_world: bool) -> Item {
        let name = folder.name.clone();
        let content = match kind {
            FolderKind::Corpus => {
                let paths = self.roots.iter().map(|(_, path)| path.clone()).collect();
                Content::Corpus(Arc::new(Corpus::new(folder, paths)))
            }
            FolderKind::Run => Content::Run(Run { folder, model: Default::default() }),
            _ => Content::Recording(Recording { folder, cache: self.recording_cache.clone() }),
        };
        Item { name, is_world, subset_of: None, kind, content }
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
