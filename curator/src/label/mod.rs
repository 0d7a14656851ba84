//! Gameplay or GUI, for any game: a hidden Markov model over all the evidence there is.
//!
//! Witnesses vote on each step (`votes`), and the likely places for a change of mode are made
//! cheap (`switches`). The best path through both (`path`) shows what this game's keys do
//! (`habits`) and what its menus look like (`teaching`), and with that knowledge it is found again.
//! Scores are natural log-odds of GUI.

mod classifier;
mod cursor;
mod habits;
mod path;
mod scene;
mod switches;
mod teaching;
mod votes;

use std::path::Path;

use anyhow::Result;
use playtrace_schemas::Mode;

use crate::{
    features::{
        statistics::sigmoid,
        table::{Track, runs},
    },
    quality::sync::Sync,
};
pub use classifier::{Classifier, Lessons};
use habits::Habits;
use scene::Scene;
pub use teaching::add_corrections;
use votes::{Votes, Witness};

const LEARNING_ROUNDS: usize = 2;
/// More than one press of a menu key can give.
const SURE_MARGIN: f32 = 7.5;
/// A witness is named as a source if it gave a span this much support.
const MIN_SUPPORT: f32 = 1.0;

/// Confidences rank steps for review. They are not calibrated probabilities.
const CURSOR: f32 = 0.95;
const CURSOR_OUTSIDE: f32 = 0.6;
const AWAITING_PICTURE: f32 = 0.8;
const BLIP: f32 = 0.7;
const WITHOUT_CURSOR: f32 = 0.9;

#[derive(Clone, Copy)]
pub struct Verdict {
    pub mode: Mode,
    pub confidence: f32,
    /// A bit for each of [`Witness::ALL`].
    witnesses: u8,
    /// The picture was plainly moving, or the cursor plainly showing.
    is_evident: bool,
    is_sure: bool,
}

impl Verdict {
    /// As in `keys+motion`.
    pub fn source(&self) -> String {
        let named = Witness::ALL.into_iter().filter(|witness| self.witnesses & witness.bit() != 0);
        named.map(Witness::name).collect::<Vec<_>>().join("+")
    }
}

/// One for each step, or `None` with no evidence at all.
pub fn infer(
    track: &mut Track,
    sync: Option<&Sync>,
    evidence: &Path,
    taught: Option<&Classifier>,
) -> Result<Vec<Option<Verdict>>> {
    if let Some(classifier) = taught {
        teaching::apply(classifier, evidence, track, |cue| &mut cue.taught_odds)?;
    }
    let verdicts = from_cues(track, sync);
    // A key that opens a menu also closes it, so where little moves, looks must tell which it did.
    let has_doubt = verdicts.iter().flatten().any(|verdict| !verdict.is_sure);
    let Some(classifier) =
        has_doubt.then(|| teaching::self_taught(evidence, &verdicts)).transpose()?.flatten()
    else {
        return Ok(verdicts);
    };
    teaching::apply(&classifier, evidence, track, |cue| &mut cue.familiar_odds)?;
    Ok(from_cues(track, sync))
}

fn from_cues(track: &Track, sync: Option<&Sync>) -> Vec<Option<Verdict>> {
    let scenes: Vec<Scene> =
        track.episodes.iter().map(|steps| Scene::of(track, steps.clone(), sync)).collect();
    let mut habits = Habits::assumed(track, &scenes);
    let decode = |scene: &Scene, habits: &Habits| {
        let votes = Votes::cast(scene, habits);
        (path::margins(&votes.totals(), &switches::of(scene, habits)), votes)
    };
    for _ in 0..LEARNING_ROUNDS {
        habits = habits.learnt(scenes.iter().map(|scene| (scene, decode(scene, &habits).0)));
    }
    let judge = |scene| {
        let (margins, votes) = decode(scene, &habits);
        verdicts(scene, &habits, &margins, &votes)
    };
    scenes.iter().flat_map(judge).collect()
}

fn verdicts(
    scene: &Scene,
    habits: &Habits,
    margins: &[f32],
    votes: &Votes,
) -> Vec<Option<Verdict>> {
    let is_gui = |step: usize| margins[step] > 0.0;
    let is_toggled = |step: usize| scene.causes.get(step).is_some_and(|&keys| habits.toggles(keys));
    let mut verdicts = Vec::with_capacity(margins.len());
    for span in runs(scene.steps(), |step| is_gui(step) == is_gui(step - 1)) {
        let (mode, sign) =
            (Mode::gui_if(is_gui(span.start)), if is_gui(span.start) { 1.0 } else { -1.0 });
        let supports = |witness: &Witness| sign * votes.sum(*witness, span.clone()) >= MIN_SUPPORT;
        let mut support: u8 = Witness::ALL.into_iter().filter(supports).map(Witness::bit).sum();
        if is_toggled(span.start) || is_toggled(span.end) {
            support |= Witness::Keys.bit();
        }
        verdicts.extend(span.map(|step| {
            let (cue, cursor) = (&scene.cues[step], Witness::Cursor.bit());
            let seen = cue.signals.cursor_visible.filter(|_| habits.cursor_tells);
            let agrees =
                |visible: Option<bool>| seen.is_some() && visible == Some(mode == Mode::Gui);
            let (confidence, witnesses) = match (agrees(scene.cursor.shown[step]), agrees(seen)) {
                (true, true) if cue.cursor_is_outside => (CURSOR_OUTSIDE, cursor),
                (true, true) => (CURSOR, cursor),
                (true, false) if scene.cursor.is_blip[step] => {
                    (BLIP, cursor | Witness::Debounce.bit())
                }
                (true, false) => (AWAITING_PICTURE, cursor | Witness::Picture.bit()),
                (false, _) => {
                    let fallback =
                        if cue.sight.is_some() { Witness::Picture } else { Witness::Cursor };
                    let confidence = (sigmoid(margins[step].abs() / 3.0) * 100.0).round() / 100.0;
                    (
                        confidence.min(WITHOUT_CURSOR),
                        if support == 0 { fallback.bit() } else { support },
                    )
                }
            };
            let is_evident =
                if mode == Mode::Gui { confidence == CURSOR } else { scene.is_moving[step] };
            let has_evidence = cue.sight.is_some() || cue.signals.cursor_visible.is_some();
            let is_sure = is_evident || confidence == CURSOR || margins[step].abs() >= SURE_MARGIN;
            has_evidence.then_some(Verdict { mode, confidence, witnesses, is_evident, is_sure })
        }));
    }
    verdicts
}
