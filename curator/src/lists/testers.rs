//! Adds up each tester's recorded and usable hours.

use std::collections::BTreeMap;

use anyhow::Result;
use playtrace_schemas::{
    corpus::{Entry, PerInputSource},
    seconds,
};
use playtrace_storage::{Location, Selected};
use serde::Serialize;

use super::{Loss, usage::TimeAccount};

#[derive(Clone, Debug, Serialize)]
pub struct TesterRow {
    /// This is empty for the recordings that name no tester.
    pub tester: String,
    pub recordings: usize,
    pub recorded_hours: f64,
    pub usable_hours: f64,
    pub seconds_by_input: PerInputSource<f64>,
    /// The day of the tester's latest recording, if any has a date.
    pub last_date: Option<String>,
    /// The same hours for each game, with the most usable hours first.
    pub games: Vec<GameHours>,
    /// All recorded time that is not usable, with the largest loss first.
    pub losses: Vec<Loss>,
}

#[derive(Clone, Debug, Serialize)]
pub struct GameHours {
    pub game: String,
    pub recorded_hours: f64,
    pub usable_hours: f64,
}

/// Returns a row for each tester of the selected steps, with the most usable hours first.
pub fn testers(location: &Location, selected: &Selected) -> Result<Vec<TesterRow>> {
    let accounts = TimeAccount::for_each_recording(location, selected)?;
    let mut by_tester = BTreeMap::<&str, Vec<_>>::new();
    for (entry, account) in selected.manifest.recordings.iter().zip(accounts) {
        by_tester.entry(&entry.tester).or_default().push((entry, account));
    }
    let mut rows: Vec<_> = by_tester.iter().map(|(tester, own)| row(tester, own)).collect();
    rows.sort_by(|a, b| b.usable_hours.total_cmp(&a.usable_hours));
    Ok(rows)
}

fn row(tester: &str, recordings: &[(&Entry, TimeAccount)]) -> TesterRow {
    let mut total = TimeAccount::default();
    let mut by_game = BTreeMap::<&str, TimeAccount>::new();
    for (entry, account) in recordings {
        total.add(account);
        by_game.entry(&entry.game).or_default().add(account);
    }
    let game_hours = |(game, account): (&str, TimeAccount)| GameHours {
        game: game.into(),
        recorded_hours: hours(account.recorded_ns()),
        usable_hours: hours(account.usable_ns),
    };
    let mut games: Vec<_> = by_game.into_iter().map(game_hours).collect();
    games.sort_by(|a, b| b.usable_hours.total_cmp(&a.usable_hours));
    TesterRow {
        tester: tester.into(),
        recordings: recordings.len(),
        recorded_hours: hours(total.recorded_ns()),
        usable_hours: hours(total.usable_ns),
        seconds_by_input: total.seconds_by_input,
        last_date: recordings.iter().filter_map(|(entry, _)| entry.date()).max(),
        games,
        losses: Loss::ranked(&total.lost_ns),
    }
}

fn hours(duration_ns: i64) -> f64 {
    seconds(duration_ns) / 3600.0
}
