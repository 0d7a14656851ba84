//! Which inputs are new, which are unchanged and which are copies, before any is decoded.
//!
//! A recording enters once, however many copies of it there are, so that no split shares it.

use std::{
    cmp::Reverse,
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context, Result, anyhow};
use playtrace_schemas::{
    corpus::{Entry, Origin, sha256_of, sha256_of_file},
    progress::Progress,
};
use rayon::prelude::*;

use crate::{
    Failure, guarded,
    timeline::{Input, Repairs},
};

/// Enough of a hash to notice any change.
const DIGITS: usize = 32;

pub struct Surveyed {
    pub input: Box<dyn Input>,
    pub id: String,
    pub content_id: Option<String>,
    pub origin: Origin,
    has_video: bool,
}

impl Surveyed {
    pub fn source(&self) -> String {
        self.input.path().display().to_string()
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.id].into_iter().chain(&self.content_id)
    }
}

/// Reads only the inputs whose files have been touched since they entered `stored`.
pub fn identify(
    inputs: Vec<Box<dyn Input>>,
    stored: &[Entry],
    progress: &dyn Progress,
) -> Vec<Result<Surveyed, Failure>> {
    progress.stage("checking", 0, inputs.len() as u64);
    let by_stamp: HashMap<&str, &Entry> =
        stored.iter().map(|entry| (&*entry.origin.stamp, entry)).collect();
    let hashes = FileHashes::default();
    let identify = |input: Box<dyn Input>| {
        let path = input.path().to_owned();
        let surveyed = guarded(|| identify_one(input, &by_stamp, &hashes));
        progress.advance("");
        surveyed.map_err(|cause| Failure::new(path, &cause))
    };
    inputs.into_par_iter().with_max_len(1).map(identify).collect()
}

fn identify_one(
    input: Box<dyn Input>,
    by_stamp: &HashMap<&str, &Entry>,
    hashes: &FileHashes,
) -> Result<Surveyed> {
    let (files, mut stamp, mut bytes) =
        (input.files()?, format!("{:?} {}", input.path(), input.part()), 0);
    for file in &files {
        let metadata = std::fs::metadata(file)
            .with_context(|| format!("{} cannot be read; fetch it again", file.display()))?;
        bytes += metadata.len();
        stamp += &format!(
            "\n{file:?} {} {:?} {:?}",
            metadata.len(),
            metadata.modified()?,
            changed(&metadata)
        );
    }
    let stamp = sha256_of(stamp.as_bytes())[..DIGITS].to_owned();
    if let Some(Entry { id, content_id, origin, video, .. }) = by_stamp.get(&*stamp) {
        let (id, content_id, origin) = (id.clone(), content_id.clone(), origin.clone());
        return Ok(Surveyed { input, id, content_id, origin, has_video: video.is_some() });
    }
    let info = input.open(None, &mut Repairs::default())?.0;
    let content = files.into_iter().map(|file| hashes.of(file)).collect::<Result<String>>()?;
    let digest = sha256_of((input.part() + &content).as_bytes())[..DIGITS].to_owned();
    let (game, tester, task, degrees_per_count) =
        (info.game, info.tester, info.task, info.degrees_per_count);
    let origin = Origin { stamp, digest, bytes, game, tester, task, degrees_per_count };
    Ok(Surveyed {
        input,
        id: info.id,
        content_id: info.content_id,
        origin,
        has_video: info.has_video,
    })
}

/// Unlike the time of modification, no copying tool can set this back.
#[cfg(unix)]
fn changed(metadata: &std::fs::Metadata) -> impl std::fmt::Debug {
    use std::os::unix::fs::MetadataExt;
    (metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(not(unix))]
fn changed(metadata: &std::fs::Metadata) -> impl std::fmt::Debug {
    metadata.created().ok()
}

/// Many episodes can share one file, which is hashed once.
#[derive(Default)]
struct FileHashes(Mutex<HashMap<PathBuf, Arc<OnceLock<Result<String>>>>>);

impl FileHashes {
    fn of(&self, file: PathBuf) -> Result<String> {
        let cell = self
            .0
            .lock()
            .expect("nothing panics while holding it")
            .entry(file.clone())
            .or_default()
            .clone();
        cell.get_or_init(|| sha256_of_file(&file))
            .as_ref()
            .cloned()
            .map_err(|cause| anyhow!("{cause:#}"))
    }
}

/// A copy that has lost its name may have come first, and the original says whose it is.
pub fn name_testers(inputs: &[Surveyed], stored: &mut [Entry]) {
    let named = inputs.iter().filter(|input| !input.origin.tester.is_empty());
    let testers: HashMap<_, _> = named
        .filter_map(|input| Some((input.content_id.as_ref()?, &input.origin.tester)))
        .collect();
    for entry in stored.iter_mut().filter(|entry| entry.tester.is_empty()) {
        entry.tester.extend(
            entry.content_id.as_ref().and_then(|id| testers.get(id)).map(|tester| tester.as_str()),
        );
    }
}

/// The best copy of each recording, in the order given.
pub fn without_copies(
    inputs: Vec<Surveyed>,
    stored: &[Entry],
    failed: &mut Vec<Failure>,
    progress: &dyn Progress,
) -> Vec<Surveyed> {
    let mut held = HashMap::new();
    for entry in stored {
        held.extend([&entry.id].into_iter().chain(&entry.content_id).map(|name| (name, entry)));
    }
    // With its video, the largest, under its own name, and from where the corpus has it.
    let mut ranked: Vec<(usize, &Surveyed)> = inputs.iter().enumerate().collect();
    ranked.sort_by_key(|(_, input)| {
        let is_renamed = input.content_id.as_ref() == Some(&input.id);
        let is_held =
            held.get(&input.id).is_some_and(|entry| entry.origin.stamp == input.origin.stamp);
        (!input.has_video, Reverse(input.origin.bytes), is_renamed, !is_held)
    });
    let (mut taken, mut is_taken) =
        (HashMap::<&String, &Surveyed>::new(), vec![false; inputs.len()]);
    let note_copy = |copy: &Surveyed, first: &str| {
        progress.note(&format!("{} is a copy of {first}, and counts once", copy.source()))
    };
    for (index, input) in ranked {
        let under_other_name =
            input.names().filter_map(|name| held.get(name)).find(|entry| entry.id != input.id);
        if let Some(first) = input.names().find_map(|name| taken.get(name)) {
            if first.origin.digest == input.origin.digest
                || first.content_id.is_some() && first.content_id == input.content_id
            {
                note_copy(input, &first.source());
            } else {
                let cause = anyhow!(
                    "it has the same id as {}, which was used, but other content; curate only one of them",
                    first.source()
                );
                failed.push(Failure::new(input.source(), &cause));
            }
        } else if let Some(entry) =
            under_other_name.filter(|_| held.get(&input.id).is_none_or(|own| own.id != input.id))
        {
            note_copy(input, &entry.source);
        } else {
            taken.extend(input.names().map(|name| (name, input)));
            is_taken[index] = true;
        }
    }
    inputs
        .into_iter()
        .zip(is_taken)
        .filter_map(|(input, is_taken)| is_taken.then_some(input))
        .collect()
}
