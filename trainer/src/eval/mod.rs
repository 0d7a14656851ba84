//! What the evaluations of all models share: reading another corpus, and storing the results.

pub mod canvas;

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_loader::{ActionLayout, Dataset, Filter};
use playtrace_schemas::{Rate, corpus::sha256_of, document::write_atomically, run::paths};
use playtrace_util::progress::Progress;
use serde::Serialize;
use serde_json::Value;
use tch::Tensor;

use crate::nn::tensors;

/// Opens a corpus to score a run on, and checks it against the run's `rate` and action `layout`.
pub fn open_corpus(
    corpus: &Path,
    filter: &Filter,
    rate: Rate,
    layout: &ActionLayout,
    progress: &dyn Progress,
) -> Result<Dataset> {
    let dataset = Dataset::open(&[corpus.to_owned()], filter, progress)?;
    dataset.describe_left_out().iter().for_each(|sentence| progress.note(sentence));
    ensure!(
        dataset.rate == rate,
        "{} is at {} Hz and the run at {rate}; curate it with --rate {rate}",
        corpus.display(),
        dataset.rate
    );
    let unknown = dataset.all_keys().into_iter().filter(|key| !layout.keys.contains(key));
    let unknown = unknown.map(String::as_str).collect::<Vec<_>>().join(", ");
    if !unknown.is_empty() {
        progress.warn(&format!("the run has no action for these, which go unscored: {unknown}"));
    }
    Ok(dataset)
}

/// Returns a short hash that identifies the frames that were scored.
pub fn hash_frames(frames: &Tensor) -> String {
    sha256_of(&tensors::bytes(frames))[..16].into()
}

/// Writes `result` to `path`, with the paths in it made relative to the folder of the `run`.
pub fn save_json(run: &Path, path: &Path, result: &impl Serialize) -> Result<()> {
    let mut result = serde_json::to_value(result)?;
    for (field, value) in result.as_object_mut().into_iter().flatten() {
        let Value::String(name) = value else { continue };
        if ["corpus", "picture"].contains(&field.as_str()) {
            *name = paths::resolved(name.as_ref())?.display().to_string();
        }
        *name = paths::stored(name, run)?;
    }
    let json = serde_json::to_string_pretty(&result)? + "\n";
    write_atomically(path, |partial| Ok(fs_err::write(partial, json)?))
}
