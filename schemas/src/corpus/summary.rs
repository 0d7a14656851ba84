//! A corpus's totals, from its manifest and its corrections.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Agreement, Corrections, Entry, InputSource, Manifest, PerInputSource, ScreenSummary, Stats,
    Status, SyncAudit,
};
use crate::{Mode, seconds};

/// A game's labels are doubtful if more than this share of its steps is expected to be wrong.
const DOUBTFUL_ERROR_SHARE: f64 = 0.02;

#[derive(Debug, Default, Serialize)]
pub struct CorpusSummary {
    pub recordings: usize,
    pub seconds: f64,
    #[serde(flatten)]
    pub stats: Stats,
    /// How much of `seconds` has logged input, inferred input, and none.
    pub seconds_by_input: PerInputSource<f64>,
    pub steps_without_picture: u64,
    pub steps_by_game: BTreeMap<String, u64>,
    pub steps_by_split: BTreeMap<String, u64>,
    /// The steps at each size and rate, such as `224x224 at 20 Hz`.
    pub steps_by_format: BTreeMap<String, u64>,
    pub repairs: BTreeMap<String, u64>,
    pub clips: u64,
    /// The sum of the ledger.
    pub recorded_seconds: f64,
    pub ledger: Vec<LedgerLine>,
    /// A line for each recording whose lag could be measured.
    pub sync: Vec<SyncLine>,
    /// The agreement over the recordings whose modes were inferred although their engine logged
    /// them.
    pub agreement: Option<AgreementSummary>,
    /// The games whose screens a person should look at, with the most doubtful first.
    pub doubtful_games: Vec<DoubtfulGame>,
    /// The number of recordings that have corrections which are saved and not yet applied.
    pub pending_corrections: usize,
    /// The files of corrections that the tables were made with, and that are gone.
    pub lost_corrections: Vec<String>,
    /// The subset that these totals are of, unless they are of a corpus.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subset: Option<String>,
    /// The names of the corpus's subsets.
    pub subsets: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct DoubtfulGame {
    pub game: String,
    /// The sum over the game's screens of share × (1 − confidence).
    pub expected_error_share: f64,
}

impl DoubtfulGame {
    /// Takes all the screens of one game, and returns `None` if its labels can be trusted.
    pub fn from_screens(screens: &[ScreenSummary]) -> Option<Self> {
        let doubt = |one: &ScreenSummary| one.share * f64::from(1.0 - one.screen.confidence);
        let expected_error_share = screens.iter().map(doubt).sum();
        let game = screens.first()?.game.into();
        (expected_error_share > DOUBTFUL_ERROR_SHARE).then_some(Self { game, expected_error_share })
    }
}

#[derive(Debug, Serialize)]
pub struct LedgerLine {
    pub game: String,
    pub tester: String,
    pub status: Status,
    pub reason: Option<String>,
    pub mode: Option<Mode>,
    pub seconds: f64,
}

#[derive(Debug, Serialize)]
pub struct SyncLine {
    pub recording_id: String,
    #[serde(flatten)]
    pub audit: SyncAudit,
    pub corrected: bool,
}

#[derive(Debug, Serialize)]
pub struct AgreementSummary {
    pub steps: u64,
    pub accuracy: f64,
    pub gui_f1: Option<f64>,
    #[serde(flatten)]
    pub counts: Agreement,
}

impl CorpusSummary {
    pub fn new(manifest: &Manifest, corrections: &Corrections) -> Self {
        let entries = || manifest.recordings.iter();
        let ledger = ledger(manifest);
        let sync = |entry: &Entry| {
            let corrected = entry.labelling.fix_sync;
            Some(SyncLine { recording_id: entry.id.clone(), audit: entry.sync?, corrected })
        };
        let agreement = entries().filter_map(|entry| entry.agreement).reduce(Agreement::plus);
        let mut summary = Self {
            clips: manifest.clips.as_ref().map_or(0, |clips| clips.count),
            recorded_seconds: ledger.iter().fold(0.0, |sum, line| sum + line.seconds),
            ledger,
            sync: entries().filter_map(sync).collect(),
            agreement: agreement.map(|counts| AgreementSummary {
                steps: counts.steps(),
                accuracy: counts.accuracy(),
                gui_f1: counts.gui_f1(),
                counts,
            }),
            doubtful_games: doubtful_games(manifest),
            pending_corrections: corrections.pending(manifest).count(),
            lost_corrections: corrections.lost_files(manifest).into_iter().collect(),
            subset: manifest.subset_name.clone(),
            subsets: manifest.subsets.iter().map(|subset| subset.name.clone()).collect(),
            recordings: manifest.recordings.len(),
            stats: manifest.stats.clone(),
            ..Self::default()
        };
        for entry in entries() {
            let steps = entry.stats.steps;
            summary.seconds += seconds(entry.length_ns());
            let by_input = entry.stats.steps_by_input();
            for source in InputSource::ALL {
                let duration_ns = entry.rate.start_ns(by_input[source] as i64);
                summary.seconds_by_input[source] += seconds(duration_ns);
            }
            summary.steps_without_picture += if entry.video.is_none() { steps } else { 0 };
            *summary.steps_by_game.entry(entry.game.clone()).or_default() += steps;
            *summary.steps_by_split.entry(entry.split.name().into()).or_default() += steps;
            let format = format!("{} at {} Hz", entry.size, entry.rate);
            *summary.steps_by_format.entry(format).or_default() += steps;
            for (repair, count) in &entry.repairs {
                *summary.repairs.entry(repair.clone()).or_default() += count;
            }
        }
        summary
    }
}

fn doubtful_games(manifest: &Manifest) -> Vec<DoubtfulGame> {
    let screens = manifest.screens();
    let by_game = screens.chunk_by(ScreenSummary::is_same_game);
    let mut games: Vec<_> = by_game.filter_map(DoubtfulGame::from_screens).collect();
    games.sort_by(|a, b| b.expected_error_share.total_cmp(&a.expected_error_share));
    games
}

fn ledger(manifest: &Manifest) -> Vec<LedgerLine> {
    let mut totals = BTreeMap::<_, i64>::new();
    for entry in &manifest.recordings {
        for row in &entry.ledger {
            let key = (&entry.game, &entry.tester, row.status, &row.reason, row.mode);
            *totals.entry(key).or_default() += row.duration_ns;
        }
    }
    let lines = totals.into_iter().map(|((game, tester, status, reason, mode), ns)| LedgerLine {
        game: game.clone(),
        tester: tester.clone(),
        status,
        reason: reason.clone(),
        mode,
        seconds: seconds(ns),
    });
    lines.collect()
}
