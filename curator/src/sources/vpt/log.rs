//! Reads the rows of a log.

use std::{collections::BTreeMap, fmt, io::Read, path::Path};

use anyhow::{Result, ensure};
use playtrace_schemas::{Rate, recording::MAX_MOVE, text};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, IgnoredAny, MapAccess, Visitor},
};

use crate::{
    sources::support::lines::{Lines, from_json},
    timeline::RepairLog,
};

/// Minecraft's tick rate, at which a log has its rows.
pub const RATE: Rate = Rate::hz(20);
const MAX_TYPED_QUOTES: usize = 8;
const GUI_FIELD: &str = "\"isGuiOpen\"";
/// Every counter of these kinds counts events.
const EVENT_KINDS: [&str; 6] =
    ["mine_block", "kill_entity", "craft_item", "use_item", "pickup", "drop"];
/// Of the other counters, these count events. Most measure time or distance, and rise all the while.
const INTERACTIONS: [&str; 5] =
    ["interact_with_", "open_", "sleep_in_bed", "enchant_item", "animals_bred"];

/// One tick. Only the GUI flag is certain: early and stripped logs lack most of the rest.
/// The serialised fields make the recording's content id, so they must never change.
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
    /// The row's number in the log as it was written, which is also its frame's number.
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

pub fn looks_like_a_log(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = text::open_log(path).and_then(|file| file.take(1 << 16).read_to_end(&mut start));
    read.is_ok() && String::from_utf8_lossy(&start).contains(GUI_FIELD)
}

pub fn read(path: &Path, repairs: &mut RepairLog) -> Result<Vec<Row>> {
    let mut lines = Lines::open(path, "a VPT row")?;
    let mut rows = Vec::new();
    let mut counters = Counters::default();
    while let Some(mut row) = lines.next(parse)? {
        let moves = row.mouse.iter().flat_map(|mouse| [mouse.dx, mouse.dy, mouse.dwheel]);
        ensure!(
            moves.map(f64::abs).all(|counts| counts <= MAX_MOVE),
            "line {} moves the mouse further than any can; fetch the log again",
            lines.line_number()
        );
        row.events = counters.advance_to(std::mem::take(&mut row.stats));
        rows.push(row);
    }
    lines.report_torn_line(repairs);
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

/// Minecraft's statistics, whose rises are the events that clips are anchored on.
/// Only the counters of events are kept.
#[derive(Debug, Default)]
struct Counters(BTreeMap<String, f64>);

impl Counters {
    /// Returns the events up to `next`, such as `mine_block:oak_log`. Empty counters say nothing.
    fn advance_to(&mut self, next: Self) -> Vec<String> {
        if next.0.is_empty() {
            return Vec::new();
        }
        let before = std::mem::replace(self, next).0;
        let has_risen = |(name, count): &(&String, &f64)| {
            !before.is_empty() && *count > before.get(*name).unwrap_or(&0.0)
        };
        let risen = self.0.iter().filter(has_risen);
        let mut events: Vec<_> = risen.map(|(name, _)| name.replace("minecraft.", "")).collect();
        events.sort();
        events
    }
}

fn counts_events(name: &str) -> bool {
    let Some((kind, thing)) = name.split_once(':') else { return false };
    let [kind, thing] = [kind, thing].map(|part| part.strip_prefix("minecraft.").unwrap_or(part));
    EVENT_KINDS.contains(&kind) || INTERACTIONS.iter().any(|start| thing.starts_with(start))
}

impl<'de> Deserialize<'de> for Counters {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

/// Counters are most of a log, so those that are not wanted are skipped unread.
impl<'de> Visitor<'de> for Counters {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of counters")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if counts_events(&name) {
                self.0.extend(map.next_value::<Option<f64>>()?.map(|count| (name, count)));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}
