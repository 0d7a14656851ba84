//! The play on which several runs are compared.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use playtrace_loader::{Dataset, Span, TrainingRecord};
use playtrace_schemas::run::Family;

use crate::{
    config::Settings,
    models::Model,
    run::{Run, RunManifest},
};

/// With this, every run is scored on the windows that the first would be, less any that one has seen.
pub struct SharedPlay {
    /// The first run's corpora, and the number of windows that it is scored on.
    pub(super) corpora: Vec<PathBuf>,
    pub(super) limit: usize,
    pub(super) records: Vec<TrainingRecord>,
}

impl SharedPlay {
    /// Fails unless `runs` can be scored on the same windows. The first must be a run of `M`.
    pub fn new<M: Model>(runs: &[PathBuf]) -> Result<Self> {
        let first = Run::<M::Manifest>::open(&runs[0])?;
        let first_family = Family::from_run(&first.folder)?;
        let name = first.folder.display();
        let windows = |run: &Run<M::Manifest>| {
            let fields = run.manifest.common();
            // An inverse dynamics model is scored on whole stretches, whatever its window.
            let [_, length] = fields.config.window_steps(fields.rate);
            (fields.rate, (first_family != Family::Idm).then_some(length))
        };
        let mut records = Vec::new();
        for folder in runs {
            let family = Family::from_run(folder)?;
            ensure!(
                family == first_family || family.is_world_model() && first_family.is_world_model(),
                "{name} is a run of --model {} and {} of --model {}, which have different scores; \
                 evaluate each by itself",
                first_family.name(),
                folder.display(),
                family.name()
            );
            let run = Run::<M::Manifest>::open(folder)?;
            ensure!(
                windows(&run) == windows(&first),
                "{name} and {} differ in their rate or in the length of a window, so no window \
                 suits both; evaluate each by itself",
                folder.display()
            );
            records.push(run.manifest.common().trained_on.clone());
        }
        let limit = first.manifest.common().config.common().eval_examples;
        Ok(Self { corpora: first.corpora(), limit, records })
    }

    /// Returns the parts of `spans` that none of the runs trained on.
    pub(super) fn unseen_within(&self, dataset: &Dataset, spans: Vec<Span>) -> Vec<Span> {
        self.records.iter().fold(spans, |spans, record| record.unseen_within(dataset, spans))
    }
}
