//! What the evaluations of all models share: choosing the play to score on, and storing the results.

pub mod canvas;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use playtrace_loader::{Dataset, Filter, Span};
use playtrace_schemas::{checksum::sha256_of, document::write_atomically, run::paths};
use playtrace_util::progress::Progress;
use serde::Serialize;
use serde_json::Value;
use tch::Tensor;

use crate::{
    config::Settings,
    data::Data,
    nn::tensors,
    run::{CommonFields, Run, RunManifest},
};

/// Returns the play to score a run on: what it never trained on in `corpus`, or else its own held-out
/// play. `collect` takes that play from a data set, and `load` reads the copy that the run stores.
pub fn held_out_play<M: RunManifest, T>(
    run: &Run<M>,
    corpus: Option<&Path>,
    collect: impl FnOnce(&Dataset, &[Span]) -> Result<Option<T>>,
    load: impl FnOnce(&Path) -> Result<T>,
    progress: &dyn Progress,
) -> Result<T> {
    if let Some(corpus) = corpus {
        let CommonFields { config, rate, trained_on, .. } = run.manifest.common();
        let dataset = open_corpus(corpus, &run.manifest, progress)?;
        let [_, steps] = config.window_steps(rate);
        return collect(&dataset, &trained_on.unseen_in(&dataset))?.context(format!(
            "{} has no {steps} consecutive steps that the run did not train on; give other play",
            corpus.display()
        ));
    }
    let folder = run.folder.display();
    if let Some(data) = Data::if_exclusions_changed(run, progress)? {
        let (dataset, spans) = data.held_out();
        return collect(dataset, spans)?
            .context(format!("{folder} has no held-out play left; give --corpus"));
    }
    ensure!(
        run.held_out().exists(),
        "{folder} has no held-out play; give --corpus with other play"
    );
    load(&run.held_out())
}

/// Opens a corpus to score a run on, and checks it against the run's rate and keys.
fn open_corpus<M: RunManifest>(
    corpus: &Path,
    manifest: &M,
    progress: &dyn Progress,
) -> Result<Dataset> {
    let CommonFields { rate, layout, .. } = manifest.common();
    let filter = Filter { unusable_flags: M::Config::UNUSABLE_FLAGS, ..Filter::default() };
    let dataset = Dataset::open(&[corpus.to_owned()], &filter, progress)?;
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
