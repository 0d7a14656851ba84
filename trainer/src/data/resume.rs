//! Opens the data of a run that has begun, from corpora that may have changed since.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_loader::{ChangedPlay, Dataset, Mixture, Partition, Span, count_steps};
use playtrace_schemas::{
    folder::{FolderKind, is_remote},
    run::trained_on::TrainedSpan,
};
use playtrace_storage::Corpus;
use playtrace_util::progress::{Collected, Progress};

use super::{
    Data, Lineage, balance, changed_data_message, check_weights, describe_input, open_unfiltered,
    training_options,
};
use crate::{
    config::Settings,
    run::{CommonFields, Run, RunManifest},
};

impl Data {
    /// Opens the steps that a run began with, under the labels that they had then.
    pub fn reopen(run: &Run<impl RunManifest>, progress: &dyn Progress) -> Result<Self> {
        match TrainedSpan::read_all(&run.folder, run.manifest.common().header)? {
            Some(recorded) => Self::replay(run, &recorded),
            None => Self::reopen_unchanged(run, progress),
        }
    }

    /// Describes the steps to train on, for the table from which [`Self::reopen`] finds them again.
    pub fn trained_spans(&self, manifest: &impl RunManifest) -> Vec<TrainedSpan> {
        self.dataset.record(&self.train, reads_pointer(manifest))
    }

    /// Returns a run's held-out play as it is now, if exclusions may have made the run's own copy
    /// stale. That can be known only if its corpora are on this disk.
    pub fn held_out_if_stale<M: RunManifest>(
        run: &Run<M>,
        progress: &dyn Progress,
    ) -> Result<Option<(Dataset, Vec<Span>)>> {
        let CommonFields { config, rate, data_fingerprint, trained_on, .. } = run.manifest.common();
        let corpora = run.corpora();
        let mut has_exclusions = false;
        for path in &corpora {
            let is_here = |kind| [FolderKind::Corpus, FolderKind::Subset].contains(&kind);
            if is_remote(path) || !FolderKind::detect(path).is_ok_and(is_here) {
                return Ok(None);
            }
            has_exclusions |= Corpus::open(path)?.location.corrections()?.has_exclusions();
        }
        if !has_exclusions {
            return Ok(None);
        }
        let dataset = open_unfiltered::<M::Config>(&corpora, rate)
            .context("the run's corpus has exclusions, and cannot be read; give --corpus")?;
        // Before version 5, the fingerprint was of the steps that the run's filters let through.
        let filtered_is_unchanged = || {
            let options = training_options::<M::Config>(config.common().data);
            let filtered = Dataset::open(&corpora, &options, &Collected::default());
            filtered.is_ok_and(|filtered| filtered.fingerprint == data_fingerprint)
        };
        if dataset.fingerprint == data_fingerprint || filtered_is_unchanged() {
            return Ok(None);
        }
        progress.note("the corpus has changed since training, so its held-out play is read again");
        // A partition of what is left would hold out other spans than the run did.
        let spans = trained_on.held_out_in(&dataset);
        Ok(Some((dataset, spans)))
    }

    fn replay<M: RunManifest>(run: &Run<M>, recorded: &[TrainedSpan]) -> Result<Self> {
        let CommonFields { header, config, rate, trained_on, .. } = run.manifest.common();
        let settings = config.common().data;
        let corpora = run.corpora();
        check_weights(settings, &corpora)?;
        // This comes first, so that the whole corpora are never in memory twice.
        let held_out = current_held_out(run, &corpora);

        let explain = |cause: anyhow::Error| match cause.downcast::<ChangedPlay>() {
            Ok(change) => anyhow!(
                "{} is not the data that {} began with: {change}, or begin a new run from this one \
                 with --init",
                header.corpora.join(", "),
                run.folder.display()
            ),
            Err(cause) => cause,
        };
        let (dataset, train) = Dataset::replay(
            &corpora,
            recorded,
            &training_options::<M::Config>(settings),
            reads_pointer(&run.manifest),
        )
        .map_err(explain)?;
        let (unfiltered, held_out) = held_out?;
        let [train_window, _] = config.window_steps(rate);
        Ok(Self {
            mixture: Mixture::new(&dataset, &train, train_window, balance(settings)),
            record: trained_on.clone(),
            description: format!(
                "training on the {} steps that the run began with{}",
                count_steps(&train),
                describe_input(&dataset, &train, settings)
            ),
            dataset,
            train,
            unfiltered: Some(unfiltered),
            held_out,
        })
    }

    /// Applies the run's filters again, and fails unless that gives what the run began with.
    fn reopen_unchanged(run: &Run<impl RunManifest>, progress: &dyn Progress) -> Result<Self> {
        let manifest = run.manifest.common();
        let lineage = Lineage::Begun { record: manifest.trained_on, run: &run.folder };
        let data = Self::open(&run.corpora(), manifest.config, lineage, progress)?;
        // Before version 5, the fingerprint was of the steps that the run's filters let through.
        let fingerprints = [data.fingerprint(), &data.dataset.fingerprint];
        ensure!(
            fingerprints.contains(&manifest.data_fingerprint)
                && manifest.mixture_fingerprint.is_none_or(|was| was == data.mixture.fingerprint()),
            changed_data_message(&manifest.header.corpora, &run.folder)
        );
        Ok(data)
    }
}

/// Returns what a new run would hold out, or all that the run has not seen if that would overlap.
fn current_held_out<M: RunManifest>(
    run: &Run<M>,
    corpora: &[PathBuf],
) -> Result<(Dataset, Vec<Span>)> {
    let CommonFields { config, rate, trained_on, .. } = run.manifest.common();
    let mut dataset = open_unfiltered::<M::Config>(corpora, rate)?;
    let [_, eval_window] = config.window_steps(rate);
    let is_unseen = |spans: &Vec<Span>| trained_on.unseen_within(&dataset, spans.clone()) == *spans;
    let partition = Partition::new(&dataset, eval_window).ok();
    let spans = partition.map(|partition| partition.held_out).filter(is_unseen);
    let spans = spans.unwrap_or_else(|| trained_on.held_out_in(&dataset));
    dataset.shrink_to(&spans);
    Ok((dataset, spans))
}

/// Some sources have a pointer only in steps that are labelled as a GUI. Their relabelling must not
/// count as a change of input, unless the game is played with a pointer.
fn reads_pointer(manifest: &impl RunManifest) -> bool {
    manifest.common().layout.pointer_counts.is_some()
}
