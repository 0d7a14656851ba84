//! Plants faults in a film, and measures the share of each that the curator finds.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use playtrace_media::Picture;
use playtrace_schemas::{
    MILLISECOND_NS, Mode, Size,
    corpus::{self, Step, flag},
    document::Document,
    recording::{self, Event, EventKind::*, EventReader, Manifest},
};
use playtrace_testbed::{Corpus, Film, copy_folder, reencode, write_events};

use super::footage::curate;
use crate::support::playtrace_executable;

/// No profile has this name, so none helps.
pub const UNKNOWN_GAME: &str = "unknown";
const PLANTED_MS: [i64; 8] = [-300, -215, -120, -35, 60, 145, 230, 300];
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

pub fn curate_as_unknown(recordings: &[PathBuf]) -> Result<Corpus> {
    Corpus::curate(&playtrace_executable()?, recordings, Some(UNKNOWN_GAME))
}

/// Prints the sync audit's error for each planted offset.
pub fn offsets(films: &[Film]) -> Result<()> {
    println!("own lag, then the error for each offset in {PLANTED_MS:?} ms");
    for film in films {
        let own = lag_ms(film, 0)?.with_context(|| format!("{} gave no estimate", film.name()))?;
        let error = |&planted: &i64| {
            let error_ms = lag_ms(film, planted)?.map(|lag_ms| lag_ms - own - planted as f64);
            Ok(error_ms.map_or("none".into(), |error_ms| error_ms.to_string()))
        };
        let errors = PLANTED_MS.iter().map(error).collect::<Result<Vec<String>>>()?;
        println!("  {:16} {own:4} [{}]", film.name(), errors.join(", "));
    }
    Ok(())
}

/// The lag that the audit measures when the film's input is logged `planted_ms` earlier.
fn lag_ms(film: &Film, planted_ms: i64) -> Result<Option<f64>> {
    let scratch = tempfile::tempdir()?;
    let [copy, out] = ["recording", "corpus"].map(|name| scratch.path().join(name));
    copy_with_events(&film.recording(), &copy, |events| advance_input(events, planted_ms))?;
    curate(&copy, &out, "")?;
    Ok(corpus::Manifest::open(&out)?.recordings[0].sync.map(|audit| audit.lag_ms))
}

/// One line, with the percentage of each fault that is found.
pub fn shares_found(film: &Film) -> Result<String> {
    let clean = curate_as_unknown(&[film.recording()])?;
    let span = busiest_play(&clean.steps).context("the film has no 2 s of gameplay")?;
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
    count(flag::DUPLICATE, both.steps[clean.steps.len()..].iter().collect());

    let copy = scratch.path().join("offset");
    copy_with_events(&film.recording(), &copy, |events| advance_input(events, OFFSET_MS))?;
    count(flag::OUT_OF_SYNC, curate_as_unknown(&[copy])?.steps.iter().collect());

    let copy = scratch.path().join("typed");
    copy_with_events(&film.recording(), &copy, |events| type_password(events, &span))?;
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

/// Moves all input `offset_ms` earlier.
fn advance_input(events: &mut [Event], offset_ms: i64) {
    let input = events.iter_mut().filter(|event| is_input(event));
    input.for_each(|event| event.t_ns -= offset_ms * MILLISECOND_NS);
}

/// During `span`, the player releases everything and types a password.
fn type_password(events: &mut Vec<Event>, span: &Range<i64>) {
    for event in events.iter_mut().filter(|event| span.contains(&event.t_ns)) {
        if let Key { down: false, .. } | Button { down: false, .. } = event.kind {
            event.t_ns = span.start - 1;
        }
    }
    events.retain(|event| !(is_input(event) && span.contains(&event.t_ns)));
    for (index, code) in (0..).zip(PASSWORD.split(' ')) {
        let t_ns = span.start + index * KEYSTROKE_NS;
        for (after_ns, down) in [(0, true), (KEYSTROKE_NS / 2, false)] {
            events.push(Event::at(t_ns + after_ns, Key { code: code.into(), down }));
        }
    }
}

pub fn is_input(event: &Event) -> bool {
    matches!(event.kind, Motion { .. } | Key { .. } | Button { .. })
}

pub fn copy_with_events(
    recording: &Path,
    copy: &Path,
    edit: impl Fn(&mut Vec<Event>),
) -> Result<()> {
    copy_folder(recording, copy)?;
    let mut events: Vec<Event> = EventReader::open(copy)?.collect::<Result<_>>()?;
    edit(&mut events);
    events.sort_by_key(|event| event.t_ns);
    recording::event_files(copy)?.into_iter().try_for_each(fs_err::remove_file)?;
    write_events(copy, &events)
}

/// Encodes all the video again, with `screen` during `span`.
fn copy_with_screen(film: &Film, copy: &Path, screen: Screen, span: &Range<i64>) -> Result<()> {
    let start_ns = Manifest::read(&film.recording())?.start_ns;
    reencode(&film.recording(), copy, |video_ns, picture, previous| {
        let size = picture.size();
        let black = || Picture::from_rgb(&vec![0; 3 * size.pixels()], size);
        Ok(match screen {
            _ if !span.contains(&(start_ns + video_ns)) => picture,
            Screen::Frozen => previous.unwrap_or_else(black),
            Screen::Black => black(),
            Screen::Loading => loading_screen(size),
        })
    })
}

/// A dark bar across a pale screen.
fn loading_screen(size: Size) -> Picture {
    let mut rgb = [200, 200, 230].repeat(size.pixels());
    let bar = rgb.len() * 9 / 20..rgb.len() * 10 / 20;
    rgb[bar].fill(40);
    Picture::from_rgb(&rgb, size)
}
