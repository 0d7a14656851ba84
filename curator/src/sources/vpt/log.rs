//! Reading the rows of a log.

use std::{io::Read, path::Path};

use anyhow::{Result, ensure};
use playtrace_schemas::{recording::MAX_MOVE, text};
use serde::{Deserialize, Serialize};

use super::counters::Counters;
use crate::{
    sources::lines::{Lines, from_json},
    timeline::Repairs,
};

const MAX_TYPED_QUOTES: usize = 8;
const GUI_FIELD: &str = "\"isGuiOpen\"";

/// Only the GUI flag is certain: early and stripped logs lack most of the rest.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub mouse: Option<Mouse>,
    pub keyboard: Option<Keyboard>,
    pub is_gui_open: bool,
    pub hotbar: Option<f64>,
    pub yaw: Option<f64>,
    pub pitch: Option<f64>,
    pub xpos: Option<f64>,
    pub ypos: Option<f64>,
    pub zpos: Option<f64>,
    pub milli: Option<f64>,
    /// Its number in the log as it was written, and so of its frame.
    #[serde(skip_serializing)]
    pub tick: Option<u32>,
    #[serde(default, skip_serializing)]
    stats: Counters,
    /// The counters that have risen since the row before.
    #[serde(skip)]
    pub events: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Mouse {
    pub x: Option<f64>,
    pub y: Option<f64>,
    pub scaled_x: Option<f64>,
    pub scaled_y: Option<f64>,
    pub dx: f64,
    pub dy: f64,
    pub dwheel: f64,
    pub buttons: Vec<usize>,
    pub new_buttons: Vec<usize>,
}

/// `newKeys` is not read, as it includes auto-repeat; nor is `chars`, which is typed text.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Keyboard {
    pub keys: Vec<String>,
}

pub fn looks_like_one(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = text::open_log(path).and_then(|file| file.take(1 << 16).read_to_end(&mut start));
    read.is_ok() && String::from_utf8_lossy(&start).contains(GUI_FIELD)
}

pub fn read(path: &Path, repairs: &mut Repairs) -> Result<Vec<Row>> {
    let mut lines = Lines::open(path, "a VPT row")?;
    let (mut rows, mut counters) = (Vec::new(), Counters::default());
    while let Some(mut row) = lines.next(parse)? {
        let moves = row.mouse.iter().flat_map(|mouse| [mouse.dx, mouse.dy, mouse.dwheel]);
        ensure!(
            moves.map(f64::abs).all(|counts| counts <= MAX_MOVE),
            "line {} moves the mouse further than any can; fetch the log again",
            lines.number()
        );
        row.events = counters.advance_to(std::mem::take(&mut row.stats));
        rows.push(row);
    }
    lines.count_torn(repairs);
    Ok(rows)
}

fn parse(line: &str) -> Result<Row> {
    from_json(line).or_else(|cause| parse_without_chars(line).ok_or(cause))
}

/// In Shift JIS or GBK, a typed character can end in the byte of a backslash and break the JSON.
fn parse_without_chars(line: &str) -> Option<Row> {
    let (before, rest) = line.split_once("\"chars\"")?;
    let (_, text_onwards) = rest.split_once('"')?;
    text_onwards.match_indices('"').take(MAX_TYPED_QUOTES + 1).find_map(|(end, _)| {
        serde_json::from_str(&format!("{before}\"chars\":\"{}", &text_onwards[end..])).ok()
    })
}
