//! People's edits: `corrections/*.jsonl`, a line for each. Curation reads them and never writes.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::sha256_of;
use crate::{Mode, document::write_atomically, text};

const FOLDER: &str = "corrections";
const EXTENSION: &str = "jsonl";

/// It holds for the steps that start from `start_ns` and before `end_ns`, at any rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub version: u32,
    pub recording_id: String,
    pub start_ns: i64,
    pub end_ns: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclude: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
}

impl Correction {
    pub const VERSION: u32 = 1;

    pub fn covers(&self, t_ns: i64) -> bool {
        (self.start_ns..self.end_ns).contains(&t_ns)
    }

    /// Adds it after its recording's other corrections.
    pub fn append(&self, corpus: &Path) -> Result<()> {
        let holds_its_recording =
            |lines: &[Self]| lines.iter().any(|line| line.recording_id == self.recording_id);
        let mut stored = read_all(corpus)?.into_iter();
        let (path, mut lines) =
            stored.rfind(|(_, lines)| holds_its_recording(lines)).unwrap_or_else(|| {
                let name =
                    format!("{}.{EXTENSION}", &sha256_of(self.recording_id.as_bytes())[..16]);
                (corpus.join(FOLDER).join(name), Vec::new())
            });
        lines.push(self.clone());
        fs_err::create_dir_all(corpus.join(FOLDER))?;
        write(&path, &lines)
    }

    fn parse(line: &str) -> Result<Self> {
        let correction: Self = serde_json::from_str(line)?;
        ensure!(correction.version <= Self::VERSION, "it needs a newer playtrace");
        ensure!(correction.start_ns < correction.end_ns, "it ends before it starts");
        Ok(correction)
    }
}

/// By recording, in the order of files' names and then of lines. The last one wins.
#[derive(Default)]
pub struct Corrections(BTreeMap<String, Vec<Correction>>);

impl Corrections {
    pub fn read(corpus: &Path) -> Result<Self> {
        let mut all = Self::default();
        for correction in read_all(corpus)?.into_iter().flat_map(|(_, lines)| lines) {
            all.0.entry(correction.recording_id.clone()).or_default().push(correction);
        }
        Ok(all)
    }

    pub fn of(&self, recording_id: &str) -> &[Correction] {
        self.0.get(recording_id).map_or(&[], Vec::as_slice)
    }

    pub fn recording_ids(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// Deletes those of some recordings, and no others.
    pub fn erase(corpus: &Path, is_erased: impl Fn(&str) -> bool) -> Result<()> {
        for (path, lines) in read_all(corpus)? {
            let (erased, kept): (Vec<_>, Vec<_>) =
                lines.into_iter().partition(|line| is_erased(&line.recording_id));
            match (erased.len(), kept.len()) {
                (0, _) => {}
                (_, 0) => fs_err::remove_file(path)?,
                _ => write(&path, &kept)?,
            }
        }
        Ok(())
    }
}

fn read_all(corpus: &Path) -> Result<Vec<(PathBuf, Vec<Correction>)>> {
    let (folder, mut paths) = (corpus.join(FOLDER), Vec::new());
    if folder.is_dir() {
        for entry in fs_err::read_dir(folder)? {
            let entry = entry?;
            let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            let path = entry.path();
            if !hidden && path.extension().is_some_and(|end| end.eq_ignore_ascii_case(EXTENSION)) {
                paths.push(path);
            }
        }
    }
    paths.sort();
    paths.into_iter().map(|path| read(&path).map(|lines| (path, lines))).collect()
}

fn read(path: &Path) -> Result<Vec<Correction>> {
    let text = text::read(path)?;
    let parse = |(line, number): (&str, usize)| {
        Correction::parse(line).with_context(|| {
            format!("line {number} of {} is no correction; mend or delete it", path.display())
        })
    };
    text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(parse).collect()
}

fn write(path: &Path, corrections: &[Correction]) -> Result<()> {
    let mut text = String::new();
    for correction in corrections {
        text += &(serde_json::to_string(correction)? + "\n");
    }
    write_atomically(path, |partial| Ok(fs_err::write(partial, text)?))
}
