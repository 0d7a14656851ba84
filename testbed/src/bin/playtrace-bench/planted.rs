//! Faults that are planted in a film, and the share of each that the curator finds.

use std::{ops::Range, path::Path};

use anyhow::{Context, Result};
use playtrace_media::{Encoder, Picture, VideoReader, VideoWriter};
use playtrace_schemas::{
    MILLISECOND_NS, Mode, Size,
    corpus::{Step, flag},
    document::Document,
    recording::{self, Event, EventKind, EventReader, EventWriter, Manifest},
};
use playtrace_testbed::{Corpus, Film, copy_folder};

use crate::flags::curate_as_unknown;

const FAULT_STEPS: usize = 40;
const OFFSET_MS: i64 = 300;
const PASSWORD: &str = "KeyH KeyU KeyN KeyT KeyE KeyR Digit2 Enter";
const KEYSTROKE_NS: i64 = 200 * MILLISECOND_NS;

/// What a span of the video shows in place of the game.
#[derive(Clone, Copy)]
enum Screen {
    Frozen,
    Black,
    Loading,
}

/// One line, with the percentage of each fault that is found.
pub fn shares_found(film: &Film) -> Result<String> {
    let sound = curate_as_unknown(&[film.recording()])?;
    let span = busiest_play(&sound.steps).context("the film has no 2 s of gameplay")?;
    let mut found = Vec::new();
    let mut count = |name: &str, steps: Vec<&Step>| {
        let flagged = steps.iter().filter(|step| step.has_flag(name)).count();
        found.push(format!("{name} {}%", 100 * flagged / steps.len().max(1)));
    };
    let scratch = tempfile::tempdir()?;
    let screens = [
        (flag::FROZEN, Screen::Frozen),
        (flag::BLACK, Screen::Black),
        (flag::LOADING, Screen::Loading),
    ];
    for (name, screen) in screens {
        let copy = scratch.path().join(name);
        copy_with_screen(film, &copy, screen, &span)?;
        let corpus = curate_as_unknown(&[copy])?;
        let shows_fault = |step: &&Step| step.frame_t_ns.is_some_and(|t_ns| span.contains(&t_ns));
        count(name, corpus.steps.iter().filter(shows_fault).collect());
    }

    let copy = scratch.path().join("encoded again");
    copy_with_screen(film, &copy, Screen::Frozen, &(0..0))?;
    Manifest { id: "~copy".into(), ..Manifest::read(&copy)? }.write(&copy)?;
    let both = curate_as_unknown(&[film.recording(), copy])?;
    count(flag::DUPLICATE, both.steps[sound.steps.len()..].iter().collect());

    let copy = scratch.path().join("offset");
    copy_with_events(film, &copy, |events| advance_input(events, OFFSET_MS))?;
    count(flag::OUT_OF_SYNC, curate_as_unknown(&[copy])?.steps.iter().collect());

    let copy = scratch.path().join("typed");
    copy_with_events(film, &copy, |events| type_password(events, &span))?;
    let Corpus { steps, .. } = curate_as_unknown(&[copy])?;
    let kept = steps.iter().filter(|step| span.contains(&step.t_ns)).count();
    found.push(format!("typing {}%", 100 - 100 * kept / FAULT_STEPS));
    Ok(found.join(", "))
}

/// The time of the stretch of gameplay in which the mouse moves most often.
fn busiest_play(steps: &[Step]) -> Option<Range<i64>> {
    let is_play = |window: &&[Step]| {
        window.iter().all(|step| step.mode == Some(Mode::Gameplay) && step.step > 0)
    };
    let moving = |window: &&[Step]| window.iter().filter(|step| step.mouse_dx != 0.0).count();
    let window = steps.windows(FAULT_STEPS + 1).filter(is_play).max_by_key(moving)?;
    Some(window[0].t_ns..window[FAULT_STEPS].t_ns)
}

/// Logs all input so much earlier.
pub fn advance_input(events: &mut [Event], offset_ms: i64) {
    let input = events.iter_mut().filter(|event| is_input(event));
    input.for_each(|event| event.t_ns -= offset_ms * MILLISECOND_NS);
}

/// The player lets go of everything, and types.
fn type_password(events: &mut Vec<Event>, span: &Range<i64>) {
    for event in events.iter_mut().filter(|event| span.contains(&event.t_ns)) {
        if matches!(
            event.kind,
            EventKind::Key { down: false, .. } | EventKind::Button { down: false, .. }
        ) {
            event.t_ns = span.start - 1;
        }
    }
    events.retain(|event| !(is_input(event) && span.contains(&event.t_ns)));
    for (index, code) in (0..).zip(PASSWORD.split(' ')) {
        let t_ns = span.start + index * KEYSTROKE_NS;
        for (after_ns, down) in [(0, true), (KEYSTROKE_NS / 2, false)] {
            events.push(Event::at(t_ns + after_ns, EventKind::Key { code: code.into(), down }));
        }
    }
}

fn is_input(event: &Event) -> bool {
    matches!(
        event.kind,
        EventKind::Motion { .. } | EventKind::Key { .. } | EventKind::Button { .. }
    )
}

pub fn copy_with_events(film: &Film, copy: &Path, edit: impl Fn(&mut Vec<Event>)) -> Result<()> {
    copy_folder(&film.recording(), copy)?;
    let mut events: Vec<Event> = EventReader::open(copy)?.collect::<Result<_>>()?;
    edit(&mut events);
    events.sort_by_key(|event| event.t_ns);
    recording::event_files(copy)?.into_iter().try_for_each(fs_err::remove_file)?;
    let mut log = EventWriter::create(&recording::event_file(copy, 0))?;
    events.iter().for_each(|event| log.push(event));
    log.finish()
}

/// Encodes all the video again, with `screen` during `span`.
fn copy_with_screen(film: &Film, copy: &Path, screen: Screen, span: &Range<i64>) -> Result<()> {
    copy_folder(&film.recording(), copy)?;
    let manifest = Manifest::read(copy)?;
    for (index, source) in recording::video_segments(&film.recording())?.iter().enumerate() {
        let mut reader = VideoReader::open(source)?;
        let mut next_ns = reader.advance()?;
        let (size, path) = (reader.size(), recording::video_segment(copy, index));
        fs_err::remove_file(&path)?;
        let mut writer = VideoWriter::for_recording(&path, size, manifest.fps, Encoder::Software)?;
        let mut last = plain(size, [0; 3]);
        while let Some(video_ns) = next_ns {
            last = match screen {
                _ if !span.contains(&(manifest.start_ns + video_ns)) => reader.picture(size)?,
                Screen::Frozen => last,
                Screen::Black => plain(size, [0; 3]),
                Screen::Loading => loading_screen(size),
            };
            writer.write(&last, video_ns / MILLISECOND_NS, false)?;
            next_ns = reader.advance()?;
        }
        writer.finish()?;
    }
    Ok(())
}

fn plain(size: Size, colour: [u8; 3]) -> Picture {
    Picture::from_rgb(&colour.repeat(size.pixels()), size)
}

/// A dark bar across a pale screen.
fn loading_screen(size: Size) -> Picture {
    let mut rgb = [200, 200, 230].repeat(size.pixels());
    let bar = rgb.len() * 9 / 20..rgb.len() * 10 / 20;
    rgb[bar].fill(40);
    Picture::from_rgb(&rgb, size)
}
