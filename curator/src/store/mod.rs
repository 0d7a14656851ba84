//! Changes a corpus so that a kill at any moment leaves it whole.
//!
//! New files are staged, entered in the journal and moved in. Then `corpus.json` is swapped, and only
//! then are the files that it replaced removed.

mod bucket;
mod disk;
pub mod groups;
pub mod index;
mod inference_cache;
mod journal;
mod keys;
pub mod layout;
mod live;
pub mod packs;
mod staging;
mod tombstones;

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    path::Path,
};

use anyhow::{Result, bail};
use playtrace_schemas::{
    corpus::{BACKUP_FILE, Entry, LiveFile, Manifest, Stats},
    document::Document,
    folder::{self, FolderKind, is_remote},
};
use playtrace_storage::{Corpus, Location};
use playtrace_util::progress::Progress;

use bucket::BucketStore;
use disk::{DiskStore, STAGING};
pub use disk::{has_outdated_manifest, remove_path};
pub use inference_cache::{InferenceCache, footage_key};
pub use journal::Journal;
pub use layout::{
    AUDIO, CLIPS, EPISODES, EVENTS, EVIDENCE, INDEX, INFERRED, STEPS, SUBSETS, VIDEO,
};
use layout::{FileName, is_ours};
pub use live::{LiveFiles, Snapshot};
pub use staging::{StagedTable, Staging};
pub use tombstones::{Tombstones, location_digest};

pub const OUTDATED: &str = "its corpus.json is not the one that was last written";
pub const REBUILD: &str = "run `playtrace rebuild` on the corpus";
/// The folder to which `rebuild` moves files of no whole recording, so that no glob reads them.
pub const SET_ASIDE: &str = "set-aside";

/// A corpus that is open for writing.
pub struct Store {
    pub staging: Staging,
    /// The manifest as it was on opening.
    pub initial_manifest: Manifest,
    backend: Backend,
    journal: RefCell<Journal>,
    /// The files that the stored manifest names.
    committed: RefCell<BTreeSet<String>>,
}

enum Backend {
    Disk(DiskStore),
    Bucket(Box<BucketStore>),
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        refuse_subset(path)?;
        if is_remote(path) {
            Location::open(path)?.manifest()?;
        } else {
            let remedy = "give a corpus, as made by `playtrace curate`";
            folder::expect(path, FolderKind::Corpus, remedy)?;
        }
        Self::open_or_create(path)
    }

    pub fn open_or_create(path: &Path) -> Result<Self> {
        refuse_subset(path)?;
        let location = Location::open(path)?;
        let (backend, Snapshot { live, manifest }) = match &location {
            Location::Disk(folder) => (Backend::Disk(DiskStore::open(folder)?), peek(&location)?),
            Location::Remote(bucket, cache) => {
                let (bucket, snapshot) = BucketStore::open(bucket, cache)?;
                (Backend::Bucket(bucket.into()), snapshot)
            }
        };
        let folder = match &backend {
            Backend::Disk(disk) => disk.folder.join(STAGING),
            Backend::Bucket(bucket) => bucket.scratch.join(STAGING),
        };
        remove_path(&folder)?;
        fs_err::create_dir(&folder)?;
        let journal = Journal::read(&live.location)?.into();
        let staging = Staging::new(folder, live.into());
        let committed = paths(manifest.files()).into();
        Ok(Self { staging, initial_manifest: manifest, backend, journal, committed })
    }

    /// Returns the folder on this machine in which the corpus's corrections are read and written.
    pub fn folder(&self) -> &Path {
        match &self.backend {
            Backend::Disk(disk) => &disk.folder,
            Backend::Bucket(bucket) => &bucket.scratch,
        }
    }

    /// Fails if the manifest is not the corpus's latest, or leaves files of it unexplained.
    pub fn check_files_are_explained(&self, progress: &dyn Progress) -> Result<()> {
        const UNLESS_WRITING: &str = "if no other playtrace is writing";
        let corpus = self.staging.location().name();
        let name = corpus.display();
        let journal = self.journal.borrow();
        let files = match &self.backend {
            Backend::Disk(disk) if journal.is_empty() && has_outdated_manifest(&disk.folder)? => {
                bail!("{name}: {OUTDATED}, and nothing was changed; {REBUILD}")
            }
            Backend::Disk(disk) => disk::file_names(&disk.folder)?,
            Backend::Bucket(_) if self.has_lost_tombstones()? => {
                bail!("{name}: {OUTDATED}, and nothing was changed; {UNLESS_WRITING}, {REBUILD}")
            }
            Backend::Bucket(_) => self.staging.live.names().iter().cloned().collect(),
        };
        let mut strays = layout::strays(&files, &self.initial_manifest).into_iter();
        let unexplained = strays.find(|file| is_ours(file) && !journal.lists(file));
        let Some(file) = unexplained else { return Ok(()) };
        let fault = format!("{name} has files that corpus.json does not name, such as {file}");
        match self.backend {
            Backend::Disk(_) => bail!("{fault}, and nothing was changed; {REBUILD}"),
            // A writer that has just committed looks the same, and the files come to no harm.
            Backend::Bucket(_) => progress.warn(&format!("{fault}; {UNLESS_WRITING}, {REBUILD}")),
        }
        Ok(())
    }

    /// Whether the backup has forgotten someone whom the manifest has not. In a bucket the backup
    /// may lag behind the manifest, so no other difference proves the manifest to be the older.
    fn has_lost_tombstones(&self) -> Result<bool> {
        let Some(json) = self.staging.location().read(BACKUP_FILE)? else { return Ok(false) };
        let backup = Manifest::parse(&*json, BACKUP_FILE.as_ref());
        Ok(backup.is_ok_and(|backup| !backup.forgotten.is_subset(&self.initial_manifest.forgotten)))
    }

    /// Journals files that are about to be imported, since a bucket copies them straight into place.
    pub fn journal_imports<'a>(&self, files: impl Iterator<Item = &'a LiveFile>) -> Result<()> {
        let Backend::Bucket(_) = self.backend else { return Ok(()) };
        self.journal.borrow_mut().append(self.staging.location(), paths(files))
    }

    /// Makes `manifest` the corpus, with the staged files that it names.
    pub fn commit(&self, manifest: &mut Manifest) -> Result<()> {
        manifest.recordings.sort_by(|a, b| a.id.cmp(&b.id));
        manifest.stats = Stats::sum(manifest.recordings.iter().map(|entry| &entry.stats));
        let location = self.staging.location();
        let live = paths(manifest.files());
        let mut changing: BTreeSet<String> = &live ^ &self.committed.borrow();
        // The journal also says that the backup may lag behind the manifest.
        changing.insert(BACKUP_FILE.into());
        self.journal.borrow_mut().append(location, changing)?;
        let json = manifest.to_json()?;
        let is_changed = match &self.backend {
            Backend::Disk(disk) => disk.commit(&live, &json).map(|()| true)?,
            // A writer that came first may have removed the record since.
            Backend::Bucket(bucket) => {
                bucket.commit(manifest, &json, &self.staging).inspect_err(|_| {
                    let added = &live - &self.committed.borrow();
                    let _ = self.journal.borrow_mut().append(location, added);
                })?
            }
        };
        location.write(BACKUP_FILE, json.into())?;
        self.committed.replace(live);
        self.remove_retired_files(is_changed)
    }

    /// Clears up after a killed writer, in place of a commit that would change nothing.
    pub fn clean_up(&self) -> Result<()> {
        match &self.backend {
            Backend::Disk(_) if self.journal.borrow().is_empty() => {}
            Backend::Disk(_) => self
                .staging
                .location()
                .write(BACKUP_FILE, self.initial_manifest.to_json()?.into())?,
            Backend::Bucket(bucket) => bucket.upload_corrections()?,
        }
        self.remove_retired_files(false)
    }

    /// Deletes any set-aside files of these recordings, as they may hold what is being erased.
    pub fn discard_set_aside(&self, entries: &[Entry]) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let stem = |path| FileName::parse(path).map(|name| name.stem);
        let aside = self.staging.location().within(SET_ASIDE);
        let files = aside.list()?;
        let stems: HashSet<_> = entries.iter().flat_map(|entry| stem(&entry.steps.path)).collect();
        let paths = files.iter().map(|(path, _)| path.as_str());
        let may_hold_them = |name: FileName| name.is_shared() || stems.contains(name.stem);
        aside.remove(paths.filter(|path| FileName::parse(path).is_some_and(may_hold_them)))
    }

    /// Once the manifest `is_changed`, no writer that began earlier can commit.
    fn remove_retired_files(&self, is_changed: bool) -> Result<()> {
        let (records, mut files) = self.journal.borrow_mut().take(|record| match &self.backend {
            Backend::Disk(_) => true,
            Backend::Bucket(bucket) => is_changed || !bucket.may_be_of_running_writer(record),
        });
        files.retain(|file| !self.committed.borrow().contains(file) && is_ours(file));
        files.iter().for_each(|file| _ = self.staging.live.names().remove(file));
        let location = self.staging.location();
        location.remove(files.iter().map(String::as_str))?;
        location.remove(records.iter().map(String::as_str))?;
        match &self.backend {
            Backend::Disk(disk) if !files.is_empty() => disk.create_folders(),
            _ => Ok(()),
        }
    }
}

/// In a bucket, `CORPUS@NAME` would otherwise be taken for a new place to write to.
pub fn refuse_subset(path: &Path) -> Result<()> {
    let Corpus { location, subset } = Corpus::open(path)?;
    if subset.is_some() && location.read(Manifest::FILE)?.is_some() {
        let corpus = location.name();
        bail!(
            "{} {}; give {} alone",
            path.display(),
            FolderKind::Subset.predicate(),
            corpus.display()
        );
    }
    Ok(())
}

fn paths<'a>(files: impl Iterator<Item = &'a LiveFile>) -> BTreeSet<String> {
    files.map(|file| file.path.clone()).collect()
}

/// Lists the files in a corpus's folders of tables and video.
pub fn file_names(corpus: &Location) -> Result<Vec<String>> {
    match corpus {
        Location::Disk(folder) => disk::file_names(folder),
        Location::Remote(..) => Ok(corpus.list()?.into_iter().map(|(name, _)| name).collect()),
    }
}

/// Reads the corpus that a [`Store`] would find, beside any writer and without a lock.
pub fn peek(corpus: &Location) -> Result<Snapshot> {
    let manifest = match corpus {
        Location::Disk(folder) if disk::ensure_usable(folder)?.is_free() => Manifest::default(),
        Location::Disk(_) => corpus.manifest()?,
        Location::Remote(bucket, cache) => return Ok(bucket::list(bucket, cache)?.snapshot),
    };
    Ok(Snapshot { live: LiveFiles::new(corpus.clone(), []), manifest })
}
