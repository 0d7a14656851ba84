//! Scores each stroke by the log odds that it is text and not play.

use playtrace_schemas::{SECOND_NS, seconds};

use super::{
    keys::{Class, Key},
    strokes::Stroke,
};

/// The prior shares of the keys weigh as much as this many of the recording's own presses.
const PRIOR_PRESSES: f32 = 30.0;
/// So many presses of a key make no habit. They may be text that was taken for play.
const STRAY_PRESSES: f32 = 2.0;
/// One key's score is bounded, as any game has a rare key and any word has a game's keys.
const MIN_KEY_SCORE: f32 = -0.8;
const MAX_KEY_SCORE: f32 = 2.2;
const MAX_ENTER_SCORE: f32 = 3.5;
/// A still mouse scores at most this, in a game whose keys come with motion.
const MAX_CALM_SCORE: f32 = 0.7;
/// Players press a key again far more often than typists do. These are the scores of a key that is
/// among the last [`RECENT`] strokes once, and more than once.
const REPEAT_SCORES: [f32; 2] = [0.3, -0.3];
const RECENT: usize = 4;
const HELD_SCORE: f32 = -4.0;
const CLICK_SCORE: f32 = -2.5;
const COMMAND_SCORE: f32 = -1.5;

/// Runs of so many presses with no more than so many different keys are play. English has about 11
/// different keys in 16, and 17 in 40.
const MONOTONOUS: [(usize, usize); 2] = [(16, 5), (40, 12)];
const MAX_MONOTONOUS_GAP_NS: i64 = 3 * SECOND_NS;

#[derive(Clone, Copy)]
pub struct Score {
    /// This score is for the key itself.
    pub key: f32,
    /// This score is for the stroke's being part of the same text as the one before.
    pub link: f32,
}

/// How this recording's player uses the keyboard in play.
pub struct PlayModel {
    presses: [f32; Key::COUNT],
    total: f32,
    /// The score of a calm stroke is 0 in a game that is played by tapping keys.
    calm_score: f32,
}

impl PlayModel {
    pub fn fit(strokes: &[Stroke], is_play: &[bool]) -> Self {
        let mut presses = [0.0; Key::COUNT];
        let mut total = 0.0;
        let mut calm = 0.0;
        for (stroke, &is_play) in strokes.iter().zip(is_play) {
            if is_play && stroke.key.class != Class::Click {
                presses[usize::from(stroke.key.id)] += 1.0;
                total += 1.0;
                calm += f32::from(stroke.is_calm());
            }
        }
        let calm_share = (calm + PRIOR_PRESSES / 2.0) / (total + PRIOR_PRESSES);
        Self { presses, total, calm_score: (-calm_share.ln()).min(MAX_CALM_SCORE) }
    }

    pub fn score(&self, strokes: &[Stroke]) -> Vec<Score> {
        let score = |(index, stroke): (usize, &Stroke)| {
            let recent = &strokes[index.saturating_sub(RECENT)..index];
            let link = recent.last().map_or(0.0, |previous| self.link_score(previous, stroke));
            Score { key: self.key_score(recent, stroke), link }
        };
        strokes.iter().enumerate().map(score).collect()
    }

    fn prob_in_play(&self, key: Key) -> f32 {
        let presses = (self.presses[usize::from(key.id)] - STRAY_PRESSES).max(0.0);
        (presses + PRIOR_PRESSES * key.prior_share) / (self.total + PRIOR_PRESSES)
    }

    fn key_score(&self, recent: &[Stroke], stroke: &Stroke) -> f32 {
        let key = stroke.key;
        let in_text = key.prob_in_text(recent.last().map(|previous| previous.key));
        let log_odds = (in_text / self.prob_in_play(key)).ln();
        let repeats = recent.iter().filter(|earlier| earlier.key == key).count();
        let max = match repeats {
            0 => MAX_KEY_SCORE,
            1 => REPEAT_SCORES[0],
            _ => REPEAT_SCORES[1],
        };
        match key.class {
            Class::Click => CLICK_SCORE,
            Class::Enter => log_odds.clamp(0.0, MAX_ENTER_SCORE),
            _ if stroke.is_held => HELD_SCORE,
            Class::Command | Class::Escape => COMMAND_SCORE,
            Class::Caret => log_odds.clamp(COMMAND_SCORE, 0.0),
            _ => log_odds.clamp(MIN_KEY_SCORE, max),
        }
    }

    fn link_score(&self, previous: &Stroke, stroke: &Stroke) -> f32 {
        let pause = seconds(stroke.at_ns.saturating_sub(previous.at_ns));
        match (stroke.is_busy, pause) {
            (false, ..0.45) => self.calm_score,
            (false, ..1.5) => self.calm_score - 0.4,
            (false, ..3.0) => self.calm_score - 0.9,
            (false, ..10.0) => -1.5,
            // A typist may keep a hand on the mouse, but does not aim between two letters.
            (true, ..0.45) => -0.9,
            (true, ..3.0) => -2.5,
            _ => -6.0,
        }
    }
}

/// Finds the strokes that are play whatever their keys are: those made while the hands were busy,
/// and those in a long run of a few keys, as in a fighting game, a rhythm game or a roguelike.
pub fn evident_play(strokes: &[Stroke]) -> Vec<bool> {
    let mut is_play: Vec<bool> = strokes.iter().map(|stroke| !stroke.is_calm()).collect();
    let is_unbroken = |before: &Stroke, after: &Stroke| {
        after.at_ns.saturating_sub(before.at_ns) <= MAX_MONOTONOUS_GAP_NS
            && !matches!(before.key.class, Class::Enter | Class::Click)
    };
    let mut run_start = 0;
    for run in strokes.chunk_by(is_unbroken) {
        for (length, max_keys) in MONOTONOUS {
            for (start, window) in (run_start..).zip(run.windows(length)) {
                if count_keys(window) <= max_keys {
                    is_play[start..start + length].fill(true);
                }
            }
        }
        run_start += run.len();
    }
    is_play
}

/// Counts the different keys.
pub fn count_keys<'a>(strokes: impl IntoIterator<Item = &'a Stroke>) -> usize {
    let mut seen = [false; Key::COUNT];
    let is_new = |stroke: &&Stroke| !std::mem::replace(&mut seen[usize::from(stroke.key.id)], true);
    strokes.into_iter().filter(is_new).count()
}
