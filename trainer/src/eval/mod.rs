//! What the evaluations of all models share: choosing the play to score on, and storing the results.

pub mod canvas;
mod shared_play;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use playtrace_loader::{Dataset, Span, count_steps};
use playtrace_schemas::{
    checksum::sha256_of, corpus::Selection, document::write_atomically, run::paths,
};
use playtrace_util::progress::Progress;
use serde::Serialize;
use serde_json::Value;
use tch::Tensor;

use crate::{
    config::Settings,
    data::{Data, load_options},
    nn::tensors,
    run::{CommonFields, Run, RunManifest},
};
pub use shared_play::SharedPlay;

/// The play to score a run on. By default, that is the held-out play which the run stores.
#[derive(Default)]
pub struct EvalPlay {
    pub corpus: Option<PathBuf>,
    /// These filters apply to `corpus`, or else to the corpora that the run trained on.
    pub filters: Selection,
    /// This is given if the run is one of several to compare.
    pub shared: Option<SharedPlay>,
}

impl EvalPlay {
    pub(crate) fn corpus_name(&self) -> Option<String> {
        self.corpus.as_ref().map(|corpus| corpus.display().to_string())
    }

    /// Returns the filters as a result reports them, which is without this machine's folders.
    pub(crate) fn reported_filters(&self) -> Option<Selection> {
        let from = self.filters.from.as_ref().and_then(|file| file.file_name()).map(Into::into);
        self.has_filters().then(|| Selection { from, ..self.filters.clone() })
    }

    fn has_filters(&self) -> bool {
        self.filters != Selection::default()
    }
}

/// Returns the play to score a run on, all of it logged and none trained on. `collect` takes up to
/// so many windows from a data set, and `load` reads the copy that the run stores.
pub fn held_out_play<M: RunManifest, T>(
    run: &Run<M>,
    play: &EvalPlay,
    collect: impl FnOnce(&Dataset, &[Span], usize) -> Result<Option<T>>,
    load: impl FnOnce(&Path) -> Result<T>,
    progress: &dyn Progress,
) -> Result<T> {
    let folder = run.folder.display();
    let CommonFields { config, rate, trained_on, .. } = run.manifest.common();
    let (corpora, limit, trained_on) = match &play.shared {
        Some(shared) => (shared.corpora.clone(), shared.limit, &shared.records[0]),
        None => (run.corpora(), config.common().eval_examples, trained_on),
    };
    if play.corpus.is_some() || play.has_filters() || play.shared.is_some() {
        let corpora = play.corpus.clone().map_or(corpora, |corpus| vec![corpus]);
        ensure!(!corpora.is_empty(), "{folder} was exported, and names no corpus; give --corpus");
        let dataset = open_corpora(&corpora, &play.filters, &run.manifest, progress)?;
        let (spans, remedy) = match play.corpus.is_none() && play.filters.splits.is_empty() {
            true => (trained_on.held_out_in(&dataset), "widen the filters, or add --split test"),
            false => (trained_on.unseen_in(&dataset), "give other play"),
        };
        let (spans, trained, remedy) = match &play.shared {
            Some(shared) => (
                shared.unseen_within(&dataset, spans),
                "none of the runs trained",
                "give --corpus with other play",
            ),
            None => (spans, "the run did not train", remedy),
        };
        let [_, steps] = config.window_steps(rate);
        let all_steps = count_steps(&Vec::from_iter(dataset.spans()));
        let unlogged = all_steps - count_steps(&dataset.logged_spans());
        if unlogged > 0 {
            progress.note(&format!("steps that have no logged input to score: {unlogged}"));
        }
        return collect(&dataset, &spans, limit)?.context(format!(
            "{} has no {steps} consecutive steps of logged play that {trained} on; {remedy}",
            names(&corpora)
        ));
    }
    if let Some((dataset, spans)) = Data::held_out_if_stale(run, progress)? {
        return collect(&dataset, &spans, limit)?
            .context(format!("{folder} has no held-out play left; give --corpus"));
    }
    ensure!(
        run.held_out().exists(),
        "{folder} has no held-out play; give --corpus with other play that has logged input"
    );
    load(&run.held_out())
}

/// Opens corpora to score a run on, and checks them against the run's rate and keys.
fn open_corpora<M: RunManifest>(
    corpora: &[PathBuf],
    filters: &Selection,
    manifest: &M,
    progress: &dyn Progress,
) -> Result<Dataset> {
    let CommonFields { rate, layout, .. } = manifest.common();
    let dataset =
        Dataset::open(corpora, &load_options::<M::Config>(filters.clone(), None), progress)?;
    dataset.describe_left_out().iter().for_each(|sentence| progress.note(sentence));
    ensure!(
        dataset.rate == rate,
        "{} is at {} Hz and the run at {rate}; curate it with --rate {rate}",
        names(corpora),
        dataset.rate
    );
    let unknown = dataset.all_keys().into_iter().filter(|key| !layout.keys.contains(key));
    let unknown = unknown.map(String::as_str).collect::<Vec<_>>().join(", ");
    if !unknown.is_empty() {
        progress.warn(&format!("the run has no action for these, which go unscored: {unknown}"));
    }
    Ok(dataset)
}

fn names(corpora: &[PathBuf]) -> String {
    Vec::from_iter(corpora.iter().map(|corpus| corpus.display().to_string())).join(", ")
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
