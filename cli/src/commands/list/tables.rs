//! The lists as text. `--json` gives a few more fields of each row.

use playtrace_cli::output::duration;
use playtrace_curator::lists::{
    EpisodeRow, Loss, MarkRow, RecordingRow, SubsetRow, TesterRow, clock_time,
};
use playtrace_schemas::corpus::{PerInputSource, Selection};
use serde_json::Value;

use crate::describe::corpus::columns;

const LISTED_LOSSES: usize = 3;
/// A shorter loss would be shown as 0.0 s.
const MIN_LISTED_SECONDS: f64 = 0.05;
const USABLE: &str =
    "Time is usable if training would use it, and the player was neither long idle nor stuck.";

pub fn episodes(rows: &[EpisodeRow]) -> String {
    let heading =
        ["episode", "game", "tester", "build", "date", "split", "steps", "length", "input", "task"];
    let cells = |row: &EpisodeRow| {
        let steps = match row.steps == row.total_steps {
            true => row.steps.to_string(),
            false => format!("{} of {}", row.steps, row.total_steps),
        };
        [
            row.episode_id.clone(),
            row.game.clone(),
            or_dash(Some(&row.tester)),
            or_dash(row.build.as_ref()),
            or_dash(row.date.as_ref()),
            row.split.name().into(),
            steps,
            duration(row.seconds),
            input(&row.seconds_by_input),
            row.task.clone(),
        ]
    };
    table(heading, rows.iter().map(cells))
}

pub fn recordings(rows: &[RecordingRow]) -> String {
    let heading = [
        "recording",
        "quality",
        "reason",
        "recorded",
        "usable",
        "input",
        "game",
        "tester",
        "date",
        "source",
    ];
    let cells = |row: &RecordingRow| {
        [
            row.recording_id.clone(),
            percent(row.quality),
            row.reason.map_or("-", |reason| reason.label()).into(),
            duration(row.recorded_seconds),
            duration(row.usable_seconds),
            input(&row.seconds_by_input),
            row.game.clone(),
            or_dash(Some(&row.tester)),
            or_dash(row.date.as_ref()),
            row.source.clone(),
        ]
    };
    format!(
        "{}\nThe worst come first. Quality is the usable share of the recorded time.\n{USABLE}",
        table(heading, rows.iter().map(cells))
    )
}

pub fn testers(rows: &[TesterRow]) -> String {
    let heading =
        ["tester", "usable", "recorded", "share", "input", "recordings", "last day", "lost to"];
    let cells = |row: &TesterRow| {
        let share =
            if row.recorded_hours > 0.0 { row.usable_hours / row.recorded_hours } else { 0.0 };
        [
            or_dash(Some(&row.tester)),
            duration(3600.0 * row.usable_hours),
            duration(3600.0 * row.recorded_hours),
            percent(share),
            input(&row.seconds_by_input),
            row.recordings.to_string(),
            or_dash(row.last_date.as_ref()),
            largest(&row.losses),
        ]
    };
    format!("{}\n{USABLE}", table(heading, rows.iter().map(cells)))
}

pub fn marks(rows: &[MarkRow]) -> String {
    let heading =
        ["episode", "step", "time (UTC)", "in recording", "game", "tester", "build", "note"];
    let cells = |row: &MarkRow| {
        let note = row.note.as_deref().unwrap_or_default();
        [
            row.episode_id.clone(),
            row.step.to_string(),
            or_dash(row.time.as_ref().map(|time| time.replace('T', " ").replace('Z', "")).as_ref()),
            clock_time(row.seconds),
            row.game.clone(),
            or_dash(Some(&row.tester)),
            or_dash(row.build.as_ref()),
            if row.excluded { format!("(excluded) {note}") } else { note.into() },
        ]
    };
    table(heading, rows.iter().map(cells))
}

pub fn subsets(rows: &[SubsetRow]) -> String {
    let heading = ["name", "frozen on", "recordings", "steps", "length", "filters"];
    let cells = |row: &SubsetRow| {
        let steps = match row.removed_steps {
            0 => row.steps.to_string(),
            removed => format!("{} ({removed} more were erased or forgotten)", row.steps),
        };
        [
            row.name.clone(),
            row.date.clone(),
            row.recordings.to_string(),
            steps,
            duration(row.seconds),
            filters(&row.filters),
        ]
    };
    table(heading, rows.iter().map(cells))
}

fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    columns([heading.map(String::from)].into_iter().chain(rows).collect())
}

/// Spells a selection as the options that would make it, each of which has its field's name.
fn filters(selection: &Selection) -> String {
    let Ok(Value::Object(fields)) = serde_json::to_value(selection) else { return String::new() };
    let mut options = Vec::new();
    for (name, values) in &fields {
        let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
        for value in values.iter().filter(|value| !value.is_null()) {
            let word = value.as_str().filter(|text| !text.contains(' '));
            let value = word.map_or_else(|| value.to_string(), String::from);
            options.push(format!("--{} {value}", name.replace('_', "-")));
        }
    }
    options.extend(selection.spans.is_some().then(|| "chosen spans".into()));
    if options.is_empty() { "none".into() } else { options.join(" ") }
}

fn largest(losses: &[Loss]) -> String {
    let listed =
        losses.iter().take(LISTED_LOSSES).filter(|loss| loss.seconds >= MIN_LISTED_SECONDS);
    let describe = |loss: &Loss| format!("{} {}", loss.reason.label(), duration(loss.seconds));
    listed.map(describe).collect::<Vec<_>>().join(", ")
}

/// Names the one source of some time's input, or gives the share of each that is not a log.
fn input(&PerInputSource { logged, inferred, missing }: &PerInputSource<f64>) -> String {
    let total = logged + inferred + missing;
    let describe = |(name, seconds): (&str, f64)| match seconds == total {
        true => name.into(),
        false => format!("{:.0}% {name}", (100.0 * seconds / total).clamp(1.0, 99.0)),
    };
    let parts = [("inferred", inferred), ("missing", missing)].into_iter();
    let parts = Vec::from_iter(parts.filter(|(_, seconds)| *seconds > 0.0).map(describe));
    if parts.is_empty() { "logged".into() } else { parts.join(", ") }
}

fn percent(share: f64) -> String {
    format!("{:3.0}%", 100.0 * share)
}

fn or_dash(text: Option<&String>) -> String {
    text.filter(|text| !text.is_empty()).map_or("-".into(), String::clone)
}
