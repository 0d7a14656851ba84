//! Subsets: selections of steps that are frozen with the labels that they had.
//!
//! A subset copies no file. It stores the entries of its recordings as they were, and the corpus
//! keeps every file that such an entry names.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use anyhow::{Context, Result};
use arrow_schema::{DataType, DataType::Utf8, Field};
use serde::{Deserialize, Serialize};

use super::{
    Clips, Entry, LiveFile, Manifest, Selection, Settings, Stats, Table, read_table, required,
};

/// What `corpus.json` says of a subset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subset {
    pub name: String,
    /// The day on which it was frozen, in UTC.
    pub created: String,
    /// The filters that chose its steps. They are only a description, and are never applied again.
    pub selection: Selection,
    /// The corpus's settings when the subset was frozen.
    pub settings: Settings,
    pub recordings: usize,
    pub steps: u64,
    pub duration_ns: i64,
    /// The number of steps that have since been erased or forgotten.
    pub removed_steps: u64,
    /// A table of [`FrozenRecording`]s.
    pub file: LiveFile,
    pub clips: Option<Clips>,
}

impl Subset {
    /// Sets the totals to those of the selected steps of `entries`.
    pub fn count(&mut self, entries: &[Entry]) {
        let duration_ns = |entry: &Entry| entry.rate.start_ns(entry.selected_steps() as i64);
        self.recordings = entries.len();
        self.steps = entries.iter().map(Entry::selected_steps).sum();
        self.duration_ns = entries.iter().map(duration_ns).sum();
    }

    pub fn files(&self) -> impl Iterator<Item = &LiveFile> {
        [&self.file].into_iter().chain(self.clips.iter().map(|clips| &clips.file))
    }
}

/// The games, builds, testers and recordings that a corpus has. An unknown build is the empty text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CorpusNames {
    pub games: BTreeSet<String>,
    pub builds: BTreeSet<String>,
    pub testers: BTreeSet<String>,
    pub recording_ids: BTreeSet<String>,
}

impl CorpusNames {
    pub fn new(entries: &[Entry]) -> Self {
        let values = |field: fn(&Entry) -> &str| {
            let distinct: BTreeSet<&str> = entries.iter().map(field).collect();
            distinct.into_iter().map(String::from).collect()
        };
        Self {
            games: values(|entry| &entry.game),
            builds: values(|entry| entry.build().unwrap_or_default()),
            testers: values(|entry| &entry.tester),
            recording_ids: values(|entry| &entry.id),
        }
    }

    /// Whether `id` is, or begins, the id of one of the recordings or of one of their episodes.
    pub fn has_id(&self, id: &str) -> bool {
        let mut later = self.recording_ids.range(id.to_owned()..);
        later.next().is_some_and(|known| known.starts_with(id))
            || Entry::id_from_episode(id).is_some_and(|id| self.recording_ids.contains(id))
    }
}

/// One recording of a subset. A commit reads only `files`, to learn which files it must keep.
#[derive(Serialize, Deserialize)]
pub struct FrozenRecording {
    /// The subset's name, by which `rebuild` finds it again.
    pub subset: String,
    /// The entry's files, each with its [name](LiveFile::name) for a path.
    pub files: Vec<LiveFile>,
    /// The [`Entry`], as JSON.
    pub entry: String,
}

impl Table for FrozenRecording {
    fn fields() -> Vec<Field> {
        let file = DataType::Struct(vec![required("path", Utf8), required("sha256", Utf8)].into());
        let files = required("files", DataType::new_list(file, true));
        vec![required("subset", Utf8), files, required("entry", Utf8)]
    }
}

impl FrozenRecording {
    pub fn new(subset: &str, entry: &Entry) -> Result<Self> {
        let files = entry.files().map(|file| file.in_folder("")).collect();
        Ok(Self { subset: subset.into(), files, entry: serde_json::to_string(entry)? })
    }

    /// Reads a subset's table. Each file of an entry gets the path that it has among `live` files.
    pub fn read_entries<'a>(
        table: &Path,
        live: impl Iterator<Item = &'a LiveFile>,
    ) -> Result<Vec<Entry>> {
        let by_name: HashMap<&str, &LiveFile> = live.map(|file| (file.name(), file)).collect();
        let mut entries = Vec::new();
        read_table(table, |row: Self| {
            let mut entry: Entry = serde_json::from_str(&row.entry)
                .with_context(|| format!("{} is damaged", table.display()))?;
            for file in entry.files_mut() {
                by_name.get(file.name()).inspect(|now| file.path.clone_from(&now.path));
            }
            entries.push(entry);
            Ok(())
        })?;
        Ok(entries)
    }
}

impl Manifest {
    /// Finds a subset by its name. `corpus` names the corpus in the error.
    pub fn subset(&self, name: &str, corpus: &Path) -> Result<&Subset> {
        self.subsets.iter().find(|subset| subset.name == name).with_context(|| {
            let names: Vec<&str> = self.subsets.iter().map(|subset| &*subset.name).collect();
            let remedy = match names.is_empty() {
                true => "make one with `playtrace subset`".into(),
                false => format!("choose from: {}", names.join(", ")),
            };
            format!("{} has no subset {name}; {remedy}", corpus.display())
        })
    }

    /// Returns the manifest by which a subset is read. `table` is where its file is on this machine.
    pub fn of_subset(&self, subset: &Subset, table: &Path) -> Result<Self> {
        let recordings = FrozenRecording::read_entries(table, self.files())?;
        Ok(Self {
            settings: subset.settings,
            stats: Stats::sum(recordings.iter().map(|entry| &entry.stats)),
            profiles: self.profiles.clone(),
            team_profiles: self.team_profiles.clone(),
            clips: subset.clips.clone(),
            indexes: self.indexes.clone(),
            subset_name: Some(subset.name.clone()),
            corpus_names: CorpusNames::new(&self.recordings),
            recordings,
            ..Self::default()
        })
    }
}
