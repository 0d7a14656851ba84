//! What it costs to keep or to change the mode at each step.

use super::{
    habits::{Habits, is_unconfined},
    path::Switch,
    scene::Scene,
};

/// A change of mode that nothing announces, and what a panel takes off that.
const UNANNOUNCED: f32 = -12.0;
const WITH_PANEL: f32 = 6.0;
const WITH_CONFINEMENT: f32 = 4.5;
/// Many menus dim the world behind them, and hardly any brighten it.
const WITH_DIMMING: f32 = 1.5;
/// A world seldom turns into another in an instant, and stays so.
const CUT_IN_PLAY: f32 = -4.5;
const LEAD_SECONDS: f32 = 0.25;
/// The chance of a sudden change of picture after a press: if it changed the mode, if it did not
/// in gameplay, and if it did not in a menu.
const POP_AT_SWITCH: f32 = 0.98;
const POP_WITHOUT_SWITCH: [f32; 2] = [0.15, 0.5];
/// For the cursor appearing. Its going is the mirror image.
const CURSOR_APPEARS: Switch = [[-6.0, 0.0], [-14.0, -1.0]];

pub fn of(scene: &Scene, habits: &Habits) -> Vec<Switch> {
    scene.steps().map(|step| at(scene, habits, step)).collect()
}

fn at(scene: &Scene, habits: &Habits, step: usize) -> Switch {
    if habits.cursor_tells && scene.cursor.changes_at(step) {
        let [[a, b], [c, d]] = CURSOR_APPEARS;
        return if scene.cursor.shown[step] == Some(true) {
            CURSOR_APPEARS
        } else {
            [[d, c], [b, a]]
        };
    }
    let [[stay_out, open], [stay_in, close]] = [false, true].map(|from_gui| {
        let chance = habits.switch_chance(scene.causes[step], from_gui);
        let is_announced = habits.confinement_tells && confinement_led(scene, step, !from_gui);
        // The start of a walk or a turn is sudden too.
        let is_doubtful = from_gui && scene.is_moving[step] && !is_announced;
        let pop = scene.pop(step) * if is_doubtful { 0.6 } else { 1.0 };
        let likelihood = |pop_chance: f32| pop * pop_chance + (1.0 - pop) * (1.0 - pop_chance);
        let by_picture =
            UNANNOUNCED + pop * (WITH_PANEL + if is_announced { WITH_CONFINEMENT } else { 0.0 });
        let by_key = chance * likelihood(POP_AT_SWITCH)
            / likelihood(POP_WITHOUT_SWITCH[usize::from(from_gui)]);
        let either = 1.0 - chance + by_key;
        [((1.0 - chance) / either).ln(), (by_key / either).ln().max(by_picture)]
    });
    let dimmed = match scene.cues[step].sight.map_or(1.0, |sight| sight.lighting) {
        ..0.85 => WITH_DIMMING,
        1.18.. => -WITH_DIMMING,
        _ => 0.0,
    };
    let cut = if habits.has_fixed_camera { 0.0 } else { scene.cut(step) };
    [[stay_out + CUT_IN_PLAY * cut, open + dimmed], [close - dimmed, stay_in]]
}

/// Whether the pointer was just let go, or just seized.
fn confinement_led(scene: &Scene, step: usize, is_let_go: bool) -> bool {
    let earlier = step.saturating_sub(scene.track.steps_in(LEAD_SECONDS).max(1));
    is_unconfined(scene, step) == Some(is_let_go)
        && is_unconfined(scene, earlier) == Some(!is_let_go)
}
