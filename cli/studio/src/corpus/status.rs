//! The state of a corpus's corrections, which every page of it shows.

use anyhow::Result;
use serde::Serialize;

use super::{
    apply::{self, Job},
    corrections, manifest,
};
use crate::places::Place;

#[derive(Serialize)]
pub struct Status {
    /// The number of recordings whose saved corrections are not those that their tables have.
    pending: usize,
    /// Files of corrections that the tables were made with, and that are gone.
    lost: Vec<String>,
    job: Option<Job>,
}

pub fn read(place: &Place) -> Result<Status> {
    // The job is read first, so that a finished one is never shown beside the corpus from before it.
    let job = apply::last_job(place);
    let manifest = manifest(place)?;
    let corrections = corrections(place)?;
    Ok(Status {
        pending: corrections.pending(&manifest).count(),
        lost: corrections.lost_files(&manifest).into_iter().collect(),
        job,
    })
}
