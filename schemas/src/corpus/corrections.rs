//! People's edits as they are stored: `corrections/*.jsonl`, a line for each.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{Correction, Entry, Manifest, sha256_of};
use crate::{document::write_atomically, limits::DOCUMENT_BYTES, text};

const EXTENSION: &str = "jsonl";

/// By recording, in the order of files' names and then of lines. The last one wins.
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
            self.add(path, parse(&text::decode(content, path, DOCUMENT_BYTES)?, path)?);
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

    /// Whether its tables were made with the corrections that it has now.
    pub fn are_applied_to(&self, entry: &Entry) -> bool {
        self.digest_of(&entry.id) == entry.labelling.corrections
    }

    /// The recordings whose tables were made with other corrections than are saved now.
    pub fn pending<'a>(&self, manifest: &'a Manifest) -> impl Iterator<Item = &'a Entry> {
        manifest.recordings.iter().filter(|entry| !self.are_applied_to(entry))
    }

    /// Whether the saved corrections exclude the step that starts at `t_ns`. A reader leaves out
    /// such a step, and any that its table flags as excluded.
    pub fn exclude(&self, entry: &Entry, t_ns: i64) -> bool {
        let mut newest_first = self.for_recording(&entry.id).iter().rev();
        newest_first.find_map(|line| line.exclusion_at(t_ns, entry.rate)) == Some(true)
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

    /// Whether any of them excludes or erases steps.
    pub fn has_exclusions(&self) -> bool {
        self.by_recording.values().flatten().any(|it| it.erase || it.exclude == Some(true))
    }

    pub fn recording_ids(&self) -> impl Iterator<Item = &String> {
        self.by_recording.keys()
    }

    /// Deletes those of some recordings, and any file that this leaves empty.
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

    /// Deletes the one at this place among those [`Self::of`] its recording.
    pub fn remove(corpus: &Path, recording_id: &str, place: usize) -> Result<()> {
        let mut places = 0..;
        Self::rewrite(corpus, |line| {
            line.recording_id != recording_id || places.next() != Some(place)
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

impl Correction {
    /// Stores it after its recording's other corrections.
    pub fn append(&self, corpus: &Path) -> Result<()> {
        let mut stored = read_all(corpus)?;
        let folder = corpus.join(Self::FOLDER);
        let own_path = folder.join(file_name_for(&self.recording_id));
        let with_recording = stored.iter().rposition(|(_, lines)| {
            lines.iter().any(|line| line.recording_id == self.recording_id)
        });
        let place = with_recording.or_else(|| stored.iter().position(|(it, _)| *it == own_path));
        let (path, mut lines) = place.map_or((own_path, Vec::new()), |at| stored.swap_remove(at));
        lines.push(self.clone());
        fs_err::create_dir_all(folder)?;
        write(&path, &lines)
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
    let (folder, mut paths) = (corpus.join(Correction::FOLDER), Vec::new());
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
