//! A corpus, changed so that a kill at any moment leaves it whole.
//!
//! New files are staged, entered in the journal and moved in. Then `corpus.json` is swapped, and only
//! then are the files that it replaced removed.

mod disk;
mod journal;
mod live;
pub mod migrate;
mod mirror;
mod staging;

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    path::Path,
};

use anyhow::{Result, bail};
use playtrace_schemas::{
    corpus::{BACKUP_FILE, LiveFile, Manifest, Stats},
    document::Document,
    folder::{self, FolderKind, is_remote},
};
use playtrace_storage::Location;
use playtrace_util::progress::Progress;

use disk::Disk;
pub use disk::has_outdated_manifest;
pub use journal::Journal;
pub use live::Live;
use mirror::Mirror;
pub use staging::{CLIPS, Draft, EPISODES, EVENTS, EVIDENCE, KINDS, Kind, STEPS, Staging, VIDEO};

pub struct Store {
    pub staging: Staging,
    home: Home,
    journal: RefCell<Journal>,
    /// The files that the stored manifest names.
    committed: RefCell<BTreeSet<String>>,
}

enum Home {
    Disk(Disk),
    Bucket(Box<Mirror>),
}

impl Store {
    pub fn open(path: &Path) -> Result<(Self, Manifest)> {
        if is_remote(path) {
            Location::open(path)?.manifest()?;
        } else {
            folder::expect(
                path,
                FolderKind::Corpus,
                "give a corpus, as made by `playtrace curate`",
            )?;
        }
        Self::open_or_create(path)
    }

    pub fn open_or_create(path: &Path) -> Result<(Self, Manifest)> {
        let place = Location::open(path)?;
        let (folder, live, home, manifest) = match &place {
            Location::Disk(folder) => {
                let (disk, manifest) = Disk::open(folder)?;
                (disk.staging(), Live::of(place)?, Home::Disk(disk), manifest)
            }
            Location::Remote(bucket, cache) => {
                let (mirror, live, manifest) = Mirror::open(bucket, cache)?;
                (mirror.staging(), live, Home::Bucket(mirror.into()), manifest)
            }
        };
        let journal = Journal::read(&live.place)?.into();
        let staging = Staging::new(folder, live.into());
        Ok((Self { staging, home, journal, committed: paths(manifest.files()).into() }, manifest))
    }

    /// On this machine. Its corrections are the corpus's.
    pub fn folder(&self) -> &Path {
        match &self.home {
            Home::Disk(disk) => &disk.folder,
            Home::Bucket(mirror) => mirror.folder(),
        }
    }

    /// Fails if the manifest is not the corpus's latest, or leaves files of it unexplained.
    pub fn check_files_are_explained(
        &self,
        manifest: &Manifest,
        progress: &dyn Progress,
    ) -> Result<()> {
        let place = self.staging.place();
        let name = place.name();
        let names = match &self.home {
            Home::Disk(disk)
                if self.journal.borrow().is_empty() && has_outdated_manifest(&disk.folder)? =>
            {
                bail!("{}: {OUTDATED}, and nothing was changed; {REBUILD}", name.display())
            }
            Home::Disk(disk) => disk::file_names(&disk.folder)?,
            Home::Bucket(_) if has_lost_tombstones(place, manifest)? => {
                bail!(
                    "{}: {OUTDATED}, and nothing was changed; if no other playtrace is writing, {REBUILD}",
                    name.display()
                )
            }
            Home::Bucket(_) => self.staging.live.names().iter().cloned().collect(),
        };
        let is_unexplained = |file: &&String| {
            !self.committed.borrow().contains(*file)
                && !self.journal.borrow().lists(file)
                && Stray::is_ours(file)
        };
        let Some(file) = names.iter().find(is_unexplained) else { return Ok(()) };
        let fault =
            format!("{} has files that corpus.json does not name, such as {file}", name.display());
        match self.home {
            Home::Disk(_) => bail!("{fault}, and nothing was changed; {REBUILD}"),
            // A writer that has just committed looks the same, and the files come to no harm.
            Home::Bucket(_) => {
                progress.warn(&format!("{fault}; if no other playtrace is writing, {REBUILD}"))
            }
        }
        Ok(())
    }

    /// Enters files in the journal that are about to be copied straight into the corpus.
    pub fn announce<'a>(&self, files: impl Iterator<Item = &'a LiveFile>) -> Result<()> {
        match self.home {
            Home::Disk(_) => Ok(()),
            Home::Bucket(_) => self.journal.borrow_mut().append(self.staging.place(), paths(files)),
        }
    }

    /// Makes `manifest` the corpus, with the staged files that it names.
    pub fn commit(&self, manifest: &mut Manifest) -> Result<()> {
        manifest.recordings.sort_by(|a, b| a.id.cmp(&b.id));
        manifest.stats = Stats::sum(manifest.recordings.iter().map(|entry| &entry.stats));
        let place = self.staging.place();
        let live = paths(manifest.files());
        let mut changing: BTreeSet<String> = &live ^ &self.committed.borrow();
        // The journal also says that the backup may lag behind the manifest.
        changing.insert(BACKUP_FILE.into());
        self.journal.borrow_mut().append(place, changing)?;
        let json = manifest.to_json()?;
        let is_changed = match &self.home {
            Home::Disk(disk) => disk.commit(manifest, &json).map(|()| true)?,
            // A writer that came first may have removed the record since.
            Home::Bucket(mirror) => {
                mirror.commit(manifest, &json, &self.staging).inspect_err(|_| {
                    let _ =
                        self.journal.borrow_mut().append(place, &live - &self.committed.borrow());
                })?
            }
        };
        place.write(BACKUP_FILE, json.into())?;
        self.committed.replace(live);
        self.remove_retired_files(is_changed)
    }

    /// In place of a commit that would change nothing.
    pub fn tidy(&self, committed: &Manifest) -> Result<()> {
        match &self.home {
            Home::Disk(_) if self.journal.borrow().is_empty() => {}
            Home::Disk(_) => {
                self.staging.place().write(BACKUP_FILE, committed.to_json()?.into())?
            }
            Home::Bucket(mirror) => mirror.store_corrections()?,
        }
        self.remove_retired_files(false)
    }

    /// Once the manifest `is_changed`, no writer that began earlier can commit.
    fn remove_retired_files(&self, is_changed: bool) -> Result<()> {
        let (records, mut files) = self.journal.borrow_mut().take(|record| match &self.home {
            Home::Disk(_) => true,
            Home::Bucket(mirror) => is_changed || !mirror.may_be_of_running_writer(record),
        });
        files.retain(|file| !self.committed.borrow().contains(file) && Stray::is_ours(file));
        files.iter().for_each(|file| _ = self.staging.live.names().remove(file));
        let place = self.staging.place();
        place.remove(files.iter().map(String::as_str))?;
        place.remove(records.iter().map(String::as_str))?;
        match &self.home {
            Home::Disk(disk) if !files.is_empty() => disk.create_folders(),
            _ => Ok(()),
        }
    }
}

pub const OUTDATED: &str = "its corpus.json is not the one that was last written";
pub const REBUILD: &str = "run `playtrace rebuild` on the corpus";

/// Whether the backup has forgotten someone whom the manifest has not. In a bucket the backup may
/// lag behind the manifest, so no other difference proves the manifest to be the older.
fn has_lost_tombstones(corpus: &Location, manifest: &Manifest) -> Result<bool> {
    let Some(json) = corpus.read(BACKUP_FILE)? else { return Ok(false) };
    let backup = Manifest::parse(&*json, BACKUP_FILE.as_ref());
    Ok(backup.is_ok_and(|backup| !backup.forgotten.is_subset(&manifest.forgotten)))
}

fn paths<'a>(files: impl Iterator<Item = &'a LiveFile>) -> BTreeSet<String> {
    files.map(|file| file.path.clone()).collect()
}

/// The names of the files in a corpus's folders of tables and video.
pub fn file_names(corpus: &Location) -> Result<Vec<String>> {
    match corpus {
        Location::Disk(folder) => disk::file_names(folder),
        Location::Remote(..) => Ok(corpus.list()?.into_iter().map(|(name, _)| name).collect()),
    }
}

/// The corpus that a store would find, read beside any writer.
pub fn peek(place: &Location) -> Result<(Live, Manifest)> {
    match place {
        Location::Disk(folder) if disk::expect_room(folder)?.is_free() => {
            Ok((Live::of(place.clone())?, Manifest::default()))
        }
        Location::Disk(_) => Ok((Live::of(place.clone())?, place.manifest()?)),
        Location::Remote(bucket, cache) => {
            mirror::read(bucket, cache).map(|found| (found.live, found.manifest))
        }
    }
}

/// A table or video that the manifest does not name.
pub struct Stray {
    pub name: String,
    /// It is named as ours are.
    pub is_ours: bool,
}

impl Stray {
    pub fn among<'a>(names: impl Iterator<Item = &'a String>, manifest: &Manifest) -> Vec<Self> {
        let live: HashSet<&String> = manifest.files().map(|file| &file.path).collect();
        let is_stray = |name: &&String| !live.contains(name) && kind_and_file(name).is_some();
        names
            .filter(is_stray)
            .map(|name| Self { name: name.clone(), is_ours: Self::is_ours(name) })
            .collect()
    }

    /// Whether playtrace could have given a file this path within a corpus.
    pub fn is_ours(name: &str) -> bool {
        kind_and_file(name).is_some_and(|(kind, file)| kind.stem_and_hash(file).is_some())
    }
}

/// `None` unless a glob over one of a corpus's folders would match the path.
pub fn kind_and_file(name: &str) -> Option<(Kind, &str)> {
    let (folder, file) = name.split_once('/').filter(|(_, file)| !file.contains(['/', '\\']))?;
    let kind = KINDS.into_iter().find(|kind| kind.folder == folder)?;
    (file.ends_with(kind.extension) && !file.starts_with('.')).then_some((kind, file))
}
