//! People's edits to a corpus, stored one to a line in `corrections/*.jsonl`.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Entry, Manifest, ScreenAnswer, Step};
use crate::{
    Mode, Rate, checksum::sha256_of, document::write_atomically, limits::DOCUMENT_BYTES, text,
};

const EXTENSION: &str = "jsonl";

/// When a step starts, and when its picture was captured.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct StepTime {
    pub t_ns: i64,
    pub frame_t_ns: Option<i64>,
}

impl StepTime {
    /// The columns of the steps table that hold these times.
    pub const COLUMNS: [&str; 2] = ["t_ns", "frame_t_ns"];

    /// The capture time of the step's picture, or the step's start if it has no picture.
    pub fn picture_ns(self) -> i64 {
        self.frame_t_ns.unwrap_or(self.t_ns)
    }
}

impl From<&Step> for StepTime {
    fn from(step: &Step) -> Self {
        Self { t_ns: step.t_ns, frame_t_ns: step.frame_t_ns }
    }
}

/// An edit of the time from `start_ns` to just before `end_ns`. It names times and not steps, so
/// that it holds at any rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub version: u32,
    pub recording_id: String,
    pub start_ns: i64,
    pub end_ns: i64,
    /// The capture times of the first and last pictures that were corrected. A cut or another rate
    /// moves the steps, and the mode must stay on these pictures.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pictures_ns: Option<[i64; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// If this is set, the mode holds for the whole screen that the steps show, in every recording.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screen: Option<ScreenAnswer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclude: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// What a person has noted of the steps, such as the bug at a mark. An empty note removes one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The steps are removed from the corpus for good.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erase: bool,
}

impl Correction {
    pub(crate) const VERSION: u32 = 4;
    pub const FOLDER: &str = "corrections";

    /// Returns a correction that covers these steps of an episode, and changes nothing yet.
    pub fn for_steps(
        recording_id: &str,
        episode: &[StepTime],
        rate: Rate,
        steps: Range<usize>,
    ) -> Self {
        let first = episode[steps.start];
        let last = episode[steps.end - 1];
        Self {
            version: Self::VERSION,
            recording_id: recording_id.into(),
            start_ns: first.t_ns,
            end_ns: episode.get(steps.end).map_or(last.t_ns + rate.start_ns(1), |next| next.t_ns),
            pictures_ns: Some([first.picture_ns(), last.picture_ns()]),
            mode: None,
            screen: None,
            exclude: None,
            task: None,
            note: None,
            erase: false,
        }
    }

    pub fn covers(&self, t_ns: i64) -> bool {
        (self.start_ns..self.end_ns).contains(&t_ns)
    }

    /// The mode that this correction gives to a step, if any.
    pub fn mode_at(&self, step: StepTime, rate: Rate) -> Option<Mode> {
        self.mode.filter(|_| match self.pictures_ns {
            Some([first_ns, last_ns]) => {
                (first_ns..=last_ns).contains(&step.picture_ns()) && self.overlaps(step.t_ns, rate)
            }
            None => self.covers(step.t_ns),
        })
    }

    /// `Some(true)` if this correction excludes the step that starts at `t_ns`, and `Some(false)`
    /// if it includes the step again. Any overlap excludes a step, so excluded time stays out at a
    /// lower rate.
    pub fn exclusion_at(&self, t_ns: i64, rate: Rate) -> Option<bool> {
        match self.exclude {
            Some(false) if !self.erase => self.covers(t_ns).then_some(false),
            None if !self.erase => None,
            _ => self.overlaps(t_ns, rate).then_some(true),
        }
    }

    /// Fills in a missing `pictures_ns` from `steps`, which must be in order of time.
    pub fn pin_to_pictures(&mut self, steps: &[StepTime]) {
        let [start, end] = [self.start_ns, self.end_ns]
            .map(|edge_ns| steps.partition_point(|step| step.t_ns < edge_ns));
        if self.mode.is_some() && self.pictures_ns.is_none() && start < end {
            self.version = Self::VERSION;
            self.pictures_ns = Some([steps[start].picture_ns(), steps[end - 1].picture_ns()]);
        }
    }

    fn overlaps(&self, t_ns: i64, rate: Rate) -> bool {
        t_ns < self.end_ns && self.start_ns < t_ns + rate.start_ns(1)
    }

    fn parse(line: &str) -> Result<Self> {
        let correction: Self = serde_json::from_str(line).map_err(|cause| {
            let meant = crate::settings::suggestion_for(&cause.to_string());
            anyhow::anyhow!("{cause}.{meant}")
        })?;
        ensure!(correction.version <= Self::VERSION, "it needs a newer playtrace");
        ensure!(correction.start_ns < correction.end_ns, "it ends before it starts");
        Ok(correction)
    }

    /// Stores this correction after the others of its recording.
    pub fn append(&self, corpus: &Path) -> Result<()> {
        let mut stored = read_all(corpus)?;
        let folder = corpus.join(Self::FOLDER);
        let own_path = folder.join(file_name_for(&self.recording_id));
        let with_recording = stored.iter().rposition(|(_, lines)| {
            lines.iter().any(|line| line.recording_id == self.recording_id)
        });
        let index =
            with_recording.or_else(|| stored.iter().position(|(path, _)| *path == own_path));
        let (path, mut lines) = index.map_or((own_path, Vec::new()), |at| stored.swap_remove(at));
        lines.push(self.clone());
        fs_err::create_dir_all(folder)?;
        write(&path, &lines)
    }
}

/// All corrections of a corpus, in the order of their files' names and then of their lines. Where
/// two disagree, the later one wins.
#[derive(Default)]
pub struct Corrections {
    by_recording: BTreeMap<String, Vec<Correction>>,
    /// Each file's name, and the recordings that it has lines for.
    files: BTreeMap<String, BTreeSet<String>>,
}

impl Corrections {
    pub fn read(corpus: &Path) -> Result<Self> {
        let mut all = Self::default();
        for (path, lines) in read_all(corpus)? {
            all.add(&path, lines);
        }
        Ok(all)
    }

    /// Adds a file that was fetched from `path`. Files must come in the order of their names.
    pub fn add_file(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        if is_corrections_file(path) {
            let bytes = text::read_bytes(content, path, DOCUMENT_BYTES)?;
            self.add(path, parse(&text::decode(&bytes, path)?, path)?);
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, lines: Vec<Correction>) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.files.insert(name, lines.iter().map(|line| line.recording_id.clone()).collect());
        for line in lines {
            self.by_recording.entry(line.recording_id.clone()).or_default().push(line);
        }
    }

    pub fn for_recording(&self, recording_id: &str) -> &[Correction] {
        self.by_recording.get(recording_id).map_or(&[], Vec::as_slice)
    }

    /// A hash of a recording's corrections, or nothing if it has none.
    pub fn digest_of(&self, recording_id: &str) -> String {
        let json = |lines| serde_json::to_vec(lines).expect("they hold only text and numbers");
        let lines = self.by_recording.get(recording_id);
        lines.map(|lines| sha256_of(&json(lines))[..16].into()).unwrap_or_default()
    }

    /// The names of the files that hold a recording's corrections.
    pub fn files_of(&self, recording_id: &str) -> Vec<String> {
        if self.for_recording(recording_id).is_empty() {
            return Vec::new();
        }
        let holding = self.files.iter().filter(|(_, ids)| ids.contains(recording_id));
        holding.map(|(name, _)| name.clone()).collect()
    }

    /// Whether the entry's tables were made with the corrections that are stored now.
    pub fn are_applied_to(&self, entry: &Entry) -> bool {
        self.digest_of(&entry.id) == entry.labelling.corrections
    }

    /// The recordings whose tables were made with other corrections than are saved now.
    pub fn pending<'a>(&self, manifest: &'a Manifest) -> impl Iterator<Item = &'a Entry> {
        // Of a subset's corrections, a reader is given only the erasures that it still lacks.
        manifest.recordings.iter().filter(|entry| match manifest.subset_name {
            Some(_) => !self.for_recording(&entry.id).is_empty(),
            None => !self.are_applied_to(entry),
        })
    }

    /// Whether the saved corrections exclude the step that starts at `t_ns`. A reader leaves out
    /// such a step, and any that its table flags as excluded.
    pub fn exclude(&self, entry: &Entry, t_ns: i64) -> bool {
        let mut newest_first = self.for_recording(&entry.id).iter().rev();
        newest_first.find_map(|line| line.exclusion_at(t_ns, entry.rate)) == Some(true)
    }

    /// The task that the saved corrections give to the step that starts at `t_ns`.
    pub fn task_at(&self, entry: &Entry, t_ns: i64) -> Option<&str> {
        self.covering(entry, t_ns).find_map(|line| line.task.as_deref())
    }

    /// The latest note that is saved for the step that starts at `t_ns`. It is empty if it was
    /// removed.
    pub fn note_at(&self, entry: &Entry, t_ns: i64) -> Option<&str> {
        self.covering(entry, t_ns).find_map(|line| line.note.as_deref())
    }

    /// The corrections that cover a time, with the newest first.
    fn covering(&self, entry: &Entry, t_ns: i64) -> impl Iterator<Item = &Correction> {
        self.for_recording(&entry.id).iter().rev().filter(move |line| line.covers(t_ns))
    }

    /// Keeps only the corrections that reach into a subset: the erasures that it still lacks.
    pub fn keep_erasures_missing_from(&mut self, subset: &Manifest) {
        let mut all = std::mem::take(&mut self.by_recording);
        for Entry { id, redaction, .. } in &subset.recordings {
            let is_missing = |line: &Correction| {
                line.erase && !redaction.erased_ns.contains(&[line.start_ns, line.end_ns])
            };
            let missing: Vec<_> = all.remove(id).into_iter().flatten().filter(is_missing).collect();
            if !missing.is_empty() {
                self.by_recording.insert(id.clone(), missing);
            }
        }
    }

    /// The files, as paths within the corpus, whose corrections the tables have and which are gone.
    /// Removing a correction leaves its file, so these were lost, as in a partial copy.
    pub fn lost_files(&self, manifest: &Manifest) -> BTreeSet<String> {
        let mut expected = BTreeSet::new();
        for Entry { id, labelling, .. } in self.pending(manifest) {
            expected.extend(labelling.correction_files.iter().cloned());
            // A version 2 corpus does not name the files.
            let is_unnamed =
                !labelling.corrections.is_empty() && labelling.correction_files.is_empty();
            expected.extend(
                (is_unnamed && self.for_recording(id).is_empty()).then(|| file_name_for(id)),
            );
        }
        let lost = expected.into_iter().filter(|name| !self.files.contains_key(name));
        lost.map(|name| format!("{}/{name}", Correction::FOLDER)).collect()
    }

    /// Fails if any of the corpus's corrections have been [lost](Self::lost_files).
    pub fn ensure_none_lost(&self, manifest: &Manifest, corpus: &Path) -> Result<()> {
        let lost = Vec::from_iter(self.lost_files(manifest));
        ensure!(
            lost.is_empty(),
            "{} has lost the corrections in {}; restore the files from a copy, or, to give those \
             corrections up, create empty files of the same names",
            corpus.display(),
            lost.join(", ")
        );
        Ok(())
    }

    /// Whether any correction excludes or erases steps.
    pub fn has_exclusions(&self) -> bool {
        self.by_recording.values().flatten().any(|line| line.erase || line.exclude == Some(true))
    }

    pub fn recording_ids(&self) -> impl Iterator<Item = &String> {
        self.by_recording.keys()
    }

    /// Deletes the corrections of some recordings, and any file that this leaves empty.
    pub fn erase(corpus: &Path, is_erased: impl Fn(&str) -> bool) -> Result<()> {
        for (path, mut lines) in read_all(corpus)? {
            let count = lines.len();
            lines.retain(|line| !is_erased(&line.recording_id));
            match lines.len() {
                kept if kept == count => {}
                0 => fs_err::remove_file(path)?,
                _ => write(&path, &lines)?,
            }
        }
        Ok(())
    }

    /// Deletes the correction at this index of [`Self::for_recording`].
    pub fn remove(corpus: &Path, recording_id: &str, index: usize) -> Result<()> {
        let mut indices = 0..;
        Self::rewrite(corpus, |line| {
            line.recording_id != recording_id || indices.next() != Some(index)
        })
    }

    /// Lets `edit` change each stored correction, and keeps those for which it returns true.
    pub fn rewrite(corpus: &Path, mut edit: impl FnMut(&mut Correction) -> bool) -> Result<()> {
        for (path, stored) in read_all(corpus)? {
            let mut edited = stored.clone();
            edited.retain_mut(&mut edit);
            if edited != stored {
                write(&path, &edited)?;
            }
        }
        Ok(())
    }
}

fn file_name_for(recording_id: &str) -> String {
    format!("{}.{EXTENSION}", &sha256_of(recording_id.as_bytes())[..16])
}

fn is_corrections_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        && path.extension().is_some_and(|end| end.eq_ignore_ascii_case(EXTENSION))
}

fn read_all(corpus: &Path) -> Result<Vec<(PathBuf, Vec<Correction>)>> {
    let folder = corpus.join(Correction::FOLDER);
    let mut paths = Vec::new();
    if folder.is_dir() {
        for entry in fs_err::read_dir(folder)? {
            paths.extend(Some(entry?.path()).filter(|path| is_corrections_file(path)));
        }
    }
    paths.sort();
    let read = |path: PathBuf| parse(&text::read(&path)?, &path).map(|lines| (path, lines));
    paths.into_iter().map(read).collect()
}

fn parse(text: &str, path: &Path) -> Result<Vec<Correction>> {
    let parse_line = |(line, number): (&str, usize)| {
        Correction::parse(line).with_context(|| {
            format!("line {number} of {} is no correction; mend or delete it", path.display())
        })
    };
    text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(parse_line).collect()
}

fn write(path: &Path, corrections: &[Correction]) -> Result<()> {
    let mut text = String::new();
    for correction in corrections {
        text += &(serde_json::to_string(correction)? + "\n");
    }
    write_atomically(path, |partial| Ok(fs_err::write(partial, text)?))
}
