//! Recordings of a made-up game, written with no display.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use playtrace_media::{Encoder, Picture, VideoWriter, arrow_cursor};
use playtrace_schemas::{
    Rate, SECOND_NS, Size,
    recording::{self, Event, EventKind, EventWriter, FrameStatus, Manifest},
};

const SIZE: Size = Size::new(64, 48);
const FRAMES_PER_SEGMENT: i64 = 40;

pub fn recording_manifest(id: &str) -> Manifest {
    Manifest {
        id: id.into(),
        game: "shades".into(),
        game_build: None,
        tester: Some("script".into()),
        task: None,
        consent_version: None,
        keyboard_layout: None,
        sensitivity: None,
        devices: Vec::new(),
        backend: "synthetic".into(),
        capture: None,
        raw_motion: true,
        mouse_batch_ms: None,
        encoder: Encoder::Software.name().into(),
        fps: Rate::hz(20),
        size: None,
        start_ns: 1000 * SECOND_NS,
        start_unix_ns: 0,
        recorder_version: String::new(),
        stepped: false,
        state_slots: Vec::new(),
        chats: Vec::new(),
        masks: Vec::new(),
        played_by_model: false,
    }
}

/// Frame *i* is grey of level `12 + 4i mod 240`, at 20 fps, in segments of two seconds. Of every three
/// seconds, two are gameplay, with `KeyW` held and 5 counts to the right in each frame, and the
/// third is a menu, with the cursor in the bottom right corner and 1 count down in each frame.
pub fn write_recording(folder: &Path, id: &str, seconds: i64) -> Result<()> {
    write_recording_with(folder, &recording_manifest(id), seconds, &[])
}

/// The same, with more `input` at its start.
pub fn write_recording_with(
    folder: &Path,
    manifest: &Manifest,
    seconds: i64,
    input: &[EventKind],
) -> Result<()> {
    recording::create(folder, manifest)?;
    let mut log = EventWriter::create(&recording::event_file(folder, 0))?;
    let mut push = |frame, whats: &[EventKind]| {
        let t_ns = manifest.start_ns + manifest.fps.start_ns(frame);
        whats.iter().for_each(|what| log.push(&Event::at(t_ns, what.clone())));
    };
    let corner = EventKind::Pointer { x: 56.0, y: 40.0 };
    push(0, &[EventKind::Focus(true), EventKind::Geometry { x: 0, y: 0, size: SIZE }, corner]);
    push(0, input);
    let frames: Vec<i64> = (0..seconds * manifest.fps.per_second()).collect();
    for (index, segment) in frames.chunks(FRAMES_PER_SEGMENT as usize).enumerate() {
        let mut video = VideoWriter::for_recording(
            &recording::video_segment(folder, index),
            SIZE,
            manifest.fps,
            Encoder::Software,
        )?;
        for &frame in segment {
            let picture =
                Picture::from_rgb(&vec![(12 + 4 * frame % 240) as u8; SIZE.pixels() * 3], SIZE);
            video.write(
                &picture,
                manifest.video_ms(manifest.start_ns + manifest.fps.start_ns(frame)),
                false,
            )?;
            let in_menu = frame % 60 >= 40;
            if matches!(frame % 60, 0 | 40) {
                let cursor = EventKind::Cursor(in_menu.then(|| Arc::new(arrow_cursor())));
                push(frame, &[cursor, EventKind::Key { code: "KeyW".into(), down: !in_menu }]);
            }
            let (dx, dy) = if in_menu { (0.0, 1.0) } else { (5.0, 0.0) };
            push(frame, &[EventKind::Frame(FrameStatus::Kept), EventKind::Motion { dx, dy }]);
        }
        video.finish()?;
    }
    push(frames.len() as i64, &[EventKind::Stop]);
    log.finish()
}
