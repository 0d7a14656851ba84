//! Which inputs are new, which are unchanged and which are copies, before any is decoded.
//!
//! A recording enters once, however many copies of it there are, so that no split shares it.

use std::{
    cmp::Reverse,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context, Result, anyhow};
use playtrace_schemas::corpus::{
    Entry, Origin, Player, Redaction, Settings, sha256_of, sha256_of_file,
};
use playtrace_util::progress::Progress;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Failure,
    features::table::MOTION_FROM_POINTER,
    guarded, privacy,
    profiles::Profiles,
    request::Request,
    store::Staging,
    timeline::{Input, Repairs, SourceInfo, left_out},
};

/// Enough of a hash to notice any change.
const DIGITS: usize = 32;

#[derive(Serialize, Deserialize)]
pub struct Surveyed {
    /// Its whole path or address, for messages.
    pub source: String,
    /// As [`Input::section`] gives it.
    #[serde(default)]
    section: Option<String>,
    /// What the corpus calls it, once [`SourceNames`](crate::source_names::SourceNames) has said.
    #[serde(skip)]
    pub name: String,
    pub id: String,
    pub content_id: Option<String>,
    pub origin: Origin,
    has_video: bool,
    #[serde(default)]
    has_pointer_motion: bool,
    /// What a part has made of it.
    pub prepared: Option<Box<Entry>>,
    #[serde(skip)]
    pub input: Option<Arc<dyn Input>>,
}

impl Surveyed {
    pub fn as_stored(entry: &Entry) -> Self {
        Self {
            source: entry.source.clone(),
            section: None,
            name: String::new(),
            id: entry.id.clone(),
            content_id: entry.content_id.clone(),
            origin: entry.origin.clone(),
            has_video: entry.video.is_some(),
            has_pointer_motion: entry.repairs.contains_key(MOTION_FROM_POINTER),
            prepared: None,
            input: None,
        }
    }

    /// What messages call it.
    pub fn title(&self) -> String {
        let section = self.section.as_ref().map(|section| format!(": {section}"));
        format!("{}{}", self.source, section.unwrap_or_default())
    }

    pub fn failure(&self, cause: anyhow::Error) -> Failure {
        failure_in(&self.source, self.section.clone(), cause)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.id].into_iter().chain(&self.content_id)
    }

    /// The rules of privacy that the corpus's profiles give it. `old` is the entry with its id.
    pub fn rules(&self, old: Option<&Entry>, request: &Request, profiles: &Profiles) -> Redaction {
        let names = [request.game_for(&self.origin.game, old), &self.origin.game];
        privacy::rules(self.origin.player.unwrap_or(Player::Other), &names, profiles)
    }

    /// Whether a model played it, and the request did not ask for that.
    pub fn is_unwanted_model_play(&self, request: &Request) -> bool {
        self.origin.player == Some(Player::Model) && !request.model_play
    }

    /// Whether `old` was encoded from this content, as it would be now under `rules`. Other new rules
    /// are applied to the corpus's own files, and so need no reading.
    pub fn is_current_in(
        &self,
        old: &Entry,
        rules: &Redaction,
        settings: Settings,
        staging: &Staging,
    ) -> bool {
        old.origin.digest == self.origin.digest
            && rules.beyond(&old.redaction).masks.is_empty()
            && (rules.typing || old.left_out_ns(left_out::TYPING) == 0)
            && (!self.has_pointer_motion || old.repairs.contains_key(MOTION_FROM_POINTER))
            && old.size == settings.size
            && settings.rate.is_none_or(|rate| rate == old.rate)
            && old.evidence.iter().chain(&old.video).all(|file| staging.has(file))
    }
}

/// The cause begins with the `section` of the path that failed, if it has several.
pub fn failure_in(
    path: impl AsRef<Path>,
    section: Option<String>,
    cause: anyhow::Error,
) -> Failure {
    Failure::new(path, &section.into_iter().fold(cause, anyhow::Error::context))
}

/// A corpus's recordings, by each of their names.
pub struct Held<'a>(HashMap<&'a String, &'a Entry>);

impl<'a> Held<'a> {
    pub fn of(stored: &'a [Entry]) -> Self {
        let named = |entry: &'a Entry| entry.names().map(move |name| (name, entry));
        Self(stored.iter().flat_map(named).collect())
    }

    pub fn own(&self, input: &Surveyed) -> Option<&'a Entry> {
        self.0.get(&input.id).copied().filter(|own| own.id == input.id)
    }

    pub fn under_other_name(&self, input: &Surveyed) -> Option<&'a Entry> {
        let mut found = input.names().filter_map(|name| self.0.get(name).copied());
        found.find(|entry| entry.id != input.id).filter(|_| self.own(input).is_none())
    }
}

/// Reads only the inputs whose files have been touched since they entered `stored`, or of which an
/// older version stored too little.
pub fn identify(
    inputs: Vec<Arc<dyn Input>>,
    stored: &[Entry],
    progress: &dyn Progress,
) -> Vec<Result<Surveyed, Failure>> {
    progress.stage("checking", 0, inputs.len() as u64);
    let by_stamp: HashMap<&str, &Entry> = stored
        .iter()
        .filter(|entry| entry.origin.player.is_some())
        .map(|entry| (&*entry.origin.stamp, entry))
        .collect();
    let hashes = FileHashes::default();
    let identify = |input: Arc<dyn Input>| {
        let (path, section) = (input.path().to_owned(), input.section());
        let surveyed = guarded(|| match by_stamp.get(&*stamp(&*input)?) {
            Some(entry) => {
                let source = path.display().to_string();
                Ok(Surveyed {
                    source,
                    section: input.section(),
                    input: Some(input),
                    ..Surveyed::as_stored(entry)
                })
            }
            None => examine(input, &hashes),
        });
        progress.advance("");
        surveyed.map_err(|cause| failure_in(path, section, cause))
    };
    inputs.into_par_iter().with_max_len(1).map(identify).collect()
}

/// A hash of its files' paths, sizes and times.
pub fn stamp(input: &dyn Input) -> Result<String> {
    stamp_and_size(input, &input.files()?).map(|(stamp, _)| stamp)
}

fn stamp_and_size(input: &dyn Input, files: &[PathBuf]) -> Result<(String, u64)> {
    let (mut stamp, mut bytes) = (format!("{:?} {}", input.path(), input.part()), 0);
    for file in files {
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
    Ok((short_hash(&stamp), bytes))
}

/// Hashes all of it.
pub fn examine(input: Arc<dyn Input>, hashes: &FileHashes) -> Result<Surveyed> {
    let files = input.files()?;
    let (stamp, bytes) = stamp_and_size(&*input, &files)?;
    let mut repairs = Repairs::default();
    let SourceInfo {
        id, content_id, game, tester, task, degrees_per_count, has_video, player, ..
    } = input.open(None, &mut repairs)?.0;
    let content = files.into_iter().map(|file| hashes.of(file)).collect::<Result<String>>()?;
    let digest = short_hash(&(input.part() + &content));
    let origin = Origin {
        stamp,
        digest,
        bytes,
        game,
        tester,
        task,
        degrees_per_count,
        location: String::new(),
        player: Some(player),
    };
    let source = input.path().display().to_string();
    Ok(Surveyed {
        source,
        section: input.section(),
        name: String::new(),
        id,
        content_id,
        origin,
        has_video,
        has_pointer_motion: repairs.counts().contains_key(MOTION_FROM_POINTER),
        prepared: None,
        input: Some(input),
    })
}

pub fn short_hash(text: &str) -> String {
    sha256_of(text.as_bytes())[..DIGITS].into()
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
pub struct FileHashes(Mutex<HashMap<PathBuf, Arc<OnceLock<Result<String>>>>>);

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
    let held = Held::of(stored);
    // With its video, the largest, under its own name, and from where the corpus has it.
    let mut ranked: Vec<(usize, &Surveyed)> = inputs.iter().enumerate().collect();
    ranked.sort_by_key(|(_, input)| {
        let is_renamed = input.content_id.as_ref() == Some(&input.id);
        let is_held = held.own(input).is_some_and(|entry| entry.origin.stamp == input.origin.stamp);
        (!input.has_video, Reverse(input.origin.bytes), is_renamed, !is_held)
    });
    let (mut taken, mut is_taken) =
        (HashMap::<&String, &Surveyed>::new(), vec![false; inputs.len()]);
    let note_copy = |copy: &Surveyed, first: &str| {
        progress.note(&format!("{} is a copy of {first}, and counts once", copy.title()))
    };
    for (index, input) in ranked {
        if let Some(first) = input.names().find_map(|name| taken.get(name)) {
            if first.origin.digest == input.origin.digest
                || first.content_id.is_some() && first.content_id == input.content_id
            {
                note_copy(input, &first.source);
            } else {
                let cause = anyhow!(
                    "it has the same id as {}, which was used, but other content; curate only one of them",
                    first.source
                );
                failed.push(input.failure(cause));
            }
        } else if let Some(entry) = held.under_other_name(input) {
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
