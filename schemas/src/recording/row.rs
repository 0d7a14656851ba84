//! An event as one flat row of the Arrow stream.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_schema::{DataType, Field, FieldRef};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Button, Event, EventKind, FrameStatus, MAX_MOVE, PAD_AXES, Pause};
use crate::{CursorImage, Mode, Size};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Row {
    t_ns: i64,
    received_ns: i64,
    kind: String,
    device: Option<u16>,
    code: Option<String>,
    x: Option<f64>,
    y: Option<f64>,
    width: Option<u32>,
    height: Option<u32>,
    unix_ns: Option<i64>,
    image: Option<ByteBuf>,
    /// On the last row of a batch: its [`checksums`]. Older recordings lack the second, or both.
    #[serde(default)]
    crc32: Option<u32>,
    #[serde(default)]
    crc32_rest: Option<u32>,
}

/// Adds checksums to a batch. Arrow's streams have none, and a flipped bit can still decompress.
pub(super) fn seal(batch: &mut [Row]) {
    let sums = checksums(batch).map(Some);
    if let Some(last) = batch.last_mut() {
        [last.crc32, last.crc32_rest] = sums;
    }
}

pub(super) fn is_intact(batch: &[Row]) -> bool {
    let stored = batch.last().map_or([None; 2], |last| [last.crc32, last.crc32_rest]);
    stored.iter().zip(checksums(batch)).all(|(stored, sum)| stored.is_none_or(|crc| crc == sum))
}

fn checksums(batch: &[Row]) -> [u32; 2] {
    let mut hasher = crc32fast::Hasher::new();
    let mut rest = crc32fast::Hasher::new();
    for row in batch {
        hasher.update(&row.t_ns.to_le_bytes());
        for number in [row.x, row.y] {
            hasher.update(&number.unwrap_or(0.0).to_le_bytes());
        }
        hasher.update(row.kind.as_bytes());
        hasher.update(row.code.as_deref().unwrap_or_default().as_bytes());

        let [width, height] = [row.width, row.height].map(|side| side.map(i64::from));
        let device = row.device.map(i64::from);
        let has_x = row.x.map(|_| 0);
        let numbers = [Some(row.received_ns), device, width, height, row.unix_ns, has_x];
        rest.update(numbers.map(|number| number.unwrap_or(-1).to_le_bytes()).as_flattened());
        rest.update(row.image.as_ref().map_or(&[], |image| image.as_slice()));
    }
    [hasher.finalize(), rest.finalize()]
}

pub(super) fn fields() -> Vec<FieldRef> {
    [
        Field::new("t_ns", DataType::Int64, false),
        Field::new("received_ns", DataType::Int64, false),
        Field::new("kind", DataType::Utf8, false),
        Field::new("device", DataType::UInt16, true),
        Field::new("code", DataType::Utf8, true),
        Field::new("x", DataType::Float64, true),
        Field::new("y", DataType::Float64, true),
        Field::new("width", DataType::UInt32, true),
        Field::new("height", DataType::UInt32, true),
        Field::new("unix_ns", DataType::Int64, true),
        Field::new("image", DataType::Binary, true),
        Field::new("crc32", DataType::UInt32, true),
        Field::new("crc32_rest", DataType::UInt32, true),
    ]
    .map(Arc::new)
    .into()
}

impl From<&Event> for Row {
    fn from(event: &Event) -> Self {
        let row = |kind: &str| Row {
            t_ns: event.t_ns,
            received_ns: event.received_ns,
            device: event.device,
            kind: kind.into(),
            ..Row::default()
        };
        let either = |state: bool, on, off| row(if state { on } else { off });
        let at = |kind, x: f64, y: f64| Row { x: Some(x), y: Some(y), ..row(kind) };
        let sized = |row: Row, size: Size| Row {
            width: Some(size.width),
            height: Some(size.height),
            ..row
        };
        let named = |row: Row, code: &str| Row { code: Some(code.into()), ..row };
        match &event.kind {
            EventKind::Key { code, down } => named(either(*down, "key_down", "key_up"), code),
            EventKind::Button { button, down } => {
                named(either(*down, "button_down", "button_up"), button.name())
            }
            EventKind::Pad(Some(name)) => named(row("pad_connected"), name),
            EventKind::Pad(None) => row("pad_disconnected"),
            EventKind::PadButton { code, down } => named(either(*down, "pad_down", "pad_up"), code),
            EventKind::PadAxis { slot, value } => {
                Row { x: Some(*value), ..named(row("pad_axis"), PAD_AXES[*slot]) }
            }
            EventKind::Mark => row("mark"),
            EventKind::Mode(mode) => {
                Row { code: mode.map(|mode| mode.name().into()), ..row("mode") }
            }
            EventKind::InputWithheld(is_withheld) => {
                either(*is_withheld, "input_withheld", "input_logged")
            }
            EventKind::State { name, value } => Row { x: *value, ..named(row("state"), name) },
            EventKind::Pause(reason) => named(row("pause"), reason.name()),
            EventKind::Resume => row("resume"),
            EventKind::Motion { dx, dy } => at("motion", *dx, *dy),
            EventKind::Wheel { dx, dy } => at("wheel", *dx, *dy),
            EventKind::Frame(FrameStatus::Kept) => row("frame_kept"),
            EventKind::Frame(FrameStatus::Unchanged) => row("frame_unchanged"),
            EventKind::Frame(FrameStatus::Dropped) => row("frame_dropped"),
            EventKind::Pointer { x, y } => at("pointer", *x, *y),
            EventKind::Cursor(Some(image)) => {
                let [x, y] = image.hotspot.map(f64::from);
                let shown = sized(at("cursor_shown", x, y), image.size);
                Row { image: Some(ByteBuf::from(image.rgba.clone())), ..shown }
            }
            EventKind::Cursor(None) => row("cursor_hidden"),
            EventKind::Confined(confined) => either(*confined, "confined", "unconfined"),
            EventKind::Focus(focused) => either(*focused, "focus_gained", "focus_lost"),
            EventKind::Geometry { x, y, size } => {
                sized(at("geometry", (*x).into(), (*y).into()), *size)
            }
            EventKind::Anchor { unix_ns } => Row { unix_ns: Some(*unix_ns), ..row("anchor") },
            EventKind::Stop => row("stop"),
        }
    }
}

impl Row {
    /// `None` for a kind that a later recorder added.
    pub(super) fn into_event(self) -> Result<Option<Event>> {
        let malformed = || format!("the {} event at {} ns is malformed", self.kind, self.t_ns);
        let Row { t_ns, received_ns, device, .. } = self;
        let kind = self.parse_kind().with_context(malformed)?;
        Ok(kind.map(|kind| Event { t_ns, received_ns, device, kind }))
    }

    fn parse_kind(&self) -> Result<Option<EventKind>> {
        let code = || self.code.clone().context("it has no code");
        let xy = || {
            let is_sane = |(x, y): &(f64, f64)| x.abs() <= MAX_MOVE && y.abs() <= MAX_MOVE;
            self.x.zip(self.y).filter(is_sane).context("it has no x and y")
        };
        let size = || {
            let size = self.width.zip(self.height).map(|(width, height)| Size::new(width, height));
            size.filter(|size| size.pixels() > 0).context("it has no size")
        };
        let kind = self.kind.as_str();
        Ok(Some(match kind {
            "key_down" | "key_up" => EventKind::Key { code: code()?, down: kind == "key_down" },
            "button_down" | "button_up" => EventKind::Button {
                button: Button::from_name(&code()?).context("its code is no button")?,
                down: kind == "button_down",
            },
            "pad_connected" => EventKind::Pad(Some(code()?)),
            "pad_disconnected" => EventKind::Pad(None),
            "pad_down" | "pad_up" => {
                EventKind::PadButton { code: code()?, down: kind == "pad_down" }
            }
            "pad_axis" => {
                let name = code()?;
                let Some(slot) = PAD_AXES.iter().position(|axis| *axis == name) else {
                    return Ok(None);
                };
                let value = self.x.filter(|x| x.is_finite()).context("it has no x")?;
                EventKind::PadAxis { slot, value }
            }
            "mark" => EventKind::Mark,
            "mode" => EventKind::Mode(self.code.as_deref().and_then(Mode::from_name)),
            "input_withheld" | "input_logged" => EventKind::InputWithheld(kind == "input_withheld"),
            "state" => EventKind::State { name: code()?, value: self.x.filter(|x| x.is_finite()) },
            "pause" => {
                let name = code()?;
                let reason = Pause::ALL.into_iter().find(|reason| reason.name() == name);
                EventKind::Pause(reason.unwrap_or(Pause::Hotkey))
            }
            "resume" => EventKind::Resume,
            "motion" => xy().map(|(dx, dy)| EventKind::Motion { dx, dy })?,
            "wheel" => xy().map(|(dx, dy)| EventKind::Wheel { dx, dy })?,
            "frame_kept" => EventKind::Frame(FrameStatus::Kept),
            "frame_unchanged" => EventKind::Frame(FrameStatus::Unchanged),
            "frame_dropped" => EventKind::Frame(FrameStatus::Dropped),
            "pointer" => xy().map(|(x, y)| EventKind::Pointer { x, y })?,
            "cursor_shown" => {
                let (x, y) = xy()?;
                let size = size()?;
                let rgba = self.image.as_ref().context("it has no image")?.to_vec();
                ensure!(rgba.len() / 4 == size.pixels(), "its image is not {size}");
                let hotspot = [x as u32, y as u32];
                EventKind::Cursor(Some(Arc::new(CursorImage { size, hotspot, rgba })))
            }
            "cursor_hidden" => EventKind::Cursor(None),
            "confined" | "unconfined" => EventKind::Confined(kind == "confined"),
            "focus_gained" | "focus_lost" => EventKind::Focus(kind == "focus_gained"),
            "geometry" => {
                let (x, y) = xy()?;
                EventKind::Geometry { x: x as i32, y: y as i32, size: size()? }
            }
            "anchor" => EventKind::Anchor { unix_ns: self.unix_ns.context("it has no unix_ns")? },
            "stop" => EventKind::Stop,
            _ => return Ok(None),
        }))
    }
}
