//! A made-up recording in which every picture, and the mouse, says which frame it is.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use playtrace_media::{Encoder, Picture, VideoWriter, arrow_cursor};
use playtrace_schemas::{
    Size,
    recording::{self, Event, EventKind, EventWriter, FrameStatus},
};

use crate::recording_manifest;

const BITS: usize = 10;
const STRIPE: usize = 16;
const SIZE: Size = Size::new((BITS * STRIPE) as u32, 96);
const FRAMES: i64 = 400;
const FRAMES_PER_SEGMENT: i64 = 130;
const UNFOCUSED: std::ops::Range<i64> = 157..190;

/// The top half of frame *i* is *i* in binary: ten stripes, the lowest first, white for one. In its
/// step the mouse moves *i* counts to the right. It has frames 0–156 and 190–399, at 20 fps, in
/// segments of 130, with a key frame at the start of each and 80 frames on. `KeyW` is held from
/// frame 20 to 139, `KeyP` in 50, and the cursor shows from 60 to 99. A pad is there throughout,
/// whose left stick is half right from frame 55, and whose south button is held in 300.
pub fn write_numbered(folder: &Path) -> Result<()> {
    let manifest = recording_manifest("numbered");
    recording::create(folder, &manifest)?;
    let mut log = EventWriter::create(&recording::event_file(folder, 0))?;
    let at = |frame| manifest.start_ns + manifest.fps.start_ns(frame);
    let frames: Vec<i64> = (0..FRAMES).filter(|frame| !UNFOCUSED.contains(frame)).collect();
    let segments = frames.chunk_by(|a, b| a / FRAMES_PER_SEGMENT == b / FRAMES_PER_SEGMENT);
    for (index, segment) in segments.enumerate() {
        let path = recording::video_segment(folder, index);
        let mut video = VideoWriter::for_recording(&path, SIZE, manifest.fps, Encoder::Software)?;
        for &frame in segment {
            video.write(&picture(frame), manifest.video_ms(at(frame)), false)?;
            events(frame).into_iter().for_each(|what| log.push(&Event::at(at(frame), what)));
            if frame + 1 == UNFOCUSED.start {
                log.push(&Event::at(at(frame + 1), EventKind::Focus(false)));
            }
        }
        video.finish()?;
    }
    log.push(&Event::at(at(FRAMES), EventKind::Stop));
    log.finish()
}

/// Reads the number from rows of RGB of this width.
pub fn number_in(rgb: &[u8], width: usize) -> usize {
    let is_set = |bit: &usize| rgb[3 * ((2 * bit + 1) * width / (2 * BITS))] > 128;
    (0..BITS).filter(is_set).map(|bit| 1 << bit).sum()
}

fn picture(frame: i64) -> Picture {
    let width = SIZE.width as usize;
    let shade = |pixel: usize| match pixel < SIZE.pixels() / 2 {
        true => [255 * (frame >> (pixel % width / STRIPE) & 1) as u8; 3],
        false => [90; 3],
    };
    Picture::from_rgb(&(0..SIZE.pixels()).flat_map(shade).collect::<Vec<_>>(), SIZE)
}

fn events(frame: i64) -> Vec<EventKind> {
    let key = |code: &str, down| EventKind::Key { code: code.into(), down };
    let mut events = match frame {
        _ if frame == 0 || frame == UNFOCUSED.end => vec![
            EventKind::Focus(true),
            EventKind::Geometry { x: 0, y: 0, size: SIZE },
            EventKind::Cursor(None),
            EventKind::Pointer { x: 120.0, y: 72.0 },
            EventKind::Pad(Some("Pad".into())),
        ],
        20 | 140 => vec![key("KeyW", frame == 20)],
        50 => vec![key("KeyP", true), key("KeyP", false)],
        55 => vec![EventKind::PadAxis { slot: 0, value: 0.5 }],
        60 | 100 => vec![EventKind::Cursor((frame == 60).then(|| Arc::new(arrow_cursor())))],
        300 => [true, false].map(|down| EventKind::PadButton { code: "south".into(), down }).into(),
        _ => Vec::new(),
    };
    events.extend([
        EventKind::Frame(FrameStatus::Kept),
        EventKind::Motion { dx: frame as f64, dy: 0.0 },
    ]);
    events
}
