//! The play that a run learns from, and what goes with each window of it.

pub mod frame_cache;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use playtrace_loader::{
    Balance, Dataset, Draw, Filter, Mixture, Partition, Position, Span, TrainingRecord,
    count_modes, count_steps,
};
use playtrace_schemas::{
    Mode, Rate, Size,
    corpus::{self, Corrections, Split},
    document::Document,
    run::Header,
};
use playtrace_util::progress::{Collected, Progress};
use tch::{Device, Kind, Tensor};

use crate::{
    config::{Config, DataConfig},
    models::wam::{
        Conditions,
        window::{self, CYCLE_FRAMES, CYCLE_STEPS, STATES, STEPS_PER_FRAME},
    },
    run::{Commonest, Manifest},
};

pub struct Data {
    /// The steps that the run's filters let through.
    pub dataset: Dataset,
    /// The spans of `dataset` that train.
    pub train: Vec<Span>,
    pub mixture: Mixture,
    pub record: TrainingRecord,
    /// The corpora under the default filter, if the run's differs. Held-out steps always come from
    /// those, so that runs with different filters are scored on the same play.
    unfiltered: Option<Dataset>,
    held_out: Vec<Span>,
    /// One sentence on how the play was divided.
    pub description: String,
}

/// What a model asks of its data.
pub struct DataRequest<'a> {
    pub corpora: &'a [PathBuf],
    pub config: &'a DataConfig,
    /// Flags of steps that the model cannot learn from at all.
    pub unusable_flags: &'static [&'static str],
    /// For the corpora's rate, the steps of a window to train on and of one to be judged by.
    pub window_steps: &'a dyn Fn(Rate) -> [usize; 2],
    pub lineage: Lineage<'a>,
}

#[derive(Clone, Copy)]
pub enum Lineage<'a> {
    /// A new run, with the record of any run that it begins from.
    New(Option<&'a TrainingRecord>),
    /// A run that has begun keeps to its own record.
    Begun { record: &'a TrainingRecord, run: &'a Path },
}

fn other_data(corpora: &[String], run: &Path) -> String {
    format!(
        "{} is not the data that {} began with; name the corpus as it was, with no later exclusion, \
         or begin a new run from this one with --init",
        corpora.join(", "),
        run.display()
    )
}

impl Data {
    /// Opens the data for GameWAM.
    pub fn for_wam(
        corpora: &[PathBuf],
        config: &DataConfig,
        lineage: Lineage,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let window_steps = &|_| [window::STEPS; 2];
        Self::open(
            &DataRequest { corpora, config, unusable_flags: &[], window_steps, lineage },
            progress,
        )
    }

    pub fn open(request: &DataRequest, progress: &dyn Progress) -> Result<Self> {
        let DataRequest { corpora, config, unusable_flags, window_steps, lineage } = *request;
        let DataConfig { weights, clips, mode_balance, .. } = config;
        ensure!(
            weights.is_empty() || weights.len() == corpora.len(),
            "data.weights has {} numbers for {} corpora; give one for each",
            weights.len(),
            corpora.len()
        );
        let names: Vec<_> = corpora.iter().map(|corpus| corpus.display().to_string()).collect();
        let default_filter = Filter { unusable_flags, ..Filter::default() };
        let filter = Filter { unusable_flags, ..config.filter() };
        let dataset = Dataset::open(corpora, &filter, progress)?;
        dataset.describe_left_out().iter().for_each(|sentence| progress.note(sentence));
        let [trained, judged] = window_steps(dataset.rate);
        let unfiltered = (filter != default_filter).then(|| {
            let filter = Filter { rate: Some(dataset.rate), ..default_filter };
            Dataset::open(corpora, &filter, &Collected::default())
        });
        // If every step is flagged, only those that keep_flags lets through can be held out.
        let unfiltered = unfiltered.transpose()?.filter(|it| Partition::new(it, judged).is_ok());
        let reference = unfiltered.as_ref().unwrap_or(&dataset);
        let partition = Partition::new(reference, judged)
            .with_context(|| format!("{} is too short to train on", names.join(", ")))?;
        let record = match lineage {
            Lineage::Begun { record, .. } => record.clone(),
            Lineage::New(parent) => {
                let mut record = TrainingRecord::new(reference, &partition);
                if let Some(unfiltered) = &unfiltered {
                    record.widen_to(&dataset, unfiltered, &partition);
                    record.narrow_to(&dataset);
                }
                record.parent = parent.cloned().map(Box::new);
                record
            }
        };
        let train = record.trainable_in(&dataset, judged);
        if let Lineage::Begun { run, .. } = lineage {
            ensure!(!train.is_empty(), other_data(&names, run));
        }
        ensure!(
            !train.is_empty(),
            "the filters under [data] leave no {judged} consecutive steps of {} that are not held \
             out; widen them",
            names.join(", ")
        );
        for (index, name) in names.iter().enumerate() {
            let is_its = |span: &Span| dataset.episodes[span.episode].corpus == index;
            let weight = weights.get(index);
            if !train.iter().any(is_its) && weight != Some(&0.0) {
                let reason = format!(
                    "{name} has nothing to train on: its play is held out, filtered out, too short, \
                     or in an earlier corpus too"
                );
                ensure!(weight.is_none(), "{reason}; leave it out, or give it a weight of 0");
                progress.warn(&reason);
            }
        }
        let mut description = partition.describe(reference, count_steps(&train));
        let held_out = record.unseen_within(reference, partition.held_out.clone());
        let seen = count_steps(&partition.held_out) - count_steps(&held_out);
        if seen > 0 {
            description +=
                &format!("; {seen} of those held out were trained on before, and are not scored");
        }
        let balance = Balance { corpora: weights, clips: *clips, modes: *mode_balance };
        let mixture = Mixture::new(&dataset, &train, trained, balance);
        Ok(Self { dataset, train, mixture, record, unfiltered, held_out, description })
    }

    /// A run's data as they are now, if its corpora are on this disk and may have excluded steps of
    /// the windows that it stored. `open` opens them, and `fingerprint` is the run's own.
    pub fn after_exclusions(
        header: &Header,
        fingerprint: &str,
        open: impl FnOnce(&[PathBuf]) -> Result<Self>,
        progress: &dyn Progress,
    ) -> Result<Option<Self>> {
        let corpora: Vec<PathBuf> = header.corpora.iter().map(PathBuf::from).collect();
        let mut has_exclusions = false;
        for folder in &corpora {
            if !folder.join(corpus::Manifest::FILE).exists() {
                return Ok(None);
            }
            has_exclusions |= Corrections::read(folder)?.has_exclusions();
        }
        if !has_exclusions {
            return Ok(None);
        }
        let mut data = open(&corpora)
            .context("the run's corpus has exclusions, and cannot be read; give --corpus")?;
        if data.dataset.fingerprint == fingerprint {
            return Ok(None);
        }
        progress.note("the corpus has changed since training, so its held-out play is read again");
        // A partition of what is left would hold out other spans than the run did.
        let splits = [Split::Val, data.dataset.episodes[data.train[0].episode].split];
        let dataset = data.held_out().0;
        let mut unseen = data.record.unseen_in(dataset);
        unseen.retain(|span| splits.contains(&dataset.episodes[span.episode].split));
        data.held_out = unseen;
        Ok(Some(data))
    }

    /// The spans to judge the run by, with the data set that they are spans of.
    pub fn held_out(&self) -> (&Dataset, &[Span]) {
        (self.unfiltered.as_ref().unwrap_or(&self.dataset), &self.held_out)
    }

    /// Fails unless it is what a run with these fingerprints began with.
    pub fn expect_same(
        &self,
        data: &str,
        mixture: Option<&str>,
        run: &Path,
        header: &Header,
    ) -> Result<()> {
        ensure!(
            self.dataset.fingerprint == data
                && mixture.is_none_or(|was| was == self.mixture.fingerprint()),
            other_data(&header.corpora, run)
        );
        Ok(())
    }

    pub fn commonest(&self) -> Commonest {
        let keys = self.dataset.steps_held(&self.train);
        let modes = count_modes(&self.dataset, &self.train);
        Commonest {
            key: keys.into_iter().max_by_key(|(_, count)| *count).map(|(key, _)| key.clone()),
            mode: Mode::gui_if(modes.gui > modes.gameplay),
        }
    }
}

/// Bytes `[steps, side, side, 3]`, decoded straight into the tensor.
pub fn pictures(dataset: &Dataset, steps: &[Position], side: u32) -> Result<Tensor> {
    let (size, side) = (Size::new(side, side), side.into());
    let frames = Tensor::empty([steps.len() as i64, side, side, 3], (Kind::Uint8, Device::Cpu));
    if !steps.is_empty() {
        // SAFETY: the tensor is new and contiguous, and the loader only writes, to every byte.
        let rgb =
            unsafe { std::slice::from_raw_parts_mut(frames.data_ptr().cast(), frames.numel()) };
        dataset.write_pictures(steps, size, rgb)?;
    }
    Ok(frames)
}

/// All but the `past`, for windows whose tasks are rows of `tasks`.
pub fn conditions(
    dataset: &Dataset,
    draws: &[Draw],
    Manifest { config, state, .. }: &Manifest,
    tasks: Option<&Tensor>,
) -> Conditions {
    let numbers = |of: &dyn Fn(&Draw) -> usize| {
        Tensor::from_slice(&draws.iter().map(|draw| of(draw) as i64).collect::<Vec<_>>())
    };
    let steps = draws.iter().flat_map(|draw| draw.start.onward(STATES));
    let state: Vec<f32> = steps.flat_map(|at| state.of_step(dataset, at)).collect();
    Conditions {
        task: tasks.map(|tasks| tasks.index_select(0, &numbers(&|draw| draw.task))),
        state: (!state.is_empty())
            .then(|| Tensor::from_slice(&state).view([draws.len() as i64, STATES as i64, -1])),
        cycles: (config.segments() > 0).then(|| numbers(&|draw| cycles_before(draw, config))),
        past: None,
    }
}

/// How many of those that a window looks back on there really were.
pub fn cycles_before(draw: &Draw, config: &Config) -> usize {
    ((draw.start.step - draw.earliest) / CYCLE_STEPS).min(config.segments())
}

/// The steps whose pictures are a window's history. Nothing reads those of cycles that never were,
/// so the oldest that is read stands for them.
pub fn past_steps(draw: &Draw, config: &Config) -> impl Iterator<Item = Position> + use<> {
    let (start, reach) = (draw.start, cycles_before(draw, config) * CYCLE_STEPS);
    let back = (1..=config.segments() * CYCLE_FRAMES).rev().map(|frames| frames * STEPS_PER_FRAME);
    back.map(move |steps| Position { step: start.step - steps.min(reach), ..start })
}
