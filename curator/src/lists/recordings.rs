//! Ranks recordings by the share of their time that is usable.

use anyhow::Result;
use playtrace_schemas::{
    corpus::{Entry, PerInputSource},
    seconds,
};
use playtrace_storage::{Location, Selected};
use serde::Serialize;

use super::{Loss, Reason, usage::TimeAccount};

/// A shorter recording's quality falls in proportion to its length.
const MIN_SECONDS: f64 = 10.0;
/// Any play has some pauses, so a recording of at least this quality needs no explanation.
const GOOD_QUALITY: f64 = 0.9;

#[derive(Clone, Debug, Serialize)]
pub struct RecordingRow {
    pub recording_id: String,
    pub source: String,
    pub game: String,
    pub tester: String,
    pub build: Option<String>,
    pub date: Option<String>,
    pub consent_version: Option<String>,
    pub has_audio: bool,
    pub recorded_seconds: f64,
    pub usable_seconds: f64,
    pub seconds_by_input: PerInputSource<f64>,
    /// The usable share of the recorded time, from 0 to 1. It is lower in a very short recording.
    pub quality: f64,
    /// What lowered the quality most. A good recording has no reason.
    pub reason: Option<Reason>,
    /// All recorded time that is not usable, with the largest loss first.
    pub losses: Vec<Loss>,
}

/// Returns a row for each selected recording, with the worst first.
pub fn recordings(location: &Location, selected: &Selected) -> Result<Vec<RecordingRow>> {
    let accounts = TimeAccount::for_each_recording(location, selected)?;
    let pairs = selected.manifest.recordings.iter().zip(accounts);
    let mut rows: Vec<_> = pairs.map(|(entry, account)| row(entry, account)).collect();
    let lost_seconds = |row: &RecordingRow| row.recorded_seconds - row.usable_seconds;
    rows.sort_by(|a, b| {
        a.quality.total_cmp(&b.quality).then(lost_seconds(b).total_cmp(&lost_seconds(a)))
    });
    Ok(rows)
}

fn row(entry: &Entry, account: TimeAccount) -> RecordingRow {
    let recorded_seconds = seconds(account.recorded_ns());
    let usable_seconds = seconds(account.usable_ns);
    let share = |part: f64| if recorded_seconds > 0.0 { part / recorded_seconds } else { 0.0 };
    let length_factor = (seconds(entry.length_ns()) / MIN_SECONDS).min(1.0);
    let quality = share(usable_seconds) * length_factor;
    let losses = Loss::ranked(&account.lost_ns);
    let lost_to_length = share(usable_seconds) - quality;
    let largest = losses.first().filter(|loss| share(loss.seconds) >= lost_to_length);
    let reason = largest.map_or(Reason::TooShort, |loss| loss.reason);
    RecordingRow {
        recording_id: entry.id.clone(),
        source: entry.source.clone(),
        game: entry.game.clone(),
        tester: entry.tester.clone(),
        build: entry.build().map(String::from),
        date: entry.date(),
        consent_version: entry.consent_version().map(String::from),
        has_audio: entry.audio.is_some(),
        recorded_seconds,
        usable_seconds,
        seconds_by_input: account.seconds_by_input,
        quality,
        reason: (quality < GOOD_QUALITY).then_some(reason),
        losses,
    }
}
