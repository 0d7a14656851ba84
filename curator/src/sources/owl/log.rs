//! Reads `inputs.csv`. It is no true CSV, because the JSON in its third field has unescaped quotes.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::SECOND_NS;
use serde_json::Value;

use crate::{
    sources::support::{
        event_log::{is_clock_reset, later_time},
        lines::{Lines, from_json},
    },
    timeline::RepairLog,
};

pub const LOG: &str = "inputs.csv";
const FIRST_COLUMN: &str = "timestamp";
/// The latest time that is believed. It is in the year 2100, and far from overflowing.
const MAX_SECONDS: f64 = 4.1e9;

#[derive(Debug, PartialEq)]
pub struct Row {
    pub t_ns: i64,
    pub event: String,
    pub arguments: Value,
}

pub struct Log {
    lines: Lines,
    separator: char,
}

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        let mut lines = Lines::open(path, "a row of OWL Control's inputs.csv")?;
        // A spreadsheet may have saved it with another separator.
        let separator = lines.next(|header| {
            let rest = header.replace('"', "").to_lowercase();
            let separator = rest.strip_prefix(FIRST_COLUMN).and_then(|rest| rest.chars().next());
            separator.context("it is not the header timestamp,event_type,event_args")
        })?;
        Ok(Self { lines, separator: separator.unwrap_or(',') })
    }

    /// Passes the next row to `convert`, so that an error of the conversion also names the line.
    pub fn next<T>(&mut self, convert: impl FnOnce(Row) -> Result<T>) -> Result<Option<T>> {
        self.lines.next(|line| convert(parse(line, self.separator)?))
    }

    pub fn report_torn_line(&self, repairs: &mut RepairLog) {
        self.lines.report_torn_line(repairs);
    }
}

/// What a first pass over the log tells about its times.
#[derive(Default)]
pub struct LogSummary {
    pub start_ns: i64,
    /// Old versions, and the back end that drives OBS by its socket, do not log the video's start.
    pub video_start_ns: Option<i64>,
    pub end_ns: i64,
    pub has_end: bool,
    pub clock_resets: usize,
    /// A time for every half second of the log. These stand for frames where there is no video.
    pub heartbeats_ns: Vec<i64>,
}

impl LogSummary {
    pub fn scan(path: &Path) -> Result<Self> {
        const HEARTBEAT_NS: usize = 500_000_000;
        const MAX_SILENCE_NS: i64 = 600_000_000_000;
        let mut log = Log::open(path)?;
        let mut times = Self::default();
        let mut markers = BTreeMap::new();
        let mut rows = 0;
        let mut whole_seconds = 0;
        let mut previous_ns = 0;
        while let Some(Row { t_ns, event, .. }) = log.next(Ok)? {
            rows += 1;
            whole_seconds += usize::from(t_ns % SECOND_NS == 0);
            times.clock_resets += usize::from(is_clock_reset(previous_ns, t_ns));
            previous_ns = t_ns;
            let beats = &mut times.heartbeats_ns;
            match beats.last().filter(|&&from_ns| t_ns - from_ns < MAX_SILENCE_NS) {
                Some(&from_ns) => beats.extend((from_ns..=t_ns).step_by(HEARTBEAT_NS).skip(1)),
                None => beats.push(t_ns),
            }
            times.end_ns = later_time(times.end_ns, t_ns)?;
            if event.ends_with("START") || event == "END" {
                markers.entry(event).or_insert(t_ns);
            }
        }
        // With only its markers, a log has no input to misplace.
        ensure!(
            whole_seconds < rows || rows == markers.len(),
            "its {LOG} has times in whole seconds, so its input cannot be paired with its frames; \
             record with OWL Control 0.4 or later, or fetch the file as it was before a spreadsheet \
             rounded it"
        );
        let marker = |name: &str| markers.get(name).copied();
        Ok(Self {
            start_ns: marker("START").or(times.heartbeats_ns.first().copied()).unwrap_or(0),
            video_start_ns: marker("VIDEO_START"),
            end_ns: marker("END").unwrap_or(times.end_ns),
            has_end: marker("END").is_some(),
            ..times
        })
    }
}

fn parse(line: &str, separator: char) -> Result<Row> {
    let [time, event, arguments] = line.splitn(3, separator).map(unquoted).collect::<Vec<_>>()[..]
    else {
        bail!("it has fewer than three fields");
    };
    // A fork doubles the inner quotes, as CSV requires, and version 0.1 wrote Python's booleans.
    let mended =
        || arguments.replace("\"\"", "\"").replace("True", "true").replace("False", "false");
    let arguments = from_json(arguments).or_else(|_| from_json(&mended()))?;
    Ok(Row { t_ns: nanoseconds(time)?, event: event.into(), arguments })
}

fn unquoted(field: &str) -> &str {
    let field = field.trim();
    field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(field)
}

/// Parses the digits exactly, as a float of Unix seconds would move an event across a step's edge.
fn nanoseconds(seconds: &str) -> Result<i64> {
    let (whole, fraction) = seconds.split_once(['.', ',']).unwrap_or((seconds, ""));
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|digit| digit.is_ascii_digit());
    let is_sane = whole.parse().is_ok_and(|whole: f64| whole < MAX_SECONDS);
    ensure!(is_plain && is_sane, "its time is not in seconds");
    Ok(whole.parse::<i64>()? * SECOND_NS + format!("{fraction:0<9.9}").parse::<i64>()?)
}
