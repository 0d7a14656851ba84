//! One curation as many tasks, which share nothing but the corpus's `.parts` folder.
//!
//! A part encodes and labels its share of the inputs, and leaves each one's files and a receipt
//! there. All are named after what they depend on and written whole, so a task may die, or run twice
//! at once. [`merge`] then does what `curate` does, with receipts in place of reading. A `curate`
//! that involves a bucket is one part and its merge.

mod lots;
mod merging;
mod preparing;
mod tray;

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Result, bail, ensure};
use playtrace_schemas::{corpus::Manifest, document::Document, folder};
use playtrace_storage::Location;
use playtrace_util::progress::Progress;
use serde::{Deserialize, Serialize};

use crate::{
    Failure, Options, Report, curate,
    request::Request,
    survey::{Surveyed, short_hash},
};
use lots::Lots;
use tray::Tray;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    /// From 1.
    number: u32,
    of: u32,
}

#[derive(Debug, Default, Serialize)]
pub struct Prepared {
    /// The recordings in its share.
    pub recordings: usize,
    /// Those of them that neither the corpus nor an earlier try had.
    pub encoded: usize,
    pub failed: Vec<Failure>,
    /// Some inputs could not be looked at, and so have no receipt.
    #[serde(skip)]
    is_blind: bool,
}

/// What all the parts of a curation were asked.
#[derive(Serialize, Deserialize)]
struct Job {
    /// Of its folder. It is the same for any number of parts, so that a try with another takes over.
    #[serde(skip)]
    name: String,
    inputs: Vec<PathBuf>,
    request: Request,
    parts: u32,
}

impl Document for Job {
    const FILE: &'static str = "job.json";
    const FORMAT: &'static str = "playtrace-job";
    const VERSION: u32 = 1;
}

impl Job {
    fn of(options: &Options, parts: u32) -> Result<Self> {
        ensure!(!options.inputs.is_empty(), "a part needs inputs; give every part the same ones");
        let inputs = options.inputs.iter().map(|path| folder::absolute(path));
        let (inputs, request) = (inputs.collect::<Result<Vec<_>, _>>()?, Request::of(options)?);
        let name = short_hash(&serde_json::to_string(&(&inputs, &request))?);
        Ok(Self { name, inputs, request, parts })
    }

    fn search(&self, corpus: &Manifest, progress: &dyn Progress) -> Lots {
        Lots::search(&self.inputs, &self.request.camera_choice(corpus), progress)
    }
}

/// Leaves the corpus itself as it is.
pub fn curate_part(options: &Options, part: Part, progress: &dyn Progress) -> Result<Prepared> {
    let (job, corpus) = (Job::of(options, part.of)?, Location::open(&options.out)?);
    let (found, mut tray) = (crate::store::peek(&corpus)?, Tray::of(&corpus)?);
    tray.begin(&job, part)?;
    let mut lots = job.search(&found.1, progress);
    lots.all.retain(|lot| lot.part(part.of) == part);
    let mut prepared = preparing::prepare(lots.all, &job, found, &tray, options.jobs, progress)?;
    if !prepared.is_blind && lots.unusable.is_empty() {
        tray.end(&job, part)?;
    }
    prepared.failed.extend(lots.unusable);
    Ok(prepared)
}

/// Commits what the parts have made. An input that none has curated is reported, and stops no other.
pub fn merge(path: &Path, jobs: Option<usize>, progress: &dyn Progress) -> Result<Report> {
    let corpus = Location::open(path)?;
    let mut merged: Option<Report> = None;
    for (job, lots) in waiting(&corpus, progress)? {
        let mut report = merging::merge(lots, &job, &corpus, jobs, progress)?;
        if let Some(earlier) = merged {
            report.curated += earlier.curated;
            report.encoded += earlier.encoded;
            report.relabelled += earlier.relabelled;
            report.failed.splice(..0, earlier.failed);
        }
        merged = Some(report);
    }
    let Some(report) = merged else {
        progress.note(&format!("{} has no parts to merge", path.display()));
        return curate(&Options { out: path.into(), jobs, ..Options::default() }, progress);
    };
    Ok(report)
}

/// With their lots. Of two that ask different things of one input, neither is known to be wanted.
fn waiting(corpus: &Location, progress: &dyn Progress) -> Result<Vec<(Job, Lots)>> {
    let tray = Tray::of(corpus)?;
    let (mut all, mut askers) = (Vec::<(Job, Lots)>::new(), HashMap::new());
    for job in tray.jobs()? {
        let lots = job.search(&crate::store::peek(corpus)?.1, progress);
        for lot in &lots.all {
            let other = all.get(*askers.entry(lot.hash()).or_insert(all.len()));
            if let Some((other, _)) = other.filter(|(other, _)| other.request != job.request) {
                bail!(
                    "{} has parts with different options, and nothing was changed; delete {} or {}, \
                     whichever has the job.json that is not wanted",
                    lot.name(),
                    tray.folder(other).display(),
                    tray.folder(&job).display()
                );
            }
        }
        all.push((job, lots));
    }
    Ok(all)
}

/// Merges only the `parts` that had these options, and gives up any others of the same inputs.
pub fn merge_own(options: &Options, parts: u32, progress: &dyn Progress) -> Result<Report> {
    let job = Job::of(options, parts)?;
    let (_, manifest) = crate::store::peek(&Location::open(&options.out)?)?;
    supersede(job.search(&manifest, progress), &job, options, progress)
}

fn supersede(lots: Lots, job: &Job, options: &Options, progress: &dyn Progress) -> Result<Report> {
    let corpus = Location::open(&options.out)?;
    let mut tray = Tray::of(&corpus)?;
    let is_rival = |other: &&Job| other.inputs == job.inputs && other.name != job.name;
    tray.jobs()?.iter().filter(is_rival).try_for_each(|rival| tray.remove_job(rival))?;
    merging::merge(lots, job, &corpus, options.jobs, progress)
}

pub(crate) fn curate_as_one(options: &Options, progress: &dyn Progress) -> Result<Report> {
    let (job, corpus) = (Job::of(options, 1)?, Location::open(&options.out)?);
    let (found, tray) = (crate::store::peek(&corpus)?, Tray::of(&corpus)?);
    let lots = job.search(&found.1, progress);
    preparing::prepare(lots.all.clone(), &job, found, &tray, options.jobs, progress)?;
    supersede(lots, &job, options, progress)
}

/// Deletes all that waits to be merged, if `is_unwanted` holds for any input of it.
pub(crate) fn discard_if(
    corpus: &Location,
    progress: &dyn Progress,
    is_unwanted: impl Fn(&Surveyed) -> bool,
) -> Result<()> {
    let mut tray = Tray::of(corpus)?;
    if tray.has_input(is_unwanted)? {
        discard(&mut tray, progress)?;
    }
    Ok(())
}

/// Deletes all that waits to be merged, with the files of killed parts, which no receipt names.
pub(crate) fn discard_all(corpus: &Location, progress: &dyn Progress) -> Result<()> {
    discard(&mut Tray::of(corpus)?, progress)
}

fn discard(tray: &mut Tray, progress: &dyn Progress) -> Result<()> {
    if tray.empty()? > 0 {
        progress.warn("parts that were not merged have been deleted; run them again");
    }
    Ok(())
}

impl FromStr for Part {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
        let part = numbers.filter(|(number, of)| (1..=*of).contains(number));
        part.map(|(number, of)| Self { number, of })
            .ok_or("give I/N, with I from 1 to N, as in 3/16")
    }
}

impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.number, self.of)
    }
}
