//! The `.parts` folder: `jobs/`, `receipts/`, and the folders of a corpus.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use playtrace_schemas::{
    corpus::{PARTS_FOLDER, Settings},
    document::Document,
};
use playtrace_storage::Location;
use serde::{Deserialize, Serialize};

use super::{Job, Part, lots::Lot};
use crate::{
    Failure,
    store::Live,
    survey::{Surveyed, short_hash},
    threads::{REQUESTS_AT_ONCE, side_by_side},
};

const JOBS: &str = "jobs/";
const RECEIPTS: &str = "receipts/";

/// What a part found in one lot.
#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    pub inputs: Vec<Surveyed>,
    pub failed: Vec<Failure>,
}

impl Document for Receipt {
    const FILE: &'static str = "receipt.json";
    const FORMAT: &'static str = "playtrace-receipt";
    const VERSION: u32 = 1;
}

pub struct Tray {
    pub files: Live,
    /// As it was opened. Nothing that came later is ever removed.
    names: BTreeSet<String>,
}

impl Tray {
    pub fn of(corpus: &Location) -> Result<Self> {
        let place = corpus.within(PARTS_FOLDER);
        let names: BTreeSet<String> = place.list()?.into_iter().map(|(name, _)| name).collect();
        Ok(Self { files: Live::listed(place, names.iter().cloned()), names })
    }

    pub fn jobs(&self) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for path in &self.names {
            let name = path.strip_prefix(JOBS).and_then(|rest| rest.split_once('/'));
            if let Some((name, Job::FILE)) = name {
                jobs.extend(self.read(path)?.map(|job| Job { name: name.into(), ..job }));
            }
        }
        Ok(jobs)
    }

    pub fn begin(&mut self, job: &Job, part: Part) -> Result<()> {
        self.write(&(folder_of(job) + Job::FILE), job)?;
        self.remove_all(vec![mark_of(job, part)])
    }

    /// A merge of an earlier try may have removed the job since it began.
    pub fn end(&self, job: &Job, part: Part) -> Result<()> {
        self.write(&(folder_of(job) + Job::FILE), job)?;
        self.files.place.write(&mark_of(job, part), Vec::new())
    }

    pub fn has_ended(&self, job: &Job, part: Part) -> bool {
        self.names.contains(&mark_of(job, part))
    }

    /// One with no failure, if there is one.
    pub fn receipt(&self, key: &Key) -> Result<Option<Receipt>> {
        let name = key.names().into_iter().find(|name| self.names.contains(name));
        Ok(name.map(|name| self.read(&name)).transpose()?.flatten())
    }

    /// A try that fails never replaces one that did not.
    pub fn leave(&self, receipt: &Receipt, key: &Key) -> Result<()> {
        let [good, bad] = key.names();
        self.write(if receipt.failed.is_empty() { &good } else { &bad }, receipt)
    }

    pub fn folder(&self, job: &Job) -> PathBuf {
        self.files.place.name().join(folder_of(job))
    }

    pub fn remove_job(&mut self, job: &Job) -> Result<()> {
        self.remove_all(self.starting_with(&folder_of(job)).cloned().collect())
    }

    /// Removes all that any part has made of these lots, whatever they or the settings then were.
    pub fn remove_receipts(&mut self, lots: &[Lot]) -> Result<()> {
        let of_lots = lots.iter().flat_map(|lot| self.starting_with(&Key::start(lot)));
        let mut names: Vec<String> = of_lots.cloned().collect();
        let mut files = Vec::new();
        side_by_side(
            REQUESTS_AT_ONCE,
            &names,
            |name| self.read::<Receipt>(name),
            |receipt| {
                let entries =
                    receipt?.into_iter().flat_map(|it| it.inputs).flat_map(|it| it.prepared);
                entries.for_each(|entry| files.extend(entry.files().map(|file| file.path.clone())));
                Ok(())
            },
        )?;
        names.append(&mut files);
        self.remove_all(names)
    }

    pub fn has_receipts(&self) -> bool {
        self.starting_with(RECEIPTS).next().is_some()
    }

    /// Removes what killed parts have left, unless any work may yet want it.
    pub fn sweep(&mut self) -> Result<()> {
        match self.has_receipts() || self.starting_with(JOBS).next().is_some() {
            true => Ok(()),
            false => self.empty().map(drop),
        }
    }

    /// Returns how many files it had.
    pub fn empty(&mut self) -> Result<usize> {
        let count = self.names.len();
        self.remove_all(self.names.iter().cloned().collect()).map(|()| count)
    }

    pub fn has_input(&self, matches: impl Fn(&Surveyed) -> bool) -> Result<bool> {
        for name in self.starting_with(RECEIPTS).filter(|name| name.ends_with(".json")) {
            if self.read::<Receipt>(name)?.iter().flat_map(|it| &it.inputs).any(&matches) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn starting_with(&self, start: &str) -> impl Iterator<Item = &String> + use<'_> {
        let start = start.to_owned();
        self.names.range(start.clone()..).take_while(move |name| name.starts_with(&start))
    }

    fn read<T: Document>(&self, name: &str) -> Result<Option<T>> {
        let (json, path) = (self.files.place.read(name)?, self.files.place.name().join(name));
        json.map(|json| T::parse(&*json, &path)).transpose()
    }

    fn write(&self, name: &str, document: &impl Document) -> Result<()> {
        self.files.place.write(name, document.to_json()?.into())
    }

    fn remove_all(&mut self, mut names: Vec<String>) -> Result<()> {
        names.retain(|name| self.names.remove(name));
        self.files.place.remove(names.iter().map(String::as_str))
    }
}

/// Names the receipt for a lot as it now is, at some settings.
pub struct Key(String);

impl Key {
    pub fn of(lot: &Lot, stamp: &str, Settings { rate, size, .. }: Settings) -> Self {
        Self(
            Self::start(lot)
                + &short_hash(&format!("{stamp} {size} {}", rate.map_or(0, i64::from))),
        )
    }

    fn start(lot: &Lot) -> String {
        format!("{RECEIPTS}{:016x}-", lot.hash())
    }

    /// With no failure, and with some.
    fn names(&self) -> [String; 2] {
        ["json", "failed.json"].map(|extension| format!("{}.{extension}", self.0))
    }
}

fn folder_of(job: &Job) -> String {
    format!("{JOBS}{}/", job.name)
}

fn mark_of(job: &Job, Part { number, of }: Part) -> String {
    format!("{}{number}-of-{of}", folder_of(job))
}
