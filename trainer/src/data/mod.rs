//! The play that a run learns from: its corpora, filtered, split from the held-out play, and mixed.

mod resume;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use playtrace_loader::{
    Balance, Dataset, Draw, LoadOptions, Mixture, Partition, Position, Span, TrainingRecord,
    count_steps,
};
use playtrace_schemas::{
    Rate, Size,
    corpus::{PerInputSource, Selection, flag},
};
use playtrace_torch::BytePool;
use playtrace_util::progress::{Collected, Progress};
use tch::Tensor;

use crate::{
    config::{DataConfig, Settings},
    nn::random::{Purpose, stream},
};

pub struct Data {
    /// The steps that the run's filters let through.
    pub dataset: Dataset,
    /// The spans of `dataset` to train on.
    pub train: Vec<Span>,
    pub mixture: Mixture,
    pub record: TrainingRecord,
    /// The corpora with no filter, unless `dataset` is just that. Held-out steps always come from
    /// those, so that runs with different filters are scored on the same play.
    unfiltered: Option<Dataset>,
    held_out: Vec<Span>,
    /// One sentence on how the play was divided.
    pub description: String,
}

/// Says where the record of the steps to train on comes from.
#[derive(Clone, Copy)]
pub enum Lineage<'a> {
    /// A new run makes its own record, which includes its parent's if it has one.
    New(Option<&'a TrainingRecord>),
    /// A run that has begun keeps to its record.
    Begun { record: &'a TrainingRecord, run: &'a Path },
}

impl Data {
    pub fn open<C: Settings>(
        corpora: &[PathBuf],
        config: &C,
        lineage: Lineage,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let settings = config.common().data;
        check_weights(settings, corpora)?;
        let names: Vec<_> = corpora.iter().map(|corpus| corpus.display().to_string()).collect();

        // Filter the steps.
        let options = training_options::<C>(settings);
        let dataset = Dataset::open(corpora, &options, progress)?;
        dataset.describe_left_out().iter().for_each(|sentence| progress.note(sentence));
        let [train_window, eval_window] = config.window_steps(dataset.rate);
        let unfiltered = (options.selection != Selection::default())
            .then(|| open_unfiltered::<C>(corpora, dataset.rate));
        // If every step is flagged, only those that keep_flags lets through can be held out.
        let unfiltered =
            unfiltered.transpose()?.filter(|dataset| Partition::new(dataset, eval_window).is_ok());

        // Split them into those to train on and those to hold out.
        let reference = unfiltered.as_ref().unwrap_or(&dataset);
        let partition = Partition::new(reference, eval_window).or_else(|cause| {
            ensure_input_is_not_lacking::<C>(&dataset, &names)?;
            Err(cause.context(format!("{} is too short to train on", names.join(", "))))
        })?;
        let record = match lineage {
            Lineage::Begun { record, .. } => record.clone(),
            Lineage::New(parent) => {
                let mut record = TrainingRecord::new(reference, &partition);
                if let Some(unfiltered) = &unfiltered {
                    record.widen_to(&dataset, unfiltered, &partition, &options.selection.splits);
                    record.narrow_to(&dataset);
                }
                record.parent = parent.cloned().map(Box::new);
                record
            }
        };
        let train = record.trainable_in(&dataset, eval_window);
        if let Lineage::Begun { run, .. } = lineage {
            ensure!(!train.is_empty(), changed_data_message(&names, run));
        }
        ensure!(
            !train.is_empty(),
            "the filters leave no {eval_window} consecutive steps of {} that are not \
             held out; widen them",
            names.join(", ")
        );
        for (index, name) in names.iter().enumerate() {
            let weight = settings.weights.get(index);
            let is_used = train.iter().any(|span| dataset.episodes[span.episode].corpus == index);
            if !is_used && weight != Some(&0.0) {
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

        description += &describe_input(&dataset, &train, settings);
        // The filters may have asked for another split.
        let trained_ids: HashSet<&String> =
            train.iter().map(|span| &dataset.episodes[span.episode].recording_id).collect();
        let mut unused = partition.unused.clone();
        unused.retain(|span| !trained_ids.contains(&reference.episodes[span.episode].recording_id));
        if !unused.is_empty() {
            description += &format!(
                "; {} steps with no logged input are in a held-out split or by a held-out tester, \
                 and are neither trained on nor scored",
                count_steps(&unused)
            );
        }
        if dataset.steps_by_input(&train).missing == count_steps(&train) {
            progress.warn(
                "no step to train on has input, so the model learns video and no action; add logged \
                 recordings, or infer the input with `playtrace label`",
            );
        }

        let mixture = Mixture::new(&dataset, &train, train_window, balance(settings));
        Ok(Self { dataset, train, mixture, record, unfiltered, held_out, description })
    }

    /// Changes whenever the corpora's steps or pictures do, whether or not the filters let them through.
    pub fn fingerprint(&self) -> &str {
        &self.held_out().0.fingerprint
    }

    /// Returns the spans to evaluate on, with the data set that they are spans of.
    pub fn held_out(&self) -> (&Dataset, &[Span]) {
        (self.unfiltered.as_ref().unwrap_or(&self.dataset), &self.held_out)
    }

    pub fn training_windows(&self) -> WindowSource<'_> {
        WindowSource { dataset: &self.dataset, mixture: &self.mixture }
    }
}

/// The windows that a loader draws from: those to train on, or held-out ones.
#[derive(Clone, Copy)]
pub struct WindowSource<'a> {
    pub dataset: &'a Dataset,
    pub mixture: &'a Mixture,
}

impl WindowSource<'_> {
    /// Returns window number `index` of the endless, shuffled order that `seed` gives.
    pub fn draw(&self, seed: u64, index: u64) -> Draw {
        self.mixture.draw(index, |epoch| stream(seed, Purpose::Order, epoch))
    }
}

/// Returns the options with which a model that has the settings `C` loads the selected steps.
pub fn load_options<C: Settings>(selection: Selection, rate: Option<Rate>) -> LoadOptions {
    LoadOptions {
        selection,
        unusable_flags: C::UNUSABLE_FLAGS,
        rate,
        ignores_inferred_input: false,
    }
}

/// Returns the options with which a run loads the steps to train on.
fn training_options<C: Settings>(settings: &DataConfig) -> LoadOptions {
    let ignores_inferred_input = settings.inferred_weight == 0.0;
    LoadOptions { ignores_inferred_input, ..load_options::<C>(settings.selection(), None) }
}

/// Fails if most of the play was left out for input that the model cannot do without.
fn ensure_input_is_not_lacking<C: Settings>(dataset: &Dataset, corpora: &[String]) -> Result<()> {
    let left_out = |name| dataset.left_out.get(name).copied().unwrap_or(0);
    let lacking = left_out(flag::MISSING_INPUT) + left_out(flag::INFERRED_INPUT);
    let remedy = match C::UNUSABLE_FLAGS.contains(&flag::INFERRED_INPUT) {
        true => "this model learns only from logged input, so add recordings that have a log",
        false => {
            "this model is told every action, so add recordings that have a log, or infer the input \
             with `playtrace label` and keep data.inferred_weight above 0"
        }
    };
    ensure!(
        lacking <= count_steps(&Vec::from_iter(dataset.spans())) as u64,
        "{} has too little input to train on; {remedy}",
        corpora.join(", ")
    );
    Ok(())
}

/// Returns a clause on where the input of the steps to train on came from, unless all was logged.
fn describe_input(dataset: &Dataset, train: &[Span], settings: &DataConfig) -> String {
    let PerInputSource { logged, inferred, missing } = dataset.steps_by_input(train);
    let weight = match inferred {
        0 => String::new(),
        _ => format!(" (at a weight of {})", settings.inferred_weight),
    };
    match inferred + missing {
        0 => String::new(),
        _ => format!(
            "; of the steps to train on, {logged} have logged input, {inferred} inferred \
             input{weight}, and {missing} no input"
        ),
    }
}

/// Opens the steps that held-out play is taken from. Whatever there is to say of them has been said.
fn open_unfiltered<C: Settings>(corpora: &[PathBuf], rate: Rate) -> Result<Dataset> {
    let options = load_options::<C>(Selection::default(), Some(rate));
    Dataset::open(corpora, &options, &Collected::default())
}

fn check_weights(DataConfig { weights, .. }: &DataConfig, corpora: &[PathBuf]) -> Result<()> {
    ensure!(
        weights.is_empty() || weights.len() == corpora.len(),
        "data.weights has {} numbers for {} corpora; give one for each",
        weights.len(),
        corpora.len()
    );
    Ok(())
}

fn balance(settings: &DataConfig) -> Balance<'_> {
    Balance {
        corpora: &settings.weights,
        clips: settings.clips,
        modes: settings.mode_balance,
        inferred: settings.inferred_weight,
    }
}

/// The error of a run that has no table of spans, and so can be resumed only on unchanged corpora.
fn changed_data_message(corpora: &[String], run: &Path) -> String {
    format!(
        "{} is not the data that {} began with, and the run has no table of what it trained on, \
         because it is from an older playtrace or `forget` has deleted the table; name the corpus as \
         it was, with no later exclusion, or begin a new run from this one with --init",
        corpora.join(", "),
        run.display()
    )
}

/// Decodes the steps' frames straight into a tensor of bytes, `[steps, H, W, 3]`.
pub fn pictures(dataset: &Dataset, steps: &[Position], size: Size) -> Result<Tensor> {
    static POOL: BytePool = BytePool::new();
    let shape = [steps.len() as i64, size.height.into(), size.width.into(), 3];
    let frames = POOL.take(&shape);
    if !steps.is_empty() {
        // SAFETY: the tensor is contiguous and not in use, and the loader only writes, to every byte.
        let rgb =
            unsafe { std::slice::from_raw_parts_mut(frames.data_ptr().cast(), frames.numel()) };
        dataset.write_pictures(steps, size, rgb)?;
    }
    Ok(frames)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batchs_memory_is_used_again_only_once_nothing_refers_to_it() {
        let pool = BytePool::new();
        let first = pool.take(&[2, 3]);
        let address = first.data_ptr();
        let detached_row = first.get(0).detach();
        drop(first);
        let second = pool.take(&[2, 3]);
        assert_ne!(second.data_ptr(), address);
        drop(detached_row);
        assert_eq!(pool.take(&[3, 2]).data_ptr(), address);
    }
}
