//! The transition scores: what it costs to keep or to change the mode at each step.

use super::{observations::Observations, params::Params};
use crate::label::viterbi::Transitions;

/// This is the score of a change of mode that nothing announces. The next three add to it.
const UNANNOUNCED: f32 = -12.0;
const WITH_PANEL: f32 = 6.0;
const WITH_CONFINEMENT: f32 = 4.5;
/// Many menus dim the world behind them, and hardly any brighten it.
const WITH_DIMMING: f32 = 1.5;
/// A world seldom turns into another in an instant, and stays so.
const CUT_IN_PLAY: f32 = -4.5;
/// A game frees or confines the pointer up to this long before its picture changes.
const CONFINEMENT_LEAD_SECONDS: f32 = 0.25;
/// The probability that a panel comes or goes after a press that changed the mode.
const PANEL_AT_SWITCH: f32 = 0.98;
/// The same probability after a press that did not: in gameplay, and in a GUI.
const PANEL_WITHOUT_SWITCH: [f32; 2] = [0.15, 0.5];
const CURSOR_APPEARS: Transitions = [[-6.0, 0.0], [-14.0, -1.0]];
const CURSOR_DISAPPEARS: Transitions = [[-1.0, -14.0], [0.0, -6.0]];

pub fn scores(episode: &Observations, params: &Params) -> Vec<Transitions> {
    episode.steps().map(|step| scores_at(episode, params, step)).collect()
}

fn scores_at(episode: &Observations, params: &Params, step: usize) -> Transitions {
    if params.trusts_cursor && episode.cursor_changes_at(step) {
        return if episode.cursor[step] == Some(true) { CURSOR_APPEARS } else { CURSOR_DISAPPEARS };
    }
    let [[stay_in_play, open], [stay_in_gui, close]] = [false, true].map(|from_gui| {
        let prior = params.switch_prob(episode.causes[step], from_gui);
        let is_announced = params.trusts_confinement && confinement_led(episode, step, !from_gui);
        // The start of a walk or a turn is sudden too.
        let is_doubtful = from_gui && episode.is_moving[step] && !is_announced;
        let panel = episode.panel_score(step) * if is_doubtful { 0.6 } else { 1.0 };
        let likelihood = |prob: f32| panel * prob + (1.0 - panel) * (1.0 - prob);
        let by_picture =
            UNANNOUNCED + panel * (WITH_PANEL + if is_announced { WITH_CONFINEMENT } else { 0.0 });
        let by_key = prior * likelihood(PANEL_AT_SWITCH)
            / likelihood(PANEL_WITHOUT_SWITCH[usize::from(from_gui)]);
        let total = 1.0 - prior + by_key;
        [libm::logf((1.0 - prior) / total), libm::logf(by_key / total).max(by_picture)]
    });
    let dimmed = match episode.rows[step].motion.map_or(1.0, |motion| motion.lighting) {
        ..0.85 => WITH_DIMMING,
        1.18.. => -WITH_DIMMING,
        _ => 0.0,
    };
    let cut = if params.has_fixed_camera { 0.0 } else { episode.cut_score(step) };
    [[stay_in_play + CUT_IN_PLAY * cut, open + dimmed], [close - dimmed, stay_in_gui]]
}

/// Returns whether the game has just freed the pointer (if `is_freed`), or just confined it.
fn confinement_led(episode: &Observations, step: usize, is_freed: bool) -> bool {
    let earlier = step.saturating_sub(episode.table.steps_in(CONFINEMENT_LEAD_SECONDS).max(1));
    episode.is_unconfined(step) == Some(is_freed)
        && episode.is_unconfined(earlier) == Some(!is_freed)
}
