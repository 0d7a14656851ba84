//! A corpus's totals. All but motion come from its manifest alone.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use anyhow::Result;
use playtrace_schemas::{
    Mode, PerMode,
    corpus::{Entry, ModeStats, Status},
    seconds,
};
use serde::Serialize;

use super::{
    manifest,
    survey::{self, Bins, Coverage},
};
use crate::places::Place;

const MAX_LISTED: usize = 50;

#[derive(Serialize)]
pub struct Overview {
    recordings: usize,
    episodes: u64,
    steps: u64,
    clips: u64,
    formats: Vec<String>,
    total: Hours,
    games: Vec<Hours>,
    testers: Vec<Hours>,
    splits: Vec<Hours>,
    ledger: Vec<LedgerTotal>,
    held: PerMode<Vec<(String, f64)>>,
    /// Each lag in milliseconds, rising, with its count of recordings.
    lags: Vec<(i64, usize)>,
    outliers: Worst<Outlier>,
    duplicates: Worst<Copied>,
}

/// In seconds.
#[derive(Default, Serialize)]
struct Hours {
    name: String,
    #[serde(flatten)]
    modes: PerMode<f64>,
    unlabelled: f64,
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
    listed: Vec<Listed<T>>,
}

#[derive(Serialize)]
struct Listed<T> {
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
struct Copied {
    seconds: f64,
    share: f64,
}

pub fn of(place: &Place) -> Result<Overview> {
    let manifest = manifest(place)?;
    let (entries, stats) = (&manifest.recordings, &manifest.stats);
    let formats = hours_by(entries, |entry| format!("{} at {} Hz", entry.size, entry.rate));
    let mut lags = BTreeMap::<i64, usize>::new();
    for audit in entries.iter().filter_map(|entry| entry.sync) {
        *lags.entry(audit.lag_ms.floor() as i64).or_default() += 1;
    }
    Ok(Overview {
        recordings: entries.len(),
        episodes: stats.episodes,
        steps: stats.steps,
        clips: manifest.clips.as_ref().map_or(0, |clips| clips.count),
        formats: formats.into_iter().map(|hours| hours.name).collect(),
        total: hours_by(entries, |_| String::new()).pop().unwrap_or_default(),
        games: hours_by(entries, |entry| entry.game.clone()),
        testers: hours_by(entries, |entry| entry.tester.clone()),
        splits: hours_by(entries, |entry| entry.split.name().into()),
        ledger: ledger(entries),
        held: PerMode::from_fn(|mode| held(&stats.modes[mode])),
        lags: lags.into_iter().collect(),
        outliers: worst(entries, |entry| {
            let audit = entry.sync.filter(|audit| audit.outlier && !entry.labelling.fix_sync)?;
            let (lag_ms, drift_ms_per_minute) = (audit.lag_ms, audit.drift_ms_per_minute);
            Some((lag_ms.abs(), Outlier { lag_ms, drift_ms_per_minute }))
        }),
        duplicates: worst(entries, |entry| {
            let steps: usize = entry.labelling.duplicates.iter().map(|run| run.len()).sum();
            let seconds = seconds(entry.rate.start_ns(steps as i64));
            let share = steps as f64 / entry.stats.steps as f64;
            (steps > 0).then_some((seconds, Copied { seconds, share }))
        }),
    })
}

/// The longest first.
fn hours_by(entries: &[Entry], name: impl Fn(&Entry) -> String) -> Vec<Hours> {
    let mut groups = BTreeMap::<String, (i64, Hours)>::new();
    for entry in entries {
        let (length_ns, hours) = groups.entry(name(entry)).or_default();
        let time = |steps: u64| seconds(entry.rate.start_ns(steps as i64));
        let steps = Mode::ALL.map(|mode| entry.stats.modes[mode].steps);
        Mode::ALL.into_iter().zip(steps).for_each(|(mode, steps)| hours.modes[mode] += time(steps));
        hours.unlabelled += time(entry.stats.steps.saturating_sub(steps.iter().sum()));
        *length_ns += entry.length_ns();
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, (length_ns, _))| Reverse(*length_ns));
    groups.into_iter().map(|(name, (_, hours))| Hours { name, ..hours }).collect()
}

fn ledger(entries: &[Entry]) -> Vec<LedgerTotal> {
    let mut totals = BTreeMap::<_, i64>::new();
    for row in entries.iter().flat_map(|entry| &entry.ledger) {
        *totals.entry((row.status, &row.reason)).or_default() += row.duration_ns;
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|&((status, _), length_ns)| (status, Reverse(length_ns)));
    let total = |((status, reason), length_ns): ((Status, &Option<String>), i64)| LedgerTotal {
        status,
        reason: reason.clone(),
        seconds: seconds(length_ns),
    };
    totals.into_iter().map(total).collect()
}

fn held(stats: &ModeStats) -> Vec<(String, f64)> {
    let mut held = Vec::from_iter(&stats.held);
    held.sort_by_key(|(_, steps)| Reverse(**steps));
    held.into_iter()
        .map(|(name, &steps)| (name.clone(), steps as f64 / stats.steps as f64))
        .collect()
}

/// `judge` gives how bad a recording is, if at all, and its figures.
fn worst<T>(entries: &[Entry], judge: impl Fn(&Entry) -> Option<(f64, T)>) -> Worst<T> {
    let mut found: Vec<_> =
        entries.iter().filter_map(|entry| Some((entry, judge(entry)?))).collect();
    found.sort_by(|(_, (one, _)), (_, (other, _))| other.total_cmp(one));
    let listed = |(Entry { id, game, tester, .. }, (_, figures)): (&Entry, (f64, T))| Listed {
        id: id.clone(),
        game: game.clone(),
        tester: tester.clone(),
        figures,
    };
    Worst { count: found.len(), listed: found.into_iter().take(MAX_LISTED).map(listed).collect() }
}

#[derive(Serialize)]
pub struct Motion {
    #[serde(flatten)]
    pub coverage: Coverage,
    bins: Bins,
}

pub fn motion(place: &Arc<Place>) -> Result<Motion> {
    let (manifest, mut bins) = (manifest(place)?, Bins::default());
    let (coverage, digests) = survey::so_far(place, &manifest);
    for (_, digest) in digests {
        for mode in Mode::ALL {
            let totals = bins[mode].as_flattened_mut().iter_mut();
            totals
                .zip(digest.motion[mode].as_flattened())
                .for_each(|(total, steps)| *total += steps);
        }
    }
    Ok(Motion { coverage, bins })
}
