//! Recognises a plain video that the corpus has or once had, when it comes again under another id:
//! because its file has grown, or because its log has turned up.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Result, bail, ensure};
use playtrace_media::Video;
use playtrace_schemas::corpus::{Corrections, Entry};

use super::input::{EntryIndex, FileHashes, ScannedInput, last_component};
use crate::{
    sources::video::{has_video_extension, ids_while_growing},
    store::Tombstones,
};

type IdsCell = Arc<OnceLock<Vec<String>>>;

pub struct KnownVideos<'a> {
    /// The corpus's plain videos, by the id of the frames that each has now.
    by_content: HashMap<&'a String, &'a Entry>,
    tombstones: &'a Tombstones,
    /// What was found in each file, by the file's hash. Many episodes can share one file.
    found: Mutex<HashMap<String, IdsCell>>,
}

impl<'a> KnownVideos<'a> {
    pub fn new(entries: &'a [Entry], tombstones: &'a Tombstones) -> Self {
        let videos = entries.iter().filter(|entry| entry.is_plain_video());
        let by_content = videos.map(|own| (own.content_id.as_ref().unwrap_or(&own.id), own));
        Self { by_content: by_content.collect(), tombstones, found: Mutex::default() }
    }

    /// Fills in the input's `contained_ids`. A plain video that has grown gets its entry's id, and so
    /// keeps its corrections and erasures.
    pub fn recognise(&self, input: &mut ScannedInput, hashes: &FileHashes) -> Result<()> {
        if self.by_content.is_empty() && self.tombstones.is_empty() {
            return Ok(());
        }
        let reader = input.reader.as_ref().expect("the input was scanned here");
        let mut ids = Vec::new();
        for file in reader.files()?.iter().filter(|file| has_video_extension(file)) {
            let hash = hashes.hash(file)?;
            let cells = || self.found.lock().expect("nothing panics while holding it");
            let cell = cells().entry(hash).or_default().clone();
            ids.extend_from_slice(cell.get_or_init(|| self.ids_within(file)));
        }
        // Under another name, the shorter video may be an intro with which many others begin.
        let is_continued = |entry: &&&Entry| {
            entry.id == input.id
                || last_component(&entry.source) == last_component(&input.source)
                || !entry.redaction.erased_ns.is_empty()
        };
        let mut longest_first = ids.iter().rev().filter_map(|id| self.by_content.get(id));
        match longest_first.find(is_continued).filter(|_| input.is_plain_video()) {
            Some(entry) => input.id.clone_from(&entry.id),
            None => input.contained_ids = ids,
        }
        Ok(())
    }

    /// Returns the ids of the known videos that the file begins with. The file's reader reports any
    /// damage.
    fn ids_within(&self, file: &Path) -> Vec<String> {
        let Ok(video) = Video::open(file) else { return Vec::new() };
        let is_known = |id: &String| {
            self.by_content.contains_key(id)
                || self.tombstones.has_recording(id)
                || self.tombstones.has_superseded(id)
        };
        ids_while_growing(&video).filter(is_known).collect()
    }
}

/// Fails if the input may bring back play that was removed from a plain video. A log has its own
/// clock, so the times of such play cannot be carried over exactly.
pub fn ensure_no_play_returns(
    input: &ScannedInput,
    entries: &EntryIndex,
    tombstones: &Tombstones,
    corrections: &Corrections,
) -> Result<()> {
    const REMEDY: &str = "move the log away, or curate the recording into another corpus";
    if entries.has_footage_of(input) {
        return Ok(());
    }
    if input.is_plain_video() {
        let is_erased_here = |entry: &&Entry| {
            !entry.redaction.erased_ns.is_empty() && entry.origin.location == input.origin.location
        };
        if let Some(Entry { id, .. }) = entries.iter().find(is_erased_here) {
            bail!(
                "play was erased from {id}, which lay at this path, and this may be a part of that \
                 video; wait until the file is whole, or rename it if it is another video"
            );
        }
        return Ok(());
    }
    ensure!(
        !input.contained_ids.iter().any(|id| tombstones.has_recording(id)),
        "its video was forgotten as a plain video, and the log would bring it back; {REMEDY}"
    );
    for copy in entries.plain_copies(input) {
        let id = &copy.id;
        let lines = corrections.for_recording(id);
        ensure!(
            copy.redaction.erased_ns.is_empty() && !lines.iter().any(|line| line.erase),
            "play was erased from its video, which the corpus has as {id}, and the log would bring \
             that back; {REMEDY}"
        );
        let mut edges_ns = lines.iter().flat_map(|line| [line.start_ns, line.end_ns]);
        ensure!(
            !edges_ns.any(|t_ns| corrections.exclude(copy, t_ns)),
            "steps are excluded from its video, which the corpus has as {id}, and the log would \
             bring them back; undo that with `playtrace correct --include`, curate again, and \
             exclude them from the logged recording"
        );
    }
    Ok(())
}
