//! What only the step tables can tell: motion by size, and spans of one label. They are read in the
//! background, each once, so that no view waits for a large corpus.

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

use anyhow::{Context, Result, anyhow};
use arrow_array::{Float32Array, Float64Array, Int64Array, RecordBatch, StringArray};
use playtrace_schemas::{
    Mode, PerMode,
    corpus::{Entry, Manifest, column, read_batches},
};
use rayon::prelude::*;
use serde::Serialize;

use super::table_of;
use crate::{
    locked,
    places::{Place, Stamp},
};

/// No motion is in this bin. Those on each side of it reach to 1, 2, 4, … 128 counts, and beyond.
const STILL_BIN: usize = 9;
const COLUMNS: [&str; 5] = ["step", "mode", "mode_confidence", "mouse_dx", "mouse_dy"];
const LISTED_FAULTS: usize = 3;

pub type Bins = PerMode<[[u64; 2 * STILL_BIN + 1]; 2]>;

#[derive(Default)]
pub struct Digest {
    pub motion: Bins,
    /// In order.
    pub labels: Vec<Labelled>,
}

pub struct Labelled {
    pub episode: u32,
    pub span: [u32; 2],
    first_row: usize,
    pub mode: Option<Mode>,
    pub confidence: f32,
}

impl Labelled {
    /// Its rows of the recording's steps table.
    pub fn rows(&self) -> Range<usize> {
        self.first_row..self.first_row + (self.span[1] - self.span[0]) as usize
    }
}

/// Why a table could not be read. It is tried again once the file has changed.
struct Fault {
    message: String,
    stamp: Option<Stamp>,
}

#[derive(Default)]
pub struct Survey {
    /// By the table's path, which has a hash of its content.
    read: Mutex<HashMap<String, Result<Arc<Digest>, Fault>>>,
    is_under_way: AtomicBool,
    turn: Mutex<()>,
}

#[derive(Serialize)]
pub struct Coverage {
    pub read: usize,
    pub recordings: usize,
    pub faults: Vec<String>,
}

pub fn bin_of(counts: f64) -> usize {
    if counts == 0.0 {
        return STILL_BIN;
    }
    let whole = counts.abs().ceil().min(1e6) as u32;
    let rank = (1 + whole.next_power_of_two().ilog2() as usize).min(STILL_BIN);
    if counts < 0.0 { STILL_BIN - rank } else { STILL_BIN + rank }
}

pub fn digest_of(place: &Place, entry: &Entry) -> Option<Arc<Digest>> {
    locked(&place.corpus.survey.read).get(&entry.steps.path)?.as_ref().ok().cloned()
}

/// Those that have been read. Reading the rest is set going.
pub fn so_far<'a>(
    place: &Arc<Place>,
    manifest: &'a Arc<Manifest>,
) -> (Coverage, Vec<(&'a Entry, Arc<Digest>)>) {
    let (survey, mut digests, mut faults) = (&place.corpus.survey, Vec::new(), Vec::new());
    let known = locked(&survey.read);
    for entry in &manifest.recordings {
        match known.get(&entry.steps.path) {
            Some(Ok(digest)) => digests.push((entry, digest.clone())),
            Some(Err(fault)) if fault.stamp == place.stamp(&entry.steps.path).ok() => {
                faults.push(fault.message.clone());
            }
            _ => {}
        }
    }
    let (read, recordings) = (digests.len() + faults.len(), manifest.recordings.len());
    if read < recordings && !survey.is_under_way.swap(true, Ordering::SeqCst) {
        let (place, manifest) = (place.clone(), manifest.clone());
        thread::spawn(move || {
            complete(&place, &manifest);
            place.corpus.survey.is_under_way.store(false, Ordering::SeqCst);
        });
    }
    if faults.len() > LISTED_FAULTS {
        let more = faults.drain(LISTED_FAULTS..).count();
        faults.push(format!("{more} more tables cannot be read; `playtrace verify` lists them"));
    }
    (Coverage { read, recordings, faults }, digests)
}

/// Reads all of the manifest's that have not been, and forgets any others.
pub fn complete(place: &Place, manifest: &Manifest) {
    let (Survey { read, turn, .. }, entries) = (&place.corpus.survey, &manifest.recordings);
    let _turn = locked(turn);
    let live: HashSet<&String> = entries.iter().map(|entry| &entry.steps.path).collect();
    locked(read).retain(|path, digest| live.contains(path) && digest.is_ok());
    let survey = |entry: &Entry| {
        if !locked(read).contains_key(&entry.steps.path) {
            let stamp = place.stamp(&entry.steps.path).ok();
            let crashed = |_| Err(anyhow!("{} is damaged; curate it again", entry.steps.path));
            let digest =
                catch_unwind(AssertUnwindSafe(|| digest(place, entry))).unwrap_or_else(crashed);
            let digest = digest
                .map(Arc::new)
                .map_err(|cause| Fault { message: format!("{cause:#}"), stamp });
            locked(read).insert(entry.steps.path.clone(), digest);
        }
    };
    // A core is left for the pages.
    let threads = thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
    match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
        Ok(pool) => pool.install(|| entries.par_iter().for_each(survey)),
        Err(_) => entries.iter().for_each(survey),
    }
}

fn digest(place: &Place, entry: &Entry) -> Result<Digest> {
    let (path, mut digest, mut episodes) = (table_of(place, &entry.steps)?, Digest::default(), 0);
    read_batches(&path, Some(&COLUMNS), |batch| {
        let remedy =
            || format!("{} is not a table of steps; curate its recording again", path.display());
        digest.add(batch, &mut episodes).with_context(remedy)
    })?;
    digest.labels.shrink_to_fit();
    Ok(digest)
}

impl Digest {
    fn add(&mut self, batch: &RecordBatch, episodes: &mut u32) -> Result<()> {
        let steps = column::<Int64Array>(batch, "step")?;
        let [across, down] =
            ["mouse_dx", "mouse_dy"].map(|name| column::<Float64Array>(batch, name));
        let motion = [across?, down?];
        let confidences = column::<Float32Array>(batch, "mode_confidence")?;
        for (row, mode) in column::<StringArray>(batch, "mode")?.iter().enumerate() {
            let step = steps.value(row) as u32;
            *episodes += u32::from(step == 0);
            let mode = mode.map(|name| Mode::gui_if(name == Mode::Gui.name()));
            if let Some(mode) = mode {
                for (bins, counts) in self.motion[mode].iter_mut().zip(motion) {
                    bins[bin_of(counts.value(row))] += 1;
                }
            }
            let (episode, confidence) = (
                episodes.checked_sub(1).context("it does not begin with step 0")?,
                confidences.value(row),
            );
            let goes_on = |last: &&mut Labelled| {
                (last.episode, last.span[1], last.mode, last.confidence)
                    == (episode, step, mode, confidence)
            };
            match self.labels.last_mut().filter(goes_on) {
                Some(last) => last.span[1] += 1,
                None => {
                    let span = [step, step + 1];
                    let first_row = self.labels.last().map_or(0, |last| last.rows().end);
                    self.labels.push(Labelled { episode, span, first_row, mode, confidence });
                }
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
        assert_eq!(counts.map(bin_of), [0, 7, 8, 9, 10, 11, 11, 12, 17, 18]);
    }
}
