//! What is known of an input before it is decoded, and how it relates to the corpus's entries.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Result, anyhow};
use playtrace_schemas::{
    Rate,
    checksum::sha256_of_file,
    corpus::{Entry, LiveFile, Origin, Player, Redaction, Settings},
    folder::is_remote,
};
use playtrace_util::progress::Failure;
use serde::{Deserialize, Serialize};

use super::{context::Config, video_rate::VideoRates, work::stamp_and_size};
use crate::{
    diagnostics::failure_in,
    ids::short_hash,
    store::{Staging, Tombstones, location_digest},
    timeline::{Input, MOTION_FROM_POINTER, RepairLog, left_out},
};

/// An input that has been identified. Shards store it in their results.
#[derive(Default, Serialize, Deserialize)]
pub struct ScannedInput {
    /// Its whole path or address, for messages.
    pub source: String,
    /// Its name within a path that holds several inputs.
    #[serde(default)]
    section: Option<String>,
    /// What the corpus calls it, which [`SourceNames::assign`] sets.
    #[serde(skip)]
    pub name: String,
    pub id: String,
    pub content_id: Option<String>,
    pub origin: Origin,
    pub has_video: bool,
    #[serde(default)]
    has_pointer_motion: bool,
    /// The plain videos, in the corpus or removed from it, that its own videos are or begin with.
    #[serde(default)]
    pub contained_ids: Vec<String>,
    /// The entry that a shard has encoded from it.
    #[serde(rename = "prepared")]
    pub encoded: Option<Box<Entry>>,
    /// The reader is present only in the process that scanned the input.
    #[serde(skip)]
    pub reader: Option<Arc<dyn Input>>,
}

impl ScannedInput {
    /// Identifies an input by hashing all its files.
    pub fn read(input: &Arc<dyn Input>, hashes: &FileHashes) -> Result<Self> {
        let files = input.files()?;
        let (stamp, bytes) = stamp_and_size(&**input, &files)?;
        let mut repairs = RepairLog::default();
        let (info, _) = input.open(None, &mut repairs)?;
        let content = files.iter().map(|file| hashes.hash(file)).collect::<Result<String>>()?;
        let scanned = Self {
            id: info.id,
            content_id: info.content_id,
            origin: Origin {
                stamp,
                digest: short_hash(&(input.cache_key() + &content)),
                bytes,
                game: info.game,
                tester: info.tester,
                task: info.task,
                degrees_per_count: info.degrees_per_count,
                location: String::new(),
                player: Some(info.player),
                details: Some(info.details),
            },
            has_video: info.has_video,
            has_pointer_motion: repairs.counts().contains_key(MOTION_FROM_POINTER),
            ..Self::default()
        };
        Ok(scanned.with_reader(input))
    }

    /// Identifies an input that has not been touched since it became `entry`.
    pub fn from_entry(entry: &Entry) -> Self {
        Self {
            source: entry.source.clone(),
            id: entry.id.clone(),
            content_id: entry.content_id.clone(),
            origin: entry.origin.clone(),
            has_video: entry.video.is_some(),
            has_pointer_motion: entry.repairs.contains_key(MOTION_FROM_POINTER),
            ..Self::default()
        }
    }

    pub fn with_reader(self, input: &Arc<dyn Input>) -> Self {
        let source = input.path().display().to_string();
        Self { source, section: input.section(), reader: Some(input.clone()), ..self }
    }

    /// Returns what messages call it.
    pub fn title(&self) -> String {
        let section = self.section.as_ref().map(|section| format!(": {section}"));
        format!("{}{}", self.source, section.unwrap_or_default())
    }

    pub fn failure(&self, cause: anyhow::Error) -> Failure {
        failure_in(&self.source, self.section.clone(), cause)
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        [&self.id].into_iter().chain(&self.content_id)
    }

    pub fn encoded_files(&self) -> impl Iterator<Item = &LiveFile> {
        self.encoded.iter().flat_map(|entry| entry.files())
    }

    pub fn is_forgotten(&self, tombstones: &Tombstones, config: &Config) -> bool {
        // An input with no tester may have a new id, so it is matched by its location too.
        let is_anonymous = self.origin.tester.is_empty() && config.tester.is_none();
        let mut testers = [&self.origin.tester].into_iter().chain(&config.tester);
        is_anonymous && tombstones.has_digest(&self.origin.location)
            || testers.any(|tester| tombstones.has_tester(tester))
            || self.ids().any(|id| tombstones.has_recording(id))
            || self.is_plain_video()
                && self.contained_ids.iter().any(|id| tombstones.has_recording(id))
    }

    /// Whether it is a plain video whose place a logged recording has taken.
    pub fn is_superseded(&self, tombstones: &Tombstones) -> bool {
        let mut ids = self.ids().chain(&self.contained_ids);
        self.is_plain_video() && ids.any(|id| tombstones.has_superseded(id))
    }

    /// Whether a model played it, the corpus lacks it, and the options do not ask for such play.
    pub fn is_unwanted_model_play(&self, entries: &EntryIndex, config: &Config) -> bool {
        let is_by_model = self.origin.player == Some(Player::Model);
        is_by_model && !config.model_play && entries.same_id(self).is_none()
    }

    pub fn is_plain_video(&self) -> bool {
        self.origin.player == Some(Player::Unknown)
    }

    /// Returns the rate to read it at, or `None` if it is to keep its own.
    pub fn rate(
        &self,
        old: Option<&Entry>,
        settings: Settings,
        videos: &VideoRates,
    ) -> Option<Rate> {
        if self.is_plain_video() { Some(videos.for_video(old)) } else { settings.rate }
    }

    /// Whether encoding it now, under the privacy `rules`, would give what `old` has. Any other new
    /// rule is applied to the corpus's own files, and so needs no source.
    pub fn is_up_to_date(
        &self,
        old: &Entry,
        rules: &Redaction,
        settings: Settings,
        video_rates: &VideoRates,
        staging: &Staging,
    ) -> bool {
        old.origin.digest == self.origin.digest
            && rules.without(&old.redaction).masks.is_empty()
            && (rules.typing || old.left_out_ns(left_out::TYPING) == 0)
            && (!self.has_pointer_motion || old.repairs.contains_key(MOTION_FROM_POINTER))
            && old.size == settings.size
            && self.rate(Some(old), settings, video_rates).is_none_or(|rate| rate == old.rate)
            && old.footage_files().all(|file| staging.has(file))
            && old.inferred_file().is_none_or(|file| staging.has(file))
    }
}

/// A cache that hashes each file once, since many episodes can share one file.
#[derive(Default)]
pub struct FileHashes(Mutex<HashMap<PathBuf, Arc<OnceLock<Result<String>>>>>);

impl FileHashes {
    pub(super) fn hash(&self, file: &Path) -> Result<String> {
        let cells = || self.0.lock().expect("nothing panics while holding it");
        let cell = cells().entry(file.into()).or_default().clone();
        let hash = cell.get_or_init(|| sha256_of_file(file));
        hash.as_ref().cloned().map_err(|cause| anyhow!("{cause:#}"))
    }
}

/// A corpus's entries, by each of their ids.
pub struct EntryIndex<'a>(HashMap<&'a String, &'a Entry>);

impl<'a> EntryIndex<'a> {
    pub fn new(entries: &'a [Entry]) -> Self {
        Self(entries.iter().flat_map(|entry| entry.names().map(move |id| (id, entry))).collect())
    }

    pub fn same_id(&self, input: &ScannedInput) -> Option<&'a Entry> {
        self.0.get(&input.id).copied().filter(|entry| entry.id == input.id)
    }

    /// An entry comes once for each of its ids.
    pub fn iter(&self) -> impl Iterator<Item = &'a Entry> {
        self.0.values().copied()
    }

    /// Whether the corpus already has the input, with its pictures.
    pub fn has_footage_of(&self, input: &ScannedInput) -> bool {
        self.same_id(input).is_some_and(|entry| entry.video.is_some())
    }

    /// Finds the plain videos for which the input newly brings a log.
    pub fn plain_copies(&self, input: &ScannedInput) -> Vec<&'a Entry> {
        if input.is_plain_video() || self.has_footage_of(input) {
            return Vec::new();
        }
        input.contained_ids.iter().filter_map(|id| self.0.get(id).copied()).collect()
    }

    /// Finds the entry whose masks and options the input inherits.
    pub fn predecessor(&self, input: &ScannedInput) -> Option<&'a Entry> {
        self.same_id(input).or_else(|| self.plain_copies(input).pop())
    }

    /// Finds the entry of which the input is a copy under another id.
    pub fn original(&self, input: &ScannedInput) -> Option<&'a Entry> {
        let mut found = input.ids().filter_map(|id| self.0.get(id).copied());
        found.find(|entry| entry.id != input.id).filter(|_| self.same_id(input).is_none())
    }
}

/// A corpus's entries, by the stamps of the work items that they came from.
pub struct StampIndex<'a>(HashMap<&'a str, Vec<&'a Entry>>);

impl<'a> StampIndex<'a> {
    pub fn new(entries: &'a [Entry]) -> Self {
        let mut by_stamp = HashMap::<_, Vec<_>>::new();
        // An entry with no details is from an older version, which stored too little of its input.
        for entry in entries.iter().filter(|entry| entry.origin.details.is_some()) {
            let stamp = entry.origin.stamp.split('/').next().unwrap_or_default();
            by_stamp.entry(stamp).or_default().push(entry);
        }
        Self(by_stamp)
    }

    /// Returns the inputs of the work item with this stamp, if the corpus has all of them.
    pub fn inputs(&self, stamp: &str) -> Option<Vec<ScannedInput>> {
        let entries = self.0.get(stamp)?;
        let is_whole = entries[0].origin.stamp == shared_stamp(stamp, entries.len());
        is_whole.then(|| entries.iter().copied().map(ScannedInput::from_entry).collect())
    }
}

/// Returns the stamp of each of a work item's inputs. Their `count` includes those that failed.
pub fn shared_stamp(stamp: &str, count: usize) -> String {
    if count == 1 { stamp.into() } else { format!("{stamp}/{count}") }
}

/// Names sources relative to the folders on the command line. An absolute path would give away user
/// names and the machine's layout to everyone who gets the corpus.
pub struct SourceNames(HashSet<PathBuf>);

impl SourceNames {
    pub fn new(inputs: &[PathBuf]) -> Self {
        Self(inputs.iter().filter_map(|input| input.canonicalize().ok()).collect())
    }

    /// Gives an input its name, and the hash of where it lies.
    pub fn assign(&self, input: &mut ScannedInput) {
        input.name = self.name(&input.source);
        if input.origin.location.is_empty() {
            input.origin.location = location_digest(&input.source);
        }
    }

    /// Returns the path below the outermost folder that was named, or else the source's file name.
    /// An address in a bucket stays whole, and so does a name that the corpus already has.
    fn name(&self, source: &str) -> String {
        let path = Path::new(source);
        if is_remote(path) || path.is_relative() {
            return source.into();
        }
        let outermost = path.ancestors().skip(1).filter(|folder| self.0.contains(*folder)).last();
        match outermost.and_then(|folder| path.strip_prefix(folder).ok()) {
            Some(below) => below.to_string_lossy().replace('\\', "/"),
            None => last_component(source).into(),
        }
    }
}

/// Returns the last component of a path that may have been written on any operating system.
pub fn last_component(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
