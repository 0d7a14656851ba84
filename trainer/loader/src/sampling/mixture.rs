//! How likely each window is to be trained on, and with which task.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use playtrace_schemas::{
    Mode,
    checksum::sha256_of,
    corpus::{GUI_CLOSE, GUI_OPEN, InputSource},
};
use rand::{Rng, RngExt};

use crate::{Dataset, Position, Row, Shuffle, Span, dataset::Clip};

/// As in GameWAM: windows this near to a clip's event start 8 times as densely as its others.
const NEAR_STEPS: usize = 8;
const NEAR_DENSITY: f64 = 8.0;
/// An event with a share p of the clips' windows gets `0.1 p + 0.9 p^¼ / Σ p^¼` of their draws.
const NATURAL_SHARE: f64 = 0.1;
const FLATTENING: f64 = 0.25;
/// On average, no event's or mode's windows come over this many times as often as they would in an even draw.
const MAX_REPEATS: f64 = 20.0;

/// How draws are shared out. By default, every window is as likely as any other.
#[derive(Clone, Copy)]
pub struct Balance<'a> {
    /// Each corpus's share of the draws. If it is empty, a corpus's share is its size.
    pub corpora: &'a [f64],
    /// The largest part of a corpus's share that its event clips may take.
    pub clips: f64,
    /// How far the modes are balanced among the other windows: 0 leaves them as they come, and 1
    /// draws each mode half of the time.
    pub modes: f64,
    /// How often a window with any inferred input is drawn, for each draw of one without.
    pub inferred: f64,
}

impl Default for Balance<'_> {
    fn default() -> Self {
        Self { corpora: &[], clips: 0.0, modes: 0.0, inferred: 1.0 }
    }
}

pub struct Mixture {
    /// The draws of an epoch: as many as there are windows.
    pub epoch: u64,
    strata: Vec<Stratum>,
    /// The cumulative weight, up to and including each stratum.
    ends: Vec<f64>,
    /// The tasks, sorted. The empty string stands for no task.
    pub tasks: Vec<String>,
    /// Whether there are several tasks, not counting those that the curator gives to changes of
    /// mode, nor the lack of one in plain video.
    pub has_differing_tasks: bool,
    /// The share of draws that go to event clips.
    pub clip_share: f64,
}

/// Windows that are all as likely as each other.
#[derive(Debug)]
struct Stratum {
    episode: usize,
    starts: Range<usize>,
    earliest: usize,
    task: usize,
    /// What each of the windows counts as: 1, or [`Balance::inferred`].
    input_weight: f64,
    weight: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Draw {
    pub start: Position,
    /// The first step of the episode that the window's history may include.
    pub earliest: usize,
    /// The index of the window's task in [`Mixture::tasks`].
    pub task: usize,
}

impl Mixture {
    /// Weighs the windows of `length` steps within `spans`. At least one must get a weight above 0.
    pub fn new(dataset: &Dataset, spans: &[Span], length: usize, balance: Balance) -> Self {
        let Balance { corpora: weights, clips, modes, inferred } = balance;
        let used_clips = if clips > 0.0 { &dataset.clips[..] } else { &[] };
        let episode_tasks = spans.iter().map(|span| &dataset.episodes[span.episode].task);
        let mut by_episode = BTreeMap::<usize, Vec<&Span>>::new();
        spans.iter().for_each(|span| by_episode.entry(span.episode).or_default().push(span));
        let used_clips: Vec<&Clip> =
            used_clips.iter().filter(|clip| by_episode.contains_key(&clip.episode)).collect();
        let is_own = |clip: &&&Clip| ![GUI_OPEN, GUI_CLOSE].contains(&&*clip.event);
        let names_task = |span: &&Span| {
            !dataset.episodes[span.episode].task.is_empty()
                || dataset.rows(span).iter().any(|row| row.input == InputSource::Logged)
        };
        let own = spans.iter().filter(names_task).map(|span| &dataset.episodes[span.episode].task);
        let own = own.chain(used_clips.iter().filter(is_own).map(|clip| &clip.task));
        let has_differing_tasks = own.collect::<BTreeSet<_>>().len() > 1;
        let tasks: BTreeSet<_> =
            episode_tasks.chain(used_clips.iter().map(|clip| &clip.task)).collect();
        let tasks: Vec<String> = tasks.into_iter().cloned().collect();
        let strata_of = |span: &Span, starts: Range<usize>, task: &String, density: f64| {
            let stratum = |(starts, is_inferred): (Range<usize>, bool)| {
                let input_weight = if is_inferred { inferred } else { 1.0 };
                Stratum {
                    episode: span.episode,
                    earliest: span.steps.start,
                    task: tasks.partition_point(|other| other < task),
                    input_weight,
                    weight: starts.len() as f64 * density * input_weight,
                    starts,
                }
            };
            let rows = &dataset.episodes[span.episode].rows;
            Vec::from_iter(split_at_inferred(rows, starts, length).into_iter().map(stratum))
        };

        let mut corpora = BTreeMap::<usize, Corpus>::new();
        for span in spans.iter().filter(|span| span.steps.len() >= length) {
            let episode = &dataset.episodes[span.episode];
            let corpus = corpora.entry(episode.corpus).or_default();
            let starts = starts_in(&span.steps, length);
            if modes == 0.0 {
                corpus.plain.extend(strata_of(span, starts, &episode.task, 1.0));
                continue;
            }
            let mut first = starts.start;
            for run in episode.rows[starts].chunk_by(|a, b| a.mode == b.mode) {
                corpus.plain.extend(strata_of(span, first..first + run.len(), &episode.task, 1.0));
                first += run.len();
            }
        }
        for clip in used_clips {
            for span in &by_episode[&clip.episode] {
                let strata = clip_starts(clip, span, length)
                    .flat_map(|(starts, density)| strata_of(span, starts, &clip.task, density));
                for stratum in strata {
                    let corpus = corpora.entry(dataset.episodes[clip.episode].corpus).or_default();
                    corpus.events.entry(&clip.event).or_default().push(stratum);
                }
            }
        }

        let mut strata = Vec::new();
        let mut clip_weight = 0.0;
        let mut epoch = 0;
        for (index, mut corpus) in corpora {
            let share = weights.get(index).copied().unwrap_or(windows_in(&corpus.plain));
            let windows: usize = corpus.plain.iter().map(|stratum| stratum.starts.len()).sum();
            epoch += if share > 0.0 { windows as u64 } else { 0 };
            corpus.balance_modes(dataset, modes);
            clip_weight += corpus.weigh(share, clips);
            strata.extend(corpus.plain.into_iter().chain(corpus.events.into_values().flatten()));
        }
        strata.retain(|stratum| stratum.weight > 0.0);
        // So that the order in which corpora are named changes nothing.
        strata.sort_by_key(|stratum| stratum.episode);
        let sums = strata.iter().scan(0.0, |sum, stratum| {
            *sum += stratum.weight;
            Some(*sum)
        });
        let ends: Vec<f64> = sums.collect();
        Self {
            clip_share: clip_weight / ends[ends.len() - 1],
            epoch,
            strata,
            ends,
            tasks,
            has_differing_tasks,
        }
    }

    /// The draw at a `position` in an endless order. An epoch's draws are evenly spaced over the
    /// weights and then shuffled, by what `random_for` gives for its number. So with equal weights,
    /// each window comes once in an epoch.
    pub fn draw<R: Rng>(&self, position: u64, random_for: impl FnOnce(u64) -> R) -> Draw {
        let mut random = random_for(position / self.epoch);
        let slot = Shuffle::new(self.epoch, &mut random).at(position % self.epoch);
        // The offset avoids the edges, where rounding could choose the next window.
        let share = (slot as f64 + random.random_range(0.001..0.999)) / self.epoch as f64;
        let target = share * self.ends[self.ends.len() - 1];
        let index = self.ends.partition_point(|&end| end <= target).min(self.ends.len() - 1);
        let Stratum { episode, ref starts, earliest, task, weight, .. } = self.strata[index];
        let from_end = ((self.ends[index] - target) / weight * starts.len() as f64) as usize;
        let step = starts.end - 1 - from_end.min(starts.len() - 1);
        Draw { start: Position { episode, step }, earliest, task }
    }

    /// Changes whenever what is drawn would.
    pub fn fingerprint(&self) -> String {
        let numbers = self.strata.iter().flat_map(|stratum| {
            let Stratum { episode, starts, earliest, task, weight, .. } = stratum;
            let weight = (*weight as f32).to_bits() as usize;
            [*episode, starts.start, starts.end, *earliest, *task, weight].map(|at| at as u64)
        });
        let text = self.tasks.join("\n").into_bytes();
        sha256_of(&numbers.flat_map(u64::to_le_bytes).chain(text).collect::<Vec<u8>>())
    }
}

#[derive(Default)]
struct Corpus<'a> {
    plain: Vec<Stratum>,
    events: BTreeMap<&'a str, Vec<Stratum>>,
}

impl Corpus<'_> {
    /// Moves the modes' shares by `amount` toward a half. A window's mode is its first step's.
    fn balance_modes(&mut self, dataset: &Dataset, amount: f64) {
        let mode_of =
            |stratum: &Stratum| dataset.episodes[stratum.episode].rows[stratum.starts.start].mode;
        let weights = Mode::ALL.map(|mode| {
            let strata = self.plain.iter().filter(|stratum| mode_of(stratum) == Some(mode));
            (mode, strata.map(|stratum| stratum.weight).sum::<f64>())
        });
        let [(rare, few), (_, many)] =
            if weights[0].1 < weights[1].1 { weights } else { [weights[1], weights[0]] };
        let moved = (amount * (many - few) / 2.0).min((MAX_REPEATS - 1.0) * few);
        for stratum in &mut self.plain {
            match mode_of(stratum) {
                Some(mode) if mode == rare => stratum.weight *= 1.0 + moved / few,
                Some(_) => stratum.weight *= 1.0 - moved / many,
                None => {}
            }
        }
    }

    /// Scales the weights to a sum of `share`. Returns how much of that the clips have.
    fn weigh(&mut self, share: f64, clips: f64) -> f64 {
        let all: f64 = self.events.values().map(|strata| weight_of(strata)).sum();
        let flattened = |strata: &[Stratum]| (weight_of(strata) / all).powf(FLATTENING);
        let all_flattened: f64 = self.events.values().map(|strata| flattened(strata)).sum();
        let mut taken = 0.0;
        for strata in self.events.values_mut() {
            let balanced = NATURAL_SHARE * weight_of(strata) / all
                + (1.0 - NATURAL_SHARE) * flattened(strata) / all_flattened;
            let most = MAX_REPEATS * windows_in(strata) / windows_in(&self.plain);
            let part = (clips * balanced).min(most);
            scale_to(strata, share * part);
            taken += part;
        }
        scale_to(&mut self.plain, share * (1.0 - taken));
        share * taken
    }
}

fn starts_in(steps: &Range<usize>, length: usize) -> Range<usize> {
    steps.start..(steps.end + 1).saturating_sub(length)
}

/// Splits `starts` into runs whose windows all have some inferred input, or all have none.
fn split_at_inferred(
    rows: &[Row],
    starts: Range<usize>,
    length: usize,
) -> Vec<(Range<usize>, bool)> {
    let steps = starts.start..starts.end + length - 1;
    let mut runs = Vec::new();
    let mut next = starts.start;
    for step in steps.filter(|&step| rows[step].input == InputSource::Inferred) {
        let first = (step + 1).saturating_sub(length).max(next);
        let end = (step + 1).min(starts.end);
        runs.extend((next < first).then_some((next..first, false)));
        match runs.last_mut() {
            Some((run, true)) => run.end = end,
            _ => runs.push((first..end, true)),
        }
        next = end;
    }
    runs.extend((next < starts.end).then_some((next..starts.end, false)));
    runs
}

/// The starts of a clip's windows within `span`: before its event, at it, and after it.
fn clip_starts(
    clip: &Clip,
    span: &Span,
    length: usize,
) -> impl Iterator<Item = (Range<usize>, f64)> {
    let steps = clip.steps.start.max(span.steps.start)..clip.steps.end.min(span.steps.end);
    let Range { start, end } = starts_in(&steps, length);
    let near =
        [(clip.anchor + 1).saturating_sub(NEAR_STEPS + length), clip.anchor + NEAR_STEPS + 1];
    let [from, to] = near.map(|step| step.max(start).min(end));
    let all = [(start..from, 1.0), (from..to, NEAR_DENSITY), (to..end, 1.0)];
    all.into_iter().filter(|(starts, _)| !starts.is_empty())
}

fn weight_of(strata: &[Stratum]) -> f64 {
    strata.iter().map(|stratum| stratum.weight).sum()
}

/// Counts the windows, each by the weight of its input.
fn windows_in(strata: &[Stratum]) -> f64 {
    strata.iter().map(|stratum| stratum.starts.len() as f64 * stratum.input_weight).sum()
}

fn scale_to(strata: &mut [Stratum], total: f64) {
    let factor = total / weight_of(strata);
    strata.iter_mut().for_each(|stratum| stratum.weight *= factor);
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::corpus::Split;
    use rand::{SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    const WINDOW: usize = 33;

    fn dataset(lengths: &[usize]) -> (Dataset, Vec<Span>) {
        let plays: Vec<String> = lengths.iter().map(|&length| ".".repeat(length)).collect();
        let plays: Vec<_> = plays.iter().map(|play| (Split::Train, &**play)).collect();
        let mut dataset = Dataset::sketched(&plays);
        dataset.episodes.iter_mut().zip(0..).for_each(|(episode, index)| episode.corpus = index);
        let span = |(episode, &length)| Span { episode, steps: 0..length };
        (dataset, lengths.iter().enumerate().map(span).collect())
    }

    fn clip(anchor: usize, event: &str) -> Clip {
        let steps = anchor - 87..anchor + 9;
        Clip { episode: 0, steps, anchor, event: event.into(), task: event.into() }
    }

    fn with_clips(clips: f64) -> Balance<'static> {
        Balance { clips, ..Balance::default() }
    }

    fn draws(mixture: &Mixture, positions: Range<u64>) -> impl Iterator<Item = Draw> {
        positions.map(|position| mixture.draw(position, ChaCha8Rng::seed_from_u64))
    }

    #[track_caller]
    fn assert_share(mixture: &Mixture, expected: f64, is_it: impl Fn(&Draw) -> bool) {
        let share = draws(mixture, 0..20_000).filter(is_it).count() as f64 / 2e4;
        assert!((share - expected).abs() < 0.01, "{share}, not {expected}");
    }

    #[test]
    fn each_epoch_has_every_window_once_in_an_order_of_its_own() {
        let (dataset, spans) = dataset(&[40, 20, 333]);
        let mixture = Mixture::new(&dataset, &spans, WINDOW, Balance::default());
        let epochs = [0..309, 309..618]
            .map(|positions| draws(&mixture, positions).map(|draw| draw.start).collect::<Vec<_>>());
        assert_ne!(epochs[0], epochs[1]);
        for mut starts in epochs {
            starts.sort();
            assert_eq!(starts, crate::Windows::within(&spans, WINDOW).spread(usize::MAX));
        }
    }

    #[test]
    fn modes_are_evened_as_far_as_asked_and_a_rare_one_is_not_drawn_over_and_over() {
        for (gui, modes, share) in [
            (200, 0.0, 0.1),
            (200, 0.5, 0.3),
            (200, 1.0, 0.5),
            (1800, 1.0, 0.5),
            (10, 1.0, 0.1),
            (0, 1.0, 0.0),
        ] {
            let play = ["G".repeat(gui), ".".repeat(2032 - gui)].concat();
            let dataset = Dataset::sketched(&[(Split::Train, &play)]);
            let spans = [Span { episode: 0, steps: 0..2032 }];
            let mixture =
                Mixture::new(&dataset, &spans, WINDOW, Balance { modes, ..Balance::default() });
            assert_share(&mixture, share, |draw| draw.start.step < gui);
        }
    }

    #[test]
    fn a_window_with_any_inferred_input_is_drawn_by_its_own_weight() {
        // Each has 100 windows, and 33 of the last one's have its inferred step.
        let partly = [".".repeat(60), "i".into(), ".".repeat(71)].concat();
        let plays = [".".repeat(132), "i".repeat(132), "?".repeat(132), partly];
        let mut dataset = Dataset::sketched(&plays.each_ref().map(|play| (Split::Train, &**play)));
        dataset.episodes[1].corpus = 1;
        for logged in [0, 3] {
            dataset.episodes[logged].task = "dig".into();
        }
        let spans = Vec::from_iter(dataset.spans());
        let balance = Balance { inferred: 0.25, ..Balance::default() };
        let mixture = Mixture::new(&dataset, &spans, WINDOW, balance);
        let total = 267.0 + 0.25 * 133.0;
        assert_share(&mixture, 100.0 / total, |draw| draw.start.episode == 2);
        assert_share(&mixture, 25.0 / total, |draw| draw.start.episode == 1);
        assert_share(&mixture, 8.25 / total, |draw| {
            draw.start.episode == 3 && (28..=60).contains(&draw.start.step)
        });
        assert!(!mixture.has_differing_tasks);
    }

    #[test]
    fn corpora_weigh_as_their_sizes_or_as_they_are_told() {
        let (dataset, spans) = dataset(&[132, 332]);
        let mixture = |corpora| {
            Mixture::new(&dataset, &spans, WINDOW, Balance { corpora, ..with_clips(0.8) })
        };
        assert_share(&mixture(&[]), 0.25, |draw| draw.start.episode == 0);
        assert_share(&mixture(&[9.0, 1.0]), 0.9, |draw| draw.start.episode == 0);
        assert_share(&mixture(&[1.0, 0.0]), 1.0, |draw| draw.start.step + WINDOW <= 132);
        assert_ne!(mixture(&[]).fingerprint(), mixture(&[1.0, 1.0]).fingerprint());
    }

    #[test]
    fn clips_take_their_share_with_rare_events_lifted_and_windows_near_the_event_denser() {
        let (mut dataset, spans) = dataset(&[2000]);
        dataset.clips = (1..=16).map(|nth| clip(100 * nth, "common")).collect();
        dataset.clips.push(clip(1900, "rare"));
        let mixture = Mixture::new(&dataset, &spans, WINDOW, with_clips(0.8));
        assert_eq!(mixture.tasks, ["", "common", "rare"]);
        assert!((mixture.clip_share - 0.8).abs() < 1e-9);
        // The fourth roots of 16 and 1 are as 2 to 1.
        let rare = 0.8 * (0.1 / 17.0 + 0.9 / 3.0);
        assert_share(&mixture, rare, |draw| draw.task == 2);
        // Of a clip's 64 starts, 47 to 63 are near its event.
        let near = 17.0 * 8.0 / (17.0 * 8.0 + 47.0);
        assert_share(&mixture, rare * near, |draw| draw.task == 2 && draw.start.step >= 1813 + 47);
        assert_eq!(Mixture::new(&dataset, &spans, WINDOW, with_clips(0.0)).tasks, [""]);
    }

    #[test]
    fn a_lone_clip_is_not_drawn_over_and_over_or_from_held_out_steps() {
        let (mut dataset, _) = dataset(&[9000]);
        dataset.clips = vec![clip(1000, "mark"), clip(200, "held out")];
        let spans = [Span { episode: 0, steps: 950..9000 }];
        let mixture = Mixture::new(&dataset, &spans, WINDOW, with_clips(0.8));
        assert!((mixture.clip_share - 20.0 * 27.0 / 8018.0).abs() < 1e-9);
        assert_share(&mixture, 1.0, |draw| draw.start.step >= 950 && draw.earliest == 950);
    }
}
