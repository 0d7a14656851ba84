//! The totals on a corpus's overview page. All but mouse motion come from the manifest alone.

use std::{cmp::Reverse, collections::BTreeMap, iter::zip};

use anyhow::Result;
use playtrace_schemas::{
    Mode, PerMode,
    corpus::{Entry, InputSource, Manifest, ModeStats, PerInputSource, Status},
    seconds,
};
use serde::Serialize;

use super::{
    state::Corpus,
    summary::{Coverage, MotionHistograms},
};

const MAX_LISTED: usize = 50;

#[derive(Serialize)]
pub struct Overview {
    recordings: usize,
    episodes: u64,
    steps: u64,
    clips: u64,
    formats: Vec<String>,
    total: PlayTime,
    games: Vec<PlayTime>,
    testers: Vec<PlayTime>,
    splits: Vec<PlayTime>,
    ledger: Vec<LedgerTotal>,
    held: PerMode<Vec<(String, f64)>>,
    /// Each input lag in milliseconds, in rising order, with the number of recordings that have it.
    lags: Vec<(i64, usize)>,
    outliers: Worst<Outlier>,
    duplicates: Worst<Duplicated>,
}

/// The seconds of play of one group of recordings, such as a game's.
#[derive(Default, Serialize)]
struct PlayTime {
    name: String,
    #[serde(flatten)]
    modes: PerMode<f64>,
    unlabelled: f64,
    input: PerInputSource<f64>,
}

#[derive(Serialize)]
struct LedgerTotal {
    status: Status,
    reason: Option<String>,
    seconds: f64,
}

#[derive(Serialize)]
struct Worst<T> {
    count: usize,
    listed: Vec<RecordingRow<T>>,
}

#[derive(Serialize)]
struct RecordingRow<T> {
    id: String,
    game: String,
    tester: String,
    #[serde(flatten)]
    figures: T,
}

#[derive(Serialize)]
struct Outlier {
    lag_ms: f64,
    drift_ms_per_minute: Option<f64>,
}

#[derive(Serialize)]
struct Duplicated {
    seconds: f64,
    share: f64,
}

pub fn read(corpus: &Corpus) -> Result<Overview> {
    let manifest = corpus.reader.totals()?;
    let Manifest { recordings: entries, stats, .. } = &*manifest;
    let formats = play_time_by(entries, |entry| format!("{} at {} Hz", entry.size, entry.rate));
    // Totals have forgotten which rows are selected.
    let selected = corpus.reader.manifest()?;
    let duplicate_steps = |entry: &Entry| {
        let Ok(at) = selected.recordings.binary_search_by(|own| own.id.cmp(&entry.id)) else {
            return 0;
        };
        let rows = entry.labelling.duplicates.iter().cloned().flatten();
        rows.filter(|&row| selected.recordings[at].is_selected(row)).count()
    };
    let mut lags = BTreeMap::<i64, usize>::new();
    for audit in entries.iter().filter_map(|entry| entry.sync) {
        *lags.entry(audit.lag_ms.floor() as i64).or_default() += 1;
    }
    Ok(Overview {
        recordings: entries.len(),
        episodes: stats.episodes,
        steps: stats.steps,
        clips: manifest.clips.as_ref().map_or(0, |clips| clips.count),
        formats: formats.into_iter().map(|time| time.name).collect(),
        total: play_time_by(entries, |_| String::new()).pop().unwrap_or_default(),
        games: play_time_by(entries, |entry| entry.game.clone()),
        testers: play_time_by(entries, |entry| entry.tester.clone()),
        splits: play_time_by(entries, |entry| entry.split.name().into()),
        ledger: ledger(entries),
        held: PerMode::from_fn(|mode| held(&stats.modes[mode])),
        lags: lags.into_iter().collect(),
        outliers: worst(entries, |entry| {
            let audit = entry.sync.filter(|audit| audit.outlier && !entry.labelling.fix_sync)?;
            let drift_ms_per_minute = audit.drift_ms_per_minute;
            Some((audit.lag_ms.abs(), Outlier { lag_ms: audit.lag_ms, drift_ms_per_minute }))
        }),
        duplicates: worst(entries, |entry| {
            let steps = duplicate_steps(entry);
            let seconds = seconds(entry.rate.start_ns(steps as i64));
            let share = steps as f64 / entry.stats.steps as f64;
            (steps > 0).then_some((seconds, Duplicated { seconds, share }))
        }),
    })
}

/// Groups the recordings by `name`, and returns the groups with the longest first.
fn play_time_by(entries: &[Entry], name: impl Fn(&Entry) -> String) -> Vec<PlayTime> {
    let mut groups = BTreeMap::<String, (i64, PlayTime)>::new();
    for entry in entries {
        let (length_ns, time) = groups.entry(name(entry)).or_default();
        let duration = |steps: u64| seconds(entry.rate.start_ns(steps as i64));
        let steps = Mode::ALL.map(|mode| entry.stats.modes[mode].steps);
        zip(Mode::ALL, steps).for_each(|(mode, steps)| time.modes[mode] += duration(steps));
        time.unlabelled += duration(entry.stats.steps.saturating_sub(steps.iter().sum()));
        let by_input = entry.stats.steps_by_input();
        for source in InputSource::ALL {
            time.input[source] += duration(by_input[source]);
        }
        *length_ns += entry.length_ns();
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, (length_ns, _))| Reverse(*length_ns));
    groups.into_iter().map(|(name, (_, time))| PlayTime { name, ..time }).collect()
}

fn ledger(entries: &[Entry]) -> Vec<LedgerTotal> {
    let mut totals = BTreeMap::<_, i64>::new();
    for row in entries.iter().flat_map(|entry| &entry.ledger) {
        *totals.entry((row.status, &row.reason)).or_default() += row.duration_ns;
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|&((status, _), length_ns)| (status, Reverse(length_ns)));
    let totals = totals.into_iter().map(|((status, reason), length_ns)| LedgerTotal {
        status,
        reason: reason.clone(),
        seconds: seconds(length_ns),
    });
    totals.collect()
}

/// The share of logged steps in which each key or button is held, with the largest first.
fn held(stats: &ModeStats) -> Vec<(String, f64)> {
    let mut held = Vec::from_iter(&stats.held);
    held.sort_by_key(|(_, steps)| Reverse(**steps));
    let share = |steps: u64| steps as f64 / stats.logged_steps() as f64;
    held.into_iter().map(|(name, &steps)| (name.clone(), share(steps))).collect()
}

/// For a recording with a problem, `measure` returns the problem's size and the figures to show.
fn worst<T>(entries: &[Entry], measure: impl Fn(&Entry) -> Option<(f64, T)>) -> Worst<T> {
    let mut found: Vec<_> =
        entries.iter().filter_map(|entry| Some((entry, measure(entry)?))).collect();
    found.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
    let count = found.len();
    let listed = found.into_iter().take(MAX_LISTED).map(|(entry, (_, figures))| {
        let [id, game, tester] = [&entry.id, &entry.game, &entry.tester].map(String::clone);
        RecordingRow { id, game, tester, figures }
    });
    Worst { count, listed: listed.collect() }
}

#[derive(Serialize)]
pub struct Motion {
    #[serde(flatten)]
    pub coverage: Coverage,
    bins: MotionHistograms,
}

pub fn motion(corpus: &Corpus) -> Result<Motion> {
    let manifest = corpus.reader.manifest()?;
    let (coverage, summaries) = corpus.summaries.ready(&manifest);
    let mut bins = MotionHistograms::default();
    for (_, summary) in summaries {
        for mode in Mode::ALL {
            let pairs = zip(bins[mode].as_flattened_mut(), summary.motion[mode].as_flattened());
            pairs.for_each(|(total, steps)| *total += steps);
        }
    }
    Ok(Motion { coverage, bins })
}
