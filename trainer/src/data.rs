//! The play that a run learns from, and what goes with each window of it.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use playtrace_loader::{Dataset, Draw, Mixture, Partition, Position, Span};
use playtrace_schemas::{Mode, PerMode, progress::Progress};
use tch::{Kind, Tensor};

use crate::{
    config::DataConfig,
    run::{Commonest, Manifest},
    wam::{
        Conditions,
        window::{self, CYCLE_FRAMES, CYCLE_STEPS, STATES, STEPS_PER_FRAME},
    },
};

pub struct Data {
    pub dataset: Dataset,
    pub partition: Partition,
    pub mixture: Mixture,
}

impl Data {
    pub fn open(corpora: &[PathBuf], config: &DataConfig, progress: &dyn Progress) -> Result<Self> {
        let DataConfig { weights, clips, .. } = config;
        ensure!(
            weights.is_empty() || weights.len() == corpora.len(),
            "data.weights has {} numbers for {} corpora; give one for each",
            weights.len(),
            corpora.len()
        );
        let names: Vec<_> = corpora.iter().map(|corpus| corpus.display().to_string()).collect();
        let dataset = Dataset::open(corpora, &config.filter(), progress)?;
        let partition = Partition::of(&dataset, window::STEPS)
            .with_context(|| format!("{} is too short to train on", names.join(", ")))?;
        for (index, name) in names.iter().enumerate() {
            let is_its = |span: &Span| dataset.episodes[span.episode].corpus == index;
            let weight = weights.get(index);
            if !partition.train.iter().any(is_its) && weight != Some(&0.0) {
                let reason = format!(
                    "{name} has nothing to train on: its play is held out, filtered out, too short, \
                     or in an earlier corpus too"
                );
                ensure!(weight.is_none(), "{reason}; leave it out, or give it a weight of 0");
                progress.warn(&reason);
            }
        }
        let mixture = Mixture::new(&dataset, &partition.train, window::STEPS, weights, *clips);
        Ok(Self { dataset, partition, mixture })
    }

    pub fn commonest(&self) -> Commonest {
        let (mut keys, mut modes) = (BTreeMap::<&String, u64>::new(), PerMode::<u64>::default());
        for row in self.partition.train.iter().flat_map(|span| span.rows(&self.dataset)) {
            self.dataset.held(row).iter().for_each(|key| *keys.entry(key).or_default() += 1);
            row.mode.into_iter().for_each(|mode| modes[mode] += 1);
        }
        Commonest {
            key: keys.into_iter().max_by_key(|(_, count)| *count).map(|(key, _)| key.clone()),
            mode: Mode::gui_if(modes.gui > modes.gameplay),
        }
    }
}

/// For windows whose tasks are rows of `tasks`. `latents` gives those of some steps' frames.
pub fn conditions(
    dataset: &Dataset,
    draws: &[Draw],
    manifest: &Manifest,
    tasks: Option<&Tensor>,
    latents: impl Fn(&[Position]) -> Result<Tensor>,
) -> Result<Conditions> {
    let by_window = |all: Tensor| all.unflatten(0, [draws.len() as i64, -1]);
    let numbers = |of: &dyn Fn(&Draw) -> usize| {
        Tensor::from_slice(&draws.iter().map(|draw| of(draw) as i64).collect::<Vec<_>>())
    };
    let steps = draws.iter().flat_map(|draw| draw.start.onward(STATES));
    let state: Vec<f32> = steps.flat_map(|at| manifest.state.of_step(dataset, at)).collect();

    let segments = manifest.config.segments();
    let cycles = |draw: &Draw| ((draw.start.step - draw.earliest) / CYCLE_STEPS).min(segments);
    // Nothing reads the frames of cycles that never were, so any frame can stand for them.
    let past = draws.iter().flat_map(|&Draw { start, earliest, .. }| {
        (1..=segments * CYCLE_FRAMES).rev().map(move |frames| Position {
            step: start.step.saturating_sub(frames * STEPS_PER_FRAME).max(earliest),
            ..start
        })
    });
    let past = (segments > 0).then(|| latents(&past.collect::<Vec<_>>())).transpose()?;
    Ok(Conditions {
        task: tasks.map(|tasks| tasks.index_select(0, &numbers(&|draw| draw.task))),
        state: (!state.is_empty())
            .then(|| by_window(Tensor::from_slice(&state)).unflatten(1, [STATES as i64, -1])),
        cycles: past.is_some().then(|| numbers(&cycles)),
        past: past.map(|past| by_window(past.to_kind(Kind::Float))),
    })
}
