//! The corpus folder, changed so that a kill at any moment leaves a whole corpus.
//!
//! Files are named after their content, so new ones never replace live ones. They are moved in,
//! `corpus.json` is swapped, and only then are the files that it no longer names removed.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail};
use playtrace_schemas::{
    corpus::{Entry, LiveFile, Manifest, Stats, Table, TableWriter, sha256_of_file},
    document::{self, Document},
    folder::{self, Holds, WriteLock},
};

pub const EPISODES: Kind = Kind { folder: "episodes", extension: "parquet" };
pub const STEPS: Kind = Kind { folder: "steps", extension: "parquet" };
pub const VIDEO: Kind = Kind { folder: "video", extension: "mp4" };
pub const EVIDENCE: Kind = Kind { folder: "evidence", extension: "parquet" };
pub const EVENTS: Kind = Kind { folder: "events", extension: "parquet" };
pub const CLIPS: Kind = Kind { folder: "clips", extension: "parquet" };
const KINDS: [Kind; 6] = [EPISODES, STEPS, VIDEO, EVIDENCE, EVENTS, CLIPS];

const STAGING: &str = ".staging";
const HASH_DIGITS: usize = 12;
const LONGEST_STEM: usize = 96;

#[derive(Clone, Copy)]
pub struct Kind {
    folder: &'static str,
    extension: &'static str,
}

impl Kind {
    /// Whether [`Staging::seal`] could have given this name. No other file is ever removed.
    fn could_have_named(self, name: &str) -> bool {
        let hash = name.rsplit_once('-').and_then(|(_, tail)| tail.split_once('.'));
        hash.is_some_and(|(hash, extension)| {
            extension == self.extension
                && hash.len() == HASH_DIGITS
                && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
        })
    }
}

/// Where any thread writes files, until a commit moves them in.
pub struct Staging {
    corpus: PathBuf,
    drafts: AtomicUsize,
}

impl Staging {
    /// A path that nothing else has.
    pub fn draft(&self) -> PathBuf {
        self.folder().join(self.drafts.fetch_add(1, Ordering::Relaxed).to_string())
    }

    pub fn is_unused(&self) -> bool {
        self.drafts.load(Ordering::Relaxed) == 0
    }

    /// Puts a finished draft on the disk, under the name that it will have in the corpus.
    pub fn seal(&self, draft: &Path, kind: Kind, recording_id: &str) -> Result<LiveFile> {
        let sha256 = sha256_of_file(draft)?;
        let second = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs().saturating_sub(1);
        // Where times cannot be set, the file is only checked more often.
        let _ = std::fs::File::options().append(true).open(draft).and_then(|file| {
            file.set_modified(UNIX_EPOCH + Duration::new(second, seal_ns(&sha256)))
        });
        document::sync(draft)?;
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
        let stem: String = recording_id.chars().map(safe).take(LONGEST_STEM).collect();
        let path = format!("{}/{stem}-{}.{}", kind.folder, &sha256[..HASH_DIGITS], kind.extension);
        fs_err::create_dir_all(self.folder().join(kind.folder))?;
        fs_err::rename(draft, self.folder().join(&path))?;
        Ok(LiveFile { path, sha256 })
    }

    /// Where a file is now, staged or live. Its content is checked if it has been touched.
    pub fn find(&self, file: &LiveFile) -> Result<PathBuf> {
        file.found_in(&self.folder()).or_else(|_| {
            let path = file.found_in(&self.corpus)?;
            let modified = fs_err::metadata(&path)?.modified()?.duration_since(UNIX_EPOCH);
            let is_untouched =
                modified.is_ok_and(|time| time.subsec_nanos() == seal_ns(&file.sha256));
            if is_untouched { Ok(path) } else { file.verified_in(&self.corpus) }
        })
    }

    pub fn has(&self, file: &LiveFile) -> bool {
        self.find(file).is_ok()
    }

    /// Always checked, as every label is made from it.
    pub fn evidence_of(&self, entry: &Entry) -> Result<PathBuf> {
        let file =
            entry.evidence.as_ref().context("it has no evidence to label from; curate it again")?;
        file.found_in(&self.folder()).or_else(|_| file.verified_in(&self.corpus))
    }

    fn folder(&self) -> PathBuf {
        self.corpus.join(STAGING)
    }
}

/// The fraction of a second that a file's time is given, which any write to it will change.
fn seal_ns(sha256: &str) -> u32 {
    let number = sha256.get(..8).and_then(|digits| u32::from_str_radix(digits, 16).ok());
    1000 * (1 + number.unwrap_or(0) % 999_999)
}

/// A table that is being staged.
pub struct Draft<T>(PathBuf, TableWriter<T>);

impl<T: Table> Draft<T> {
    pub fn create(staging: &Staging) -> Result<Self> {
        let path = staging.draft();
        TableWriter::create(&path).map(|writer| Self(path, writer))
    }

    pub fn push(&mut self, row: T) -> Result<()> {
        self.1.push(row)
    }

    pub fn seal(self, staging: &Staging, kind: Kind, name: &str) -> Result<LiveFile> {
        self.1.finish()?;
        staging.seal(&self.0, kind, name)
    }
}

pub struct Store {
    pub staging: Staging,
    /// What was there at first, and is put back if nothing is ever committed.
    found: Holds,
    _lock: WriteLock,
}

impl Store {
    pub fn open(folder: &Path) -> Result<(Self, Manifest)> {
        folder::expect(folder, Holds::Corpus, "give a corpus, as made by `playtrace curate`")?;
        Self::open_or_create(folder)
    }

    pub fn open_or_create(folder: &Path) -> Result<(Self, Manifest)> {
        let found = Holds::at(folder)?;
        if !found.is_free() && found != Holds::Corpus {
            bail!(
                "{} {}, and nothing was changed; give --out a new folder, or a corpus to add to",
                folder.display(),
                found.predicate()
            );
        }
        let lock = WriteLock::take(folder)?;
        if Holds::at(folder)?.is_free() {
            Manifest::default().write(folder)?;
        }
        let manifest = Manifest::read(folder)?;
        let staging = Staging { corpus: folder.into(), drafts: AtomicUsize::new(0) };
        let store = Self { staging, found, _lock: lock };
        store.clear_staging()?;
        fs_err::create_dir(store.staging.folder())?;
        Ok((store, manifest))
    }

    pub fn folder(&self) -> &Path {
        &self.staging.corpus
    }

    /// Makes `manifest` the corpus, with the staged files that it names.
    pub fn commit(&self, manifest: &mut Manifest) -> Result<()> {
        let folder = self.folder();
        manifest.recordings.sort_by(|a, b| a.id.cmp(&b.id));
        manifest.stats = Stats::sum(manifest.recordings.iter().map(|entry| &entry.stats));
        KINDS.iter().try_for_each(|kind| fs_err::create_dir_all(folder.join(kind.folder)))?;
        for file in manifest.files() {
            if let Ok(staged) = file.found_in(&self.staging.folder()) {
                fs_err::rename(staged, file.path_in(folder)?)?;
            }
        }
        KINDS.iter().for_each(|kind| document::sync_name(&folder.join(kind.folder).join("any")));
        manifest.write(folder)?;
        self.remove_dead_files(manifest)
    }

    pub fn remove_dead_files(&self, committed: &Manifest) -> Result<()> {
        let mut dead = strays(self.folder(), committed)?.into_iter().filter(|stray| stray.is_ours);
        Ok(dead.try_for_each(|stray| fs_err::remove_file(stray.path))?)
    }

    fn clear_staging(&self) -> Result<()> {
        if self.staging.folder().exists() {
            fs_err::remove_dir_all(self.staging.folder())?;
        }
        Ok(())
    }
}

/// A table or video that the manifest does not name.
pub struct Stray {
    pub path: PathBuf,
    /// It is named as ours are, so a curation that was cut off left it.
    pub is_ours: bool,
}

pub fn strays(corpus: &Path, manifest: &Manifest) -> Result<Vec<Stray>> {
    let live: HashSet<&str> = manifest.files().map(|file| file.path.as_str()).collect();
    let mut strays = Vec::new();
    for kind in KINDS.iter().filter(|kind| corpus.join(kind.folder).is_dir()) {
        for file in fs_err::read_dir(corpus.join(kind.folder))? {
            let (path, is_live) =
                (file?.path(), |name: &str| live.contains(&*format!("{}/{name}", kind.folder)));
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(kind.extension) && !name.starts_with('.') && !is_live(&name) {
                strays.push(Stray { is_ours: kind.could_have_named(&name), path });
            }
        }
    }
    Ok(strays)
}

impl Drop for Store {
    /// Only tidies, so errors can pass: the next curation clears the staging folder again.
    fn drop(&mut self) {
        let _ = self.clear_staging();
        if self.found.is_free() && !self.folder().join(STEPS.folder).exists() {
            let _ = fs_err::remove_file(self.folder().join(Manifest::FILE));
            if self.found == Holds::Nothing {
                let _ = fs_err::remove_dir(self.folder());
            }
        }
    }
}
