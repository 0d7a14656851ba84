//! Adds up how much of a recording's time has logged input, inferred input, and none.

use std::ops::Range;

use anyhow::Result;
use playtrace_schemas::{
    corpus::{Entry, InputSource, PerInputSource, read_batches},
    seconds,
};
use playtrace_storage::Location;
use serde::Deserialize;

/// The source of each of a recording's steps' input.
pub enum InputSources {
    /// Most recordings have one source, and their tables need not be read.
    Uniform(InputSource),
    ByRow(Vec<InputSource>),
}

impl InputSources {
    pub fn read(location: &Location, entry: &Entry) -> Result<Self> {
        #[derive(Deserialize)]
        struct Row<'a> {
            #[serde(borrow)]
            flags: Vec<&'a str>,
        }
        let steps = entry.stats.steps_by_input();
        let has_all = |source: &InputSource| steps[*source] == entry.stats.steps;
        if let Some(source) = InputSource::ALL.into_iter().find(has_all) {
            return Ok(Self::Uniform(source));
        }
        let mut sources = Vec::new();
        read_batches(&location.verified(&entry.steps)?, Some(&["flags"]), |batch| {
            let rows: Vec<Row> = serde_arrow::from_record_batch(batch)?;
            let source = |row: &Row| InputSource::from_flags(|name| row.flags.contains(&name));
            sources.extend(rows.iter().map(source));
            Ok(())
        })?;
        Ok(Self::ByRow(sources))
    }

    /// Returns the seconds of the selected steps among `rows`.
    pub fn seconds_in(&self, entry: &Entry, rows: Range<u32>) -> PerInputSource<f64> {
        let mut steps = PerInputSource::<usize>::default();
        for selected in entry.selected_rows() {
            let overlap = selected.start.max(rows.start)..selected.end.min(rows.end);
            match self {
                Self::Uniform(source) => steps[*source] += overlap.len(),
                Self::ByRow(sources) => {
                    let own = sources.iter().skip(overlap.start as usize).take(overlap.len());
                    own.for_each(|&source| steps[source] += 1);
                }
            }
        }
        let duration = |source| seconds(entry.rate.start_ns(steps[source] as i64));
        let [logged, inferred, missing] = InputSource::ALL.map(duration);
        PerInputSource { logged, inferred, missing }
    }
}
