//! Lists a corpus's subsets.

use playtrace_schemas::{
    corpus::{Manifest, Selection, Subset},
    seconds,
};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct SubsetRow {
    pub name: String,
    /// The day on which the subset was frozen, in UTC.
    pub date: String,
    pub recordings: usize,
    pub steps: u64,
    pub seconds: f64,
    /// The filters that chose the subset's steps.
    pub filters: Selection,
    /// The number of steps that were erased or forgotten after the subset was frozen.
    pub removed_steps: u64,
}

/// Takes the manifest of a whole corpus, and returns a row for each subset, in order of name.
pub fn subsets(manifest: &Manifest) -> Vec<SubsetRow> {
    let row = |subset: &Subset| SubsetRow {
        name: subset.name.clone(),
        date: subset.created.clone(),
        recordings: subset.recordings,
        steps: subset.steps,
        seconds: seconds(subset.duration_ns),
        filters: subset.selection.clone(),
        removed_steps: subset.removed_steps,
    };
    let mut rows: Vec<_> = manifest.subsets.iter().map(row).collect();
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    rows
}
