//! Finds the spans of a recording in which the player typed text.
//!
//! ```text
//! steps ──strokes──▶ key presses ──score──▶ log odds of text ──spans──▶ times to leave out
//! ```
//!
//! Only input is read, so it works in any game. `docs/privacy.md` has the method and its limits.

mod keys;
mod score;
mod spans;
mod strokes;

use std::{ops::Range, path::Path};

use anyhow::Result;
use playtrace_schemas::{
    Rate,
    corpus::{DEFAULT_RATE, Step},
    document::Document,
    profile::{self, GameIdentity, Profile},
    recording::{EventReader, Manifest, Reviewed},
};

use crate::{
    align::{Rates, align},
    tasks::catch_panic,
    timeline::{RepairLog, SourceStep},
};
use score::PlayModel;
use strokes::StrokeLog;

/// Takes a recording's steps in order of time, and keeps a few bytes for each key press.
///
/// ```
/// use playtrace_curator::typing::Detector;
/// use playtrace_schemas::{Rate, corpus::Step};
///
/// let rate = Rate::hz(10);
/// let mut detector = Detector::new(rate);
/// for (index, letter) in (20..).zip("PLUMBING".chars()) {
///     let keys = vec![format!("Key{letter}")];
///     let t_ns = rate.start_ns(index);
///     detector.push(&Step { t_ns, pressed: keys.clone(), released: keys, ..Step::default() });
/// }
/// assert!(detector.finish()[0].contains(&rate.start_ns(20)));
/// ```
pub struct Detector {
    log: StrokeLog,
}

impl Detector {
    pub fn new(rate: Rate) -> Self {
        Self { log: StrokeLog::new(rate) }
    }

    pub fn push(&mut self, step: &Step) {
        self.log.push(step);
    }

    /// Returns the sorted, disjoint spans on the recording's clock in which text was typed or still
    /// in its box. A step is in a span if its `t_ns` is. A span may outlast the recording at either
    /// end.
    pub fn finish(self) -> Vec<Range<i64>> {
        let strokes = self.log.strokes();
        let find_text = |is_play: &[bool]| {
            let scores = PlayModel::fit(strokes, is_play).score(strokes);
            spans::find_text(strokes, &scores)
        };
        // Text must not count as the player's habit, so the first search learns only from presses
        // that are plainly play. The second learns from all that the first did not take for text.
        let evident_play = score::evident_play(strokes);
        let mut is_play = vec![true; strokes.len()];
        for text in find_text(&evident_play) {
            is_play[text.clone()].copy_from_slice(&evident_play[text]);
        }
        spans::times_on_screen(&self.log, &find_text(&is_play))
    }
}

/// Returns the typed spans of a playtrace recording, from its events alone. There are none if an
/// engine or a model played, or if one of `profiles` says that its game is played by typing.
pub fn spans_in_recording(folder: &Path, profiles: &[Profile]) -> Result<Vec<Range<i64>>> {
    let manifest = Manifest::read(folder)?;
    let profile = profile::resolve(&GameIdentity::named(&[&manifest.game]), profiles, None);
    if manifest.stepped || manifest.is_model_play() || !profile.detects_typing() {
        return Ok(Vec::new());
    }
    let rates = Rates { steps: DEFAULT_RATE, frames: manifest.fps };
    let mut detector = Detector::new(rates.steps);
    let mut push = |source_step: SourceStep| {
        detector.push(&source_step.step);
        Ok(())
    };
    let events = EventReader::open(folder)?;
    catch_panic(|| align(events, rates, &[], |_| Ok(None), &mut RepairLog::default(), &mut push))?;
    Ok(detector.finish())
}

/// Whether a recording has typed text, as the studio shows it, that its tester has not chosen to keep.
pub fn has_unreviewed_typing(folder: &Path) -> Result<bool> {
    let reviewed = Reviewed::read_or_default(folder)?;
    Ok(!spans_in_recording(folder, &[])?.iter().all(|span| reviewed.covers(span)))
}
