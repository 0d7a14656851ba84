//! A corpus: `corpus.json`, and for each recording its tables, its video and its audio.

mod corrections;
mod crop;
mod derived;
mod entry;
pub mod flag;
mod inferred;
mod input_source;
mod redaction;
mod rows;
mod screens;
mod selection;
mod stats;
mod subset;
mod summary;
mod table;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use corrections::{Correction, Corrections, StepTime};
pub use crop::Crop;
pub use derived::{Index, IndexPart, Pack};
pub use entry::*;
pub use inferred::{InferredInput, InputAudit, InputModel};
pub use input_source::{InputSource, PerInputSource};
pub use redaction::Redaction;
pub use rows::{Clip, Episode, GUI_CLOSE, GUI_OPEN, Split, SplitBy, Step};
pub use screens::{Screen, ScreenAnswer, ScreenExample, ScreenLabel, ScreenSummary};
pub use selection::{DateRange, SelectedEpisodes, Selection, SelectionError, Selector, StepSpan};
pub use stats::{LedgerRow, ModeStats, Moments, Stats, Status, StepLedger};
pub use subset::{CorpusNames, FrozenRecording, Subset};
pub use summary::{CorpusSummary, DoubtfulGame, LedgerLine, SyncLine};
pub use table::{
    Table, TableWriter, column, conform, optional, read_batches, read_columns, read_rows,
    read_table, required,
};

use crate::{
    Rate, Size,
    document::Document,
    folder::{self, FolderKind},
    profile::Profile,
};

pub const DEFAULT_RATE: Rate = Rate::hz(20);
pub const DEFAULT_SIZE: Size = Size::new(224, 224);
/// This folder holds frames as RGB, in a corpus prepared for a machine without FFmpeg.
pub const DECODED_FOLDER: &str = "decoded";

/// A second copy of `corpus.json`, for `rebuild` to recover what the tables do not say.
pub const BACKUP_FILE: &str = "corpus.backup.json";

/// The content of `corpus.json`. Fields that have a default are absent in version 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub settings: Settings,
    /// The sum over all recordings.
    pub stats: Stats,
    /// The profiles that `--game` gave as files.
    #[serde(default)]
    pub profiles: Vec<Profile>,
    /// The games of the team's `playtrace.toml`, as it was when inputs were last curated with one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub team_profiles: Vec<Profile>,
    /// The names that `--camera` has given, the newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cameras: Vec<String>,
    /// Hashes of the testers and recordings that must never be curated again. A tester's hash is
    /// keyed, and the corpus does not hold the key.
    #[serde(default)]
    pub forgotten: BTreeSet<String>,
    /// A hash of the index of landmarks in which duplicates were last searched for.
    #[serde(default)]
    pub duplicates_digest: String,
    #[serde(default)]
    pub clips: Option<Clips>,
    /// The files in which the tables of small recordings are joined, for readers that use a glob.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packs: Vec<Pack>,
    /// The indexes, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub indexes: BTreeMap<String, Index>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subsets: Vec<Subset>,
    /// The files that the recordings no longer use, and that subsets still do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retained: Vec<LiveFile>,
    /// This is set if the manifest describes a subset, and not the whole corpus.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subset_name: Option<String>,
    /// In a subset's manifest, these are the names that its corpus has. A filter may use any of them.
    #[serde(skip)]
    pub corpus_names: CorpusNames,
    /// The recordings, in order of id.
    pub recordings: Vec<Entry>,
}

impl Document for Manifest {
    const FILE: &'static str = folder::CORPUS_FILE;
    const FORMAT: &'static str = "playtrace-corpus";
    const VERSION: u32 = 7;
    const CHECKSUM_SINCE: Option<u32> = Some(3);
    /// Each recording is on a line of its own.
    const INDENTED_LEVELS: usize = 2;
    const REMEDY: &'static str = "run `playtrace rebuild` on the corpus";
}

impl Manifest {
    /// Returns a warning if the corpus has recordings from before version 3, which may hold typed
    /// text.
    pub fn unsearched_warning(&self) -> Option<String> {
        let is_unsearched = |entry: &&Entry| {
            entry.origin.player.is_none() && entry.may_be_by_tester() && !entry.redaction.typing
        };
        let count = self.recordings.iter().filter(is_unsearched).count();
        (count > 0).then(|| {
            format!(
                "recordings that may hold typed passwords, as they were curated before those were \
                 searched for: {count}; curate their sources into the corpus again"
            )
        })
    }

    pub fn open(folder: &Path) -> Result<Self> {
        folder::expect(folder, FolderKind::Corpus, "give a corpus, as made by `playtrace curate`")?;
        Self::read(folder)
    }

    pub fn files(&self) -> impl Iterator<Item = &LiveFile> {
        let clips = self.clips.iter().map(|clips| &clips.file);
        let packs = self.packs.iter().flat_map(Pack::files);
        let indexes = self.indexes.values().flat_map(Index::files);
        let subsets = self.subsets.iter().flat_map(Subset::files).chain(&self.retained);
        let recordings = self.recordings.iter().flat_map(Entry::files);
        recordings.chain(clips).chain(packs).chain(indexes).chain(subsets)
    }
}

/// The settings that later curations use unless they are given others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Without a rate, sources that come in steps keep their own, and others get [`DEFAULT_RATE`].
    pub rate: Option<Rate>,
    pub size: Size,
    pub split_by: SplitBy,
    pub clip_budget: u32,
}

impl Settings {
    /// Returns the settings under which the entries stay as they are.
    pub fn inferred_from(entries: &[Entry]) -> Self {
        // A rebuilt entry with no logged step counts as a plain video, though it may not be one.
        let by_recording = entries.iter().all(|entry| {
            entry.split == entry.split_for(SplitBy::Recording, "")
                || entry.split == Split::from_id(&entry.id)
        });
        Self {
            size: entries.first().map_or(DEFAULT_SIZE, |entry| entry.size),
            split_by: if by_recording { SplitBy::Recording } else { SplitBy::Tester },
            ..Self::default()
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self { rate: None, size: DEFAULT_SIZE, split_by: SplitBy::Recording, clip_budget: 200_000 }
    }
}

/// The index of clips, which is one table for the whole corpus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clips {
    pub file: LiveFile,
    pub count: u64,
    /// A hash of the events and the budget that they were chosen from.
    pub digest: String,
}
