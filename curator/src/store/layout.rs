//! The folders of a corpus, and the names of the files in them.

use std::collections::HashSet;

use playtrace_schemas::corpus::{LiveFile, Manifest};

pub const EPISODES: FileKind = FileKind { folder: "episodes", extension: "parquet" };
pub const STEPS: FileKind = FileKind { folder: "steps", extension: "parquet" };
pub const VIDEO: FileKind = FileKind { folder: "video", extension: "mp4" };
pub const AUDIO: FileKind = FileKind { folder: "audio", extension: "mka" };
pub const EVIDENCE: FileKind = FileKind { folder: "evidence", extension: "parquet" };
pub const EVENTS: FileKind = FileKind { folder: "events", extension: "parquet" };
pub const CLIPS: FileKind = FileKind { folder: "clips", extension: "parquet" };
pub const INDEX: FileKind = FileKind { folder: "index", extension: "parquet" };
pub const INFERRED: FileKind = FileKind { folder: "inferred", extension: "parquet" };
pub const SUBSETS: FileKind = FileKind { folder: "subsets", extension: "parquet" };
/// Every corpus has the folders of these kinds, even when they are empty.
pub const MAIN_KINDS: [FileKind; 6] = [EPISODES, STEPS, VIDEO, EVIDENCE, EVENTS, CLIPS];
pub const KINDS: [FileKind; 10] =
    [EPISODES, STEPS, VIDEO, AUDIO, EVIDENCE, EVENTS, CLIPS, INDEX, INFERRED, SUBSETS];
/// The folders of a recording's tables are in these two folders as well.
const OUTSIDE_GLOBS: [&str; 2] = [LiveFile::PER_RECORDING, LiveFile::RETAINED];

/// The name of a pack's file is this, followed by the prefix of its group.
pub const PACK_STEM: &str = "packed-recordings-";
const HASH_DIGITS: usize = 12;
const MAX_STEM_LENGTH: usize = 96;

#[derive(Clone, Copy, PartialEq)]
pub struct FileKind {
    pub folder: &'static str,
    extension: &'static str,
}

impl FileKind {
    /// Returns the path that a file with this checksum has within a corpus.
    pub fn path(self, recording_id: &str, sha256: &str) -> String {
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
        let stem: String = recording_id.chars().map(safe).take(MAX_STEM_LENGTH).collect();
        format!("{}/{stem}-{}.{}", self.folder, &sha256[..HASH_DIGITS], self.extension)
    }
}

/// The parts of a path that [`FileKind::path`] made.
pub struct FileName<'a> {
    pub kind: FileKind,
    /// The stem stands for the recording's id.
    pub stem: &'a str,
    /// The first digits of the file's checksum.
    pub hash: &'a str,
}

impl<'a> FileName<'a> {
    /// Returns `None` unless playtrace could have given a file this path within a corpus.
    pub fn parse(path: &'a str) -> Option<Self> {
        let (kind, file) = match_glob(path)?;
        let (stem, hash) =
            file.strip_suffix(kind.extension)?.strip_suffix('.')?.rsplit_once('-')?;
        let is_hash = hash.len() == HASH_DIGITS && hash.bytes().all(|c| c.is_ascii_hexdigit());
        is_hash.then_some(Self { kind, stem, hash })
    }

    /// Whether the file holds the rows of many recordings.
    pub fn is_shared(&self) -> bool {
        self.is_pack() || [INDEX, SUBSETS].contains(&self.kind)
    }

    pub fn is_pack(&self) -> bool {
        let prefix = self.stem.strip_prefix(PACK_STEM);
        prefix.is_some_and(|bits| bits.bytes().all(|bit| matches!(bit, b'0' | b'1')))
    }
}

/// Lists every folder that may hold a file which the manifest names.
pub fn folders() -> impl Iterator<Item = String> {
    let tables = |outer| [EPISODES, STEPS, EVENTS].map(|kind| format!("{outer}{}", kind.folder));
    KINDS
        .into_iter()
        .map(|kind| kind.folder.into())
        .chain(OUTSIDE_GLOBS.into_iter().flat_map(tables))
}

pub fn is_ours(path: &str) -> bool {
    FileName::parse(path).is_some()
}

/// Returns the tables and videos among `paths` that the manifest does not name.
pub fn strays<'a>(paths: &'a [String], manifest: &Manifest) -> Vec<&'a String> {
    let live: HashSet<&String> = manifest.files().map(|file| &file.path).collect();
    paths.iter().filter(|path| !live.contains(path) && match_glob(path).is_some()).collect()
}

/// Splits a path into its kind and file name, if it is in the folder of that kind of file.
fn match_glob(path: &str) -> Option<(FileKind, &str)> {
    let path = OUTSIDE_GLOBS.iter().find_map(|folder| path.strip_prefix(folder)).unwrap_or(path);
    let (folder, file) = path.split_once('/').filter(|(_, file)| !file.contains(['/', '\\']))?;
    let kind = KINDS.into_iter().find(|kind| kind.folder == folder)?;
    (file.ends_with(kind.extension) && !file.starts_with('.')).then_some((kind, file))
}
