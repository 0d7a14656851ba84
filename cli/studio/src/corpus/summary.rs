//! Summarizes what only the steps tables can tell: histograms of mouse motion, and spans with an
//! uncertain label. Each table is read once, in the background, so that no view waits for a large corpus.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anyhow::{Context, Result, anyhow, ensure};
use arrow_array::{
    Array, Float32Array, Float64Array, Int64Array, ListArray, RecordBatch, StringArray,
    cast::AsArray,
};
use playtrace_schemas::{
    Mode, PerMode,
    corpus::{Entry, InputSource, Manifest, column, read_batches},
};
use rayon::prelude::*;
use serde::Serialize;

use super::reader::{CURATE_AGAIN, Reader};
use crate::folder::{FileStamp, lock};

/// This bin counts steps with no motion. Those on each side end at 1, 2, 4, … 128 counts, and ∞.
const ZERO_BIN: usize = 9;
const COLUMNS: [&str; 7] =
    ["step", "mode", "mode_confidence", "screen", "mouse_dx", "mouse_dy", "flags"];
/// A label with this confidence or more needs no review.
const CERTAIN: f32 = 0.95;
const MAX_LISTED_FAULTS: usize = 3;

/// Counts of steps with logged input by mode, then by axis, then by bin.
pub type MotionHistograms = PerMode<[[u64; 2 * ZERO_BIN + 1]; 2]>;

/// The summary of the selected rows of one recording's steps table.
#[derive(Default)]
pub struct Summary {
    pub motion: MotionHistograms,
    /// The spans are in the order of the table.
    pub uncertain: Vec<LabelSpan>,
    /// The numbers of rows and episodes that have been read.
    rows: usize,
    episodes: u32,
}

/// Consecutive steps with the same mode, confidence and screen.
pub struct LabelSpan {
    pub episode: u32,
    pub span: [u32; 2],
    first_row: usize,
    pub mode: Mode,
    pub confidence: f32,
    pub screen: Option<Box<str>>,
}

impl LabelSpan {
    /// The span's rows in the recording's steps table.
    pub fn rows(&self) -> Range<usize> {
        self.first_row..self.first_row + (self.span[1] - self.span[0]) as usize
    }
}

/// Why a table could not be read. It is tried again once the file has changed.
struct Fault {
    message: String,
    stamp: Option<FileStamp>,
}

/// The cache of a corpus's summaries.
pub struct Summaries {
    pub reader: Arc<Reader>,
    /// The key is the table's name, which includes a hash of its content, and survives a move.
    cache: Mutex<HashMap<String, Result<Arc<Summary>, Fault>>>,
    is_reading: AtomicBool,
    read_all_lock: Mutex<()>,
}

/// How many of a corpus's recordings have been summarized so far.
#[derive(Serialize)]
pub struct Coverage {
    pub read: usize,
    pub recordings: usize,
    pub faults: Vec<String>,
}

pub fn motion_bin(counts: f64) -> usize {
    if counts == 0.0 {
        return ZERO_BIN;
    }
    let whole = counts.abs().ceil().min(1e6) as u32;
    let rank = (1 + whole.next_power_of_two().ilog2() as usize).min(ZERO_BIN);
    if counts < 0.0 { ZERO_BIN - rank } else { ZERO_BIN + rank }
}

impl Summaries {
    pub fn new(reader: Arc<Reader>) -> Self {
        let is_reading = AtomicBool::new(false);
        Self { reader, cache: Mutex::default(), is_reading, read_all_lock: Mutex::default() }
    }

    pub fn get(&self, entry: &Entry) -> Option<Arc<Summary>> {
        lock(&self.cache).get(entry.steps.name())?.as_ref().ok().cloned()
    }

    /// Returns the summaries that are ready, and starts reading the rest in the background.
    pub fn ready<'a>(
        self: &Arc<Self>,
        manifest: &'a Arc<Manifest>,
    ) -> (Coverage, Vec<(&'a Entry, Arc<Summary>)>) {
        let mut ready = Vec::new();
        let mut faults = Vec::new();
        let cache = lock(&self.cache);
        for entry in &manifest.recordings {
            let stamp = || self.reader.folder.stamp(&entry.steps.path).ok();
            match cache.get(entry.steps.name()) {
                Some(Ok(summary)) => ready.push((entry, summary.clone())),
                Some(Err(fault)) if fault.stamp == stamp() => faults.push(fault.message.clone()),
                _ => {}
            }
        }
        let read = ready.len() + faults.len();
        let recordings = manifest.recordings.len();
        if read < recordings && !self.is_reading.swap(true, Ordering::SeqCst) {
            let summaries = self.clone();
            let manifest = manifest.clone();
            thread::spawn(move || {
                summaries.read_all(&manifest);
                summaries.is_reading.store(false, Ordering::SeqCst);
            });
        }
        if faults.len() > MAX_LISTED_FAULTS {
            let rest = faults.drain(MAX_LISTED_FAULTS..).count();
            faults
                .push(format!("{rest} more tables are unreadable; `playtrace verify` lists them"));
        }
        (Coverage { read, recordings, faults }, ready)
    }

    /// Summarizes the manifest's tables that are not in the cache, and evicts all other tables.
    pub fn read_all(&self, manifest: &Manifest) {
        let _guard = lock(&self.read_all_lock);
        let entries = &manifest.recordings;
        let live: HashSet<&str> = entries.iter().map(|entry| entry.steps.name()).collect();
        lock(&self.cache).retain(|name, summary| live.contains(&**name) && summary.is_ok());
        let summarize = |entry: &Entry| {
            let path = &entry.steps.path;
            if !lock(&self.cache).contains_key(entry.steps.name()) {
                let stamp = self.reader.folder.stamp(path).ok();
                let summary = catch_unwind(AssertUnwindSafe(|| Summary::read(&self.reader, entry)))
                    .unwrap_or_else(|_| Err(anyhow!("{path} is damaged; {CURATE_AGAIN}")))
                    .map_err(|cause| Fault { message: format!("{cause:#}"), stamp });
                lock(&self.cache).insert(entry.steps.name().into(), summary.map(Arc::new));
            }
        };
        // One core is left free to serve pages.
        let threads = thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
        match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
            Ok(pool) => pool.install(|| entries.par_iter().for_each(summarize)),
            Err(_) => entries.iter().for_each(summarize),
        }
    }
}

impl Summary {
    fn read(reader: &Reader, entry: &Entry) -> Result<Self> {
        let path = reader.verified_path(&entry.steps)?;
        let invalid = || format!("{} is not a table of steps; {CURATE_AGAIN}", path.display());
        let mut summary = Self::default();
        read_batches(&path, Some(&COLUMNS), |batch| {
            summary.add(batch, entry).with_context(invalid)
        })?;
        summary.uncertain.shrink_to_fit();
        Ok(summary)
    }

    fn add(&mut self, batch: &RecordBatch, entry: &Entry) -> Result<()> {
        let steps = column::<Int64Array>(batch, "step")?;
        let motion = [column::<Float64Array>(batch, "mouse_dx")?, column(batch, "mouse_dy")?];
        let confidences = column::<Float32Array>(batch, "mode_confidence")?;
        let flags = column::<ListArray>(batch, "flags")?;
        let flag_names = flags.values().as_string_opt::<i32>().context("its flags are not text")?;
        let is_logged = |row: usize| {
            let own = flags.value_offsets()[row] as usize..flags.value_offsets()[row + 1] as usize;
            let has_flag = |name: &str| own.clone().any(|index| flag_names.value(index) == name);
            InputSource::from_flags(has_flag) == InputSource::Logged
        };
        // Tables from before version 4 have no screens.
        let screens = column::<StringArray>(batch, "screen").ok();
        for (row, mode) in column::<StringArray>(batch, "mode")?.iter().enumerate() {
            let step = steps.value(row) as u32;
            let first_row = self.rows;
            self.rows += 1;
            self.episodes += u32::from(step == 0);
            ensure!(self.episodes > 0, "it does not begin with step 0");
            let mode = mode.filter(|_| entry.is_selected(first_row as u32));
            let Some(mode) = mode.and_then(Mode::from_name) else { continue };
            if is_logged(row) {
                for (bins, counts) in self.motion[mode].iter_mut().zip(motion) {
                    bins[motion_bin(counts.value(row))] += 1;
                }
            }
            let confidence = confidences.value(row);
            if confidence >= CERTAIN {
                continue;
            }
            let episode = self.episodes - 1;
            let screen = screens.filter(|ids| ids.is_valid(row)).map(|ids| ids.value(row));
            let continues = |last: &&mut LabelSpan| {
                (last.episode, last.span[1]) == (episode, step)
                    && (last.mode, last.confidence) == (mode, confidence)
                    && last.screen.as_deref() == screen
            };
            match self.uncertain.last_mut().filter(continues) {
                Some(last) => last.span[1] += 1,
                None => self.uncertain.push(LabelSpan {
                    episode,
                    span: [step, step + 1],
                    first_row,
                    mode,
                    confidence,
                    screen: screen.map(Box::from),
                }),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bin_includes_its_power_of_two() {
        let counts = [-1e12, -2.0, -0.1, 0.0, 1.0, 1.5, 2.0, 3.0, 128.0, 129.0];
        assert_eq!(counts.map(motion_bin), [0, 7, 8, 9, 10, 11, 11, 12, 17, 18]);
    }
}
