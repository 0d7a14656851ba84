//! `inputs.csv`. It is no true CSV: the JSON in its third field has its quotes unescaped.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::SECOND_NS;
use serde_json::Value;

use crate::{
    sources::lines::{Lines, from_json},
    timeline::Repairs,
};

const FIRST_COLUMN: &str = "timestamp";
/// In the year 2100, and far from overflowing.
const LATEST_SECOND: f64 = 4.1e9;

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

    /// Gives `convert` the next row, so that its complaint names the line.
    pub fn next<T>(&mut self, convert: impl FnOnce(Row) -> Result<T>) -> Result<Option<T>> {
        self.lines.next(|line| convert(parse(line, self.separator)?))
    }

    pub fn count_torn(&self, repairs: &mut Repairs) {
        self.lines.count_torn(repairs);
    }
}

fn parse(line: &str, separator: char) -> Result<Row> {
    let [time, event, arguments] = line.splitn(3, separator).map(unquoted).collect::<Vec<_>>()[..]
    else {
        bail!("it has fewer than three fields");
    };
    // A fork doubles the inner quotes, as CSV would have it, and 0.1 wrote Python's booleans.
    let arguments = from_json(arguments).or_else(|_| {
        from_json(
            &arguments.replace("\"\"", "\"").replace("True", "true").replace("False", "false"),
        )
    })?;
    Ok(Row { t_ns: nanoseconds(time)?, event: event.into(), arguments })
}

fn unquoted(field: &str) -> &str {
    let field = field.trim();
    field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(field)
}

/// From the digits, as a float of Unix seconds would move an event across a step's edge.
fn nanoseconds(seconds: &str) -> Result<i64> {
    let (whole, fraction) = seconds.split_once(['.', ',']).unwrap_or((seconds, ""));
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|digit| digit.is_ascii_digit());
    let is_sane = whole.parse().is_ok_and(|whole: f64| whole < LATEST_SECOND);
    ensure!(is_plain && is_sane, "its time is not in seconds");
    Ok(whole.parse::<i64>()? * SECOND_NS + format!("{fraction:0<9.9}").parse::<i64>()?)
}
