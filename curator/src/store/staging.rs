//! New files, which are named after their content and so never replace live ones.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use playtrace_schemas::{
    corpus::{Entry, LiveFile, Table, TableWriter, sha256_of_file},
    document,
};
use playtrace_storage::{Lease, Location};
use tempfile::TempDir;

use super::live::{Live, seal_ns};

pub const EPISODES: Kind = Kind { folder: "episodes", extension: "parquet" };
pub const STEPS: Kind = Kind { folder: "steps", extension: "parquet" };
pub const VIDEO: Kind = Kind { folder: "video", extension: "mp4" };
pub const EVIDENCE: Kind = Kind { folder: "evidence", extension: "parquet" };
pub const EVENTS: Kind = Kind { folder: "events", extension: "parquet" };
pub const CLIPS: Kind = Kind { folder: "clips", extension: "parquet" };
pub const KINDS: [Kind; 6] = [EPISODES, STEPS, VIDEO, EVIDENCE, EVENTS, CLIPS];

const HASH_DIGITS: usize = 12;
const MAX_STEM: usize = 96;

#[derive(Clone, Copy)]
pub struct Kind {
    pub folder: &'static str,
    pub extension: &'static str,
}

impl Kind {
    /// The parts of a file's name, if [`Staging::seal`] could have given it: what stands for its
    /// recording's id, and the first digits of its checksum.
    pub fn stem_and_hash(self, name: &str) -> Option<(&str, &str)> {
        let (stem, hash) =
            name.strip_suffix(self.extension)?.strip_suffix('.')?.rsplit_once('-')?;
        let is_hash = hash.len() == HASH_DIGITS && hash.bytes().all(|c| c.is_ascii_hexdigit());
        is_hash.then_some((stem, hash))
    }
}

/// Where any thread writes files, until a commit moves them in.
pub struct Staging {
    pub(super) folder: PathBuf,
    pub(super) live: Arc<Live>,
    drafts: AtomicUsize,
}

impl Staging {
    pub fn new(folder: PathBuf, live: Arc<Live>) -> Self {
        Self { folder, live, drafts: AtomicUsize::new(0) }
    }

    /// Another within it, for work whose files must not meet others of the same content.
    pub fn nested(&self) -> Result<(Self, TempDir)> {
        let folder = TempDir::new_in(&self.folder)?;
        Ok((Self::new(folder.path().into(), self.live.clone()), folder))
    }

    /// Where the corpus is.
    pub fn place(&self) -> &Location {
        &self.live.place
    }

    /// A path that nothing else has.
    pub fn draft(&self) -> PathBuf {
        self.folder.join(self.drafts.fetch_add(1, Ordering::Relaxed).to_string())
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
        let stem: String = recording_id.chars().map(safe).take(MAX_STEM).collect();
        let path = format!("{}/{stem}-{}.{}", kind.folder, &sha256[..HASH_DIGITS], kind.extension);
        fs_err::create_dir_all(self.folder.join(kind.folder))?;
        fs_err::rename(draft, self.folder.join(&path))?;
        Ok(LiveFile { path, sha256 })
    }

    /// Takes in a file that was sealed elsewhere, and leaves it there too.
    pub fn adopt(&self, file: &LiveFile, from: &Live) -> Result<()> {
        if let (Location::Remote(from, _), Location::Remote(to, _)) = (&from.place, self.place()) {
            from.copy(&file.path, to)?;
            self.live.add(&file.path);
            return Ok(());
        }
        let (original, draft, path) = (from.find(file)?, self.draft(), file.path_in(&self.folder)?);
        fs_err::hard_link(&*original, &draft)
            .or_else(|_| fs_err::copy(&*original, &draft).map(drop))?;
        fs_err::create_dir_all(path.with_file_name(""))?;
        Ok(fs_err::rename(draft, path)?)
    }

    /// Moves a sealed file out.
    pub fn hand_over(&self, file: &LiveFile, to: &Location) -> Result<()> {
        to.send(file, &self.folder)?;
        Ok(fs_err::remove_file(file.path_in(&self.folder)?)?)
    }

    /// Where a file is now, staged or live.
    pub fn find(&self, file: &LiveFile) -> Result<Lease> {
        file.found_in(&self.folder).map(Lease::from).or_else(|_| self.live.find(file))
    }

    pub fn has(&self, file: &LiveFile) -> bool {
        file.found_in(&self.folder).is_ok() || self.live.has(file)
    }

    /// Always checked, as every label is made from it.
    pub fn evidence_of(&self, entry: &Entry) -> Result<Lease> {
        let file =
            entry.evidence.as_ref().context("it has no evidence to label from; curate it again")?;
        file.found_in(&self.folder).map(Lease::from).or_else(|_| self.place().verified(file))
    }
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
