//! Which steps train a model, and which are held out to judge it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use playtrace_schemas::{
    Mode, PerMode,
    corpus::{InputSource, Split},
};

use crate::{Dataset, Episode, Span};

/// A corpus too small for its splits is cut into about this many blocks, and one in six held out.
const BLOCKS: usize = 24;
const HELD_OUT_ONE_IN: usize = 6;
const MAX_BLOCK: usize = 200;
const MAX_HELD_OUT_BLOCKS: usize = 40;
const SPLITS: [Split; 3] = [Split::Train, Split::Val, Split::Test];

pub struct Partition {
    /// A recording that has a window of logged input is listed here by its logged steps alone.
    pub train: Vec<Span>,
    /// Every one of these steps has logged input.
    pub held_out: Vec<Span>,
    /// The play without logged input that its split or its tester keeps out of `train`.
    pub unused: Vec<Span>,
    /// The split that `train` is from. Play without logged input may also be from `train`.
    split: Split,
    method: Method,
}

/// How the held-out steps were chosen.
#[derive(Clone, Debug, PartialEq)]
enum Method {
    ValSplit,
    /// Spans of the recordings that train.
    Spans,
    /// All the play of one tester, if there is one to spare.
    Tester(Option<String>),
    /// No window has logged input, so none could be scored.
    NothingLogged,
}

impl Partition {
    /// Divides the logged play as if there were no other, so that adding or labelling plain video
    /// never changes what is held out. The other recordings train if they are in the `train` split.
    pub fn new(dataset: &Dataset, window: usize) -> Result<Self> {
        let has_window = |span: &Span| span.steps.len() >= window;
        let episode = |span: &Span| &dataset.episodes[span.episode];
        let logged = Vec::from_iter(dataset.logged_spans().into_iter().filter(has_window));
        let with_log = BTreeSet::from_iter(logged.iter().map(|span| &episode(span).recording_id));
        let has_no_log = |span: &Span| !with_log.contains(&episode(span).recording_id);
        let unlogged = Vec::from_iter(dataset.spans().filter(has_window).filter(has_no_log));

        let Some(mut partition) = Self::divide_logged(dataset, &logged, window) else {
            let has_play =
                |split: &Split| unlogged.iter().any(|span| episode(span).split == *split);
            let Some(split) = SPLITS.into_iter().find(has_play) else {
                let longest = dataset.spans().map(|span| span.steps.len()).max().unwrap_or(0);
                bail!(
                    "training needs an episode of {window} steps, and the longest has {longest}; \
                     record for longer without leaving the game"
                );
            };
            let (train, unused) =
                unlogged.into_iter().partition(|span| episode(span).split == split);
            let method = Method::NothingLogged;
            return Ok(Self { train, held_out: Vec::new(), unused, split, method });
        };
        let held_tester = match &partition.method {
            Method::Tester(tester) => tester.as_ref(),
            _ => None,
        };
        let (train, unused): (Vec<_>, _) = unlogged.into_iter().partition(|span| {
            episode(span).split == Split::Train && Some(&episode(span).tester) != held_tester
        });
        partition.train.extend(train);
        partition.unused = unused;
        partition.train.sort_by_key(|span| span.episode);
        Ok(partition)
    }

    /// Whether the split of an episode, which may be of another data set, is one to train on.
    pub(crate) fn trains_on_split_of(&self, episode: &Episode) -> bool {
        let has_log = || episode.rows.iter().any(|row| row.input == InputSource::Logged);
        episode.split == Split::Train
            || episode.split == self.split && (self.method == Method::NothingLogged || has_log())
    }

    /// Uses the `train` and `val` splits if both have some of the `logged` spans and `val` has
    /// every mode that `train` has. Otherwise spans are held out of the first split that has any, or
    /// a whole tester if the corpus is split by tester.
    fn divide_logged(dataset: &Dataset, logged: &[Span], window: usize) -> Option<Self> {
        let episodes = |split: Split| -> Vec<Span> {
            let is_in_split = |span: &&Span| dataset.episodes[span.episode].split == split;
            logged.iter().filter(is_in_split).cloned().collect()
        };
        let [train, val] = [Split::Train, Split::Val].map(episodes);
        let [in_train, in_val] = [&train, &val].map(|spans| count_modes(dataset, spans));
        let val_has_modes = Mode::ALL.iter().all(|&mode| in_train[mode] == 0 || in_val[mode] > 0);
        if !train.is_empty() && !val.is_empty() && (val_has_modes || dataset.splits_by_tester) {
            let method = Method::ValSplit;
            return Some(Self {
                train,
                held_out: val,
                unused: Vec::new(),
                split: Split::Train,
                method,
            });
        }
        let mut pools = [train, val, episodes(Split::Test)];
        let first = pools.iter().position(|pool| !pool.is_empty())?;
        let mut partition = match dataset.splits_by_tester {
            true => Self::hold_out_tester(dataset, &pools[first]),
            false => Self::hold_out_blocks(dataset, &pools[first], window),
        };
        if first == 0 {
            partition.held_out.append(&mut pools[1]);
        }
        Some(partition)
    }

    /// One sentence for the user, on a run that trains on `train_steps` of its steps.
    pub fn describe(&self, dataset: &Dataset, train_steps: usize) -> String {
        let modes = count_modes(dataset, &self.held_out);
        let held_out = format!(
            "{} steps ({} gameplay, {} GUI)",
            count_steps(&self.held_out),
            modes.gameplay,
            modes.gui
        );
        let split = self.split.name();
        match &self.method {
            Method::ValSplit => {
                format!("training on {train_steps} steps; the val split holds out {held_out}")
            }
            Method::Tester(Some(tester)) => format!(
                "no tester fell into the val split: holding out {tester:?}, with {held_out}, and \
                 training on {train_steps} steps of the {split} split"
            ),
            Method::Tester(None) => format!(
                "the corpus is split by tester, and has no tester to spare: holding out nothing, and \
                 training on {train_steps} steps of its {split} split"
            ),
            Method::NothingLogged => format!(
                "the corpus has no logged input to score a model on: holding out nothing, and \
                 training on {train_steps} steps of its {split} split"
            ),
            Method::Spans if self.held_out.is_empty() => format!(
                "the corpus is too small to hold anything out: training on all {train_steps} steps \
                 of its {split} split"
            ),
            Method::Spans => format!(
                "the corpus is too small to fill its splits: holding out spans of {held_out}, \
                 and training on the other {train_steps} of its {split} split"
            ),
        }
    }

    /// Holds out the tester who has the most modes, and then the share of play that is nearest to ideal.
    fn hold_out_tester(dataset: &Dataset, pool: &[Span]) -> Self {
        // As for the splits, a recording with no tester stands for one.
        let tester_of = |span: &Span| {
            let Episode { tester, recording_id, .. } = &dataset.episodes[span.episode];
            if tester.is_empty() { recording_id } else { tester }
        };
        let mut by_tester = BTreeMap::<&String, Vec<Span>>::new();
        pool.iter()
            .for_each(|span| by_tester.entry(tester_of(span)).or_default().push(span.clone()));
        let total = count_steps(pool);
        let unfitness = |spans: &[Span]| {
            let steps = count_steps(spans);
            let modes = count_modes(dataset, spans);
            let missing_modes = Mode::ALL.iter().filter(|&&mode| modes[mode] == 0).count();
            (2 * steps > total, missing_modes, steps.abs_diff(total / HELD_OUT_ONE_IN))
        };
        let best = by_tester.iter().min_by_key(|(_, spans)| unfitness(spans));
        let chosen = best.map(|(tester, _)| *tester).filter(|_| by_tester.len() > 1);
        let (held_out, train) =
            pool.iter().cloned().partition(|span| Some(tester_of(span)) == chosen);
        let split = dataset.episodes[pool[0].episode].split;
        Self { train, held_out, unused: Vec::new(), split, method: Method::Tester(chosen.cloned()) }
    }

    fn hold_out_blocks(dataset: &Dataset, pool: &[Span], window: usize) -> Self {
        let total = count_steps(pool);
        let length = (total / BLOCKS).min(MAX_BLOCK).max(window);
        let blocks: Vec<Span> = pool.iter().flat_map(|span| tile(span, length)).collect();
        let counts: Vec<_> = blocks.chunks(1).map(|block| count_modes(dataset, block)).collect();
        let held = choose_blocks(&counts, length);
        let joined = |is_held: bool| {
            let chosen =
                blocks.iter().enumerate().filter(|(index, _)| held.contains(index) == is_held);
            join(chosen.map(|(_, block)| block.clone()))
        };
        let split = dataset.episodes[pool[0].episode].split;
        Self {
            train: joined(false),
            held_out: joined(true),
            unused: Vec::new(),
            split,
            method: Method::Spans,
        }
    }
}

/// Chooses a block for each mode, and then others that are spread evenly. It never holds out all of
/// a mode's steps.
fn choose_blocks(counts: &[PerMode<usize>], block_length: usize) -> BTreeSet<usize> {
    let total = PerMode::from_fn(|mode| counts.iter().map(|count| count[mode]).sum::<usize>());
    let in_blocks =
        |held: &BTreeSet<usize>, mode| held.iter().map(|&index| counts[index][mode]).sum::<usize>();
    let can_take = |held: &BTreeSet<usize>, index: usize| {
        let leaves_some = |&mode: &Mode| {
            counts[index][mode] == 0 || in_blocks(held, mode) + counts[index][mode] < total[mode]
        };
        !held.contains(&index) && held.len() + 1 < counts.len() && Mode::ALL.iter().all(leaves_some)
    };
    let mut held = BTreeSet::new();
    let mut rarest_first = Mode::ALL;
    rarest_first.sort_by_key(|&mode| total[mode]);
    for mode in rarest_first {
        // Half a block of a mode means that the block also has a change of mode.
        let ideal = (total[mode] / HELD_OUT_ONE_IN).min(block_length / 2);
        if in_blocks(&held, mode) <= ideal / 2 {
            let candidates = (0..counts.len())
                .filter(|&index| counts[index][mode] > 0 && can_take(&held, index));
            held.extend(candidates.min_by_key(|&index| counts[index][mode].abs_diff(ideal)));
        }
    }
    let wanted = (counts.len() / HELD_OUT_ONE_IN).clamp(1, MAX_HELD_OUT_BLOCKS);
    let more = wanted.saturating_sub(held.len());
    for start in (0..more).map(|index| (2 * index + 1) * counts.len() / (2 * more)) {
        held.extend((start..counts.len()).chain(0..start).find(|&index| can_take(&held, index)));
    }
    held
}

/// Divides a span into blocks of at least `length` steps, unless the span itself is shorter.
fn tile(span: &Span, length: usize) -> impl Iterator<Item = Span> {
    let count = (span.steps.len() / length).max(1);
    let edge = move |index| span.steps.start + span.steps.len() * index / count;
    (0..count).map(move |index| Span { episode: span.episode, steps: edge(index)..edge(index + 1) })
}

fn join(blocks: impl Iterator<Item = Span>) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for block in blocks {
        match spans.last_mut() {
            Some(last) if (last.episode, last.steps.end) == (block.episode, block.steps.start) => {
                last.steps.end = block.steps.end;
            }
            _ => spans.push(block),
        }
    }
    spans
}

pub fn count_modes(dataset: &Dataset, spans: &[Span]) -> PerMode<usize> {
    let mut counts = PerMode::default();
    let modes = spans.iter().flat_map(|span| dataset.rows(span)).filter_map(|row| row.mode);
    modes.for_each(|mode| counts[mode] += 1);
    counts
}

pub fn count_steps(spans: &[Span]) -> usize {
    spans.iter().map(|span| span.steps.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: usize = 33;

    fn with_gui(before: usize, gui: usize, after: usize) -> String {
        [".".repeat(before), "G".repeat(gui), ".".repeat(after)].concat()
    }

    fn episodes_of(spans: &[Span]) -> BTreeSet<usize> {
        spans.iter().map(|span| span.episode).collect()
    }

    #[test]
    fn filled_splits_are_used_as_they_are_and_test_is_left_alone() {
        let play = with_gui(100, 20, 100);
        let dataset =
            Dataset::sketched(&[(Split::Test, &play), (Split::Train, &play), (Split::Val, &play)]);
        let partition = Partition::new(&dataset, WINDOW).unwrap();
        assert_eq!(partition.train, [Span { episode: 1, steps: 0..220 }]);
        assert_eq!(partition.held_out, [Span { episode: 2, steps: 0..220 }]);
    }

    #[test]
    fn a_lone_recording_of_any_split_leaves_both_modes_on_both_sides() {
        for split in [Split::Train, Split::Val, Split::Test] {
            for play in [
                with_gui(0, 60, 900),
                with_gui(850, 206, 0),
                with_gui(417, 50, 600),
                with_gui(50, 40, 60),
            ] {
                let dataset = Dataset::sketched(&[(split, &play)]);
                let partition = Partition::new(&dataset, WINDOW).unwrap();
                for side in [&partition.train, &partition.held_out] {
                    let modes = count_modes(&dataset, side);
                    assert!(modes.gameplay > 0 && modes.gui > 0, "{side:?} of {play}");
                    assert!(side.iter().all(|span| span.steps.len() >= WINDOW));
                }
                let sides = partition.train.iter().chain(&partition.held_out);
                let mut steps: Vec<usize> = sides.flat_map(|span| span.steps.clone()).collect();
                steps.sort_unstable();
                assert_eq!(steps, (0..play.len()).collect::<Vec<_>>(), "each step is on one side");
                assert!(partition.describe(&dataset, 0).contains("too small to fill its splits"));
            }
        }
    }

    #[test]
    fn a_val_split_that_lacks_a_mode_is_not_enough() {
        let both = with_gui(300, 100, 300);
        let one = with_gui(100, 0, 0);
        let dataset =
            Dataset::sketched(&[(Split::Train, &both), (Split::Val, &one), (Split::Test, &both)]);
        let partition = Partition::new(&dataset, WINDOW).unwrap();
        assert!(count_modes(&dataset, &partition.held_out).gui > 0);
        assert_eq!(episodes_of(&partition.train), [0].into());
        assert_eq!(episodes_of(&partition.held_out), [0, 1].into());
    }

    #[test]
    fn play_without_a_log_is_never_held_out_and_trains_only_in_the_train_split() {
        let logged = with_gui(400, 100, 400);
        let alone = Partition::new(&Dataset::sketched(&[(Split::Train, &logged)]), WINDOW).unwrap();
        for mark in ["?", "i"] {
            let video = mark.repeat(900);
            let videos = SPLITS.map(|split| (split, &*video));
            let dataset = Dataset::sketched(&[&[(Split::Train, &*logged)], &videos[..]].concat());
            let mixed = Partition::new(&dataset, WINDOW).unwrap();
            assert_eq!(mixed.held_out, alone.held_out);
            assert_eq!(episodes_of(&mixed.train), [0, 1].into());
            assert_eq!(episodes_of(&mixed.unused), [2, 3].into());

            let unlogged = Partition::new(&Dataset::sketched(&videos), WINDOW).unwrap();
            assert_eq!(count_steps(&unlogged.unused), 1800);
            assert_eq!((episodes_of(&unlogged.train), unlogged.held_out), ([0].into(), vec![]));
        }
    }

    #[test]
    fn one_window_still_trains_and_less_is_refused() {
        let partition = |steps| {
            Partition::new(&Dataset::sketched(&[(Split::Train, &".".repeat(steps))]), WINDOW)
        };
        assert_eq!(partition(33).unwrap().train, [Span { episode: 0, steps: 0..33 }]);
        assert!(partition(32).err().unwrap().to_string().contains("the longest has 32"));
    }

    #[test]
    fn a_corpus_that_is_split_by_tester_gives_up_a_whole_tester_or_nothing() {
        let long = with_gui(400, 100, 400);
        let short = with_gui(100, 20, 100);
        let partition = |testers: [&str; 3]| {
            let mut dataset = Dataset::sketched(&[
                (Split::Train, &long),
                (Split::Train, &short),
                (Split::Train, &short),
            ]);
            dataset.splits_by_tester = true;
            dataset.episodes.iter_mut().zip(testers).for_each(|(it, name)| it.tester = name.into());
            let Partition { train, held_out, .. } = Partition::new(&dataset, WINDOW).unwrap();
            [train, held_out].map(|spans| (episodes_of(&spans), count_steps(&spans)))
        };
        assert_eq!(partition(["a", "b", "b"]), [([0].into(), 900), ([1, 2].into(), 440)]);
        assert_eq!(partition(["a", "a", "a"]), [([0, 1, 2].into(), 1340), ([].into(), 0)]);
    }
}
