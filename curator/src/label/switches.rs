//! What it costs to keep or to change the mode at each step.

use super::{habits::Habits, path::Switch, scene::Scene};

/// A change of mode that nothing announces, and what a panel takes off that.
const UNANNOUNCED: f32 = -12.0;
const WITH_PANEL: f32 = 6.0;
/// The chance of a sudden change of picture after a press: if it changed the mode, if it did not
/// in gameplay, and if it did not in a menu.
const POP_AT_SWITCH: f32 = 0.95;
const POP_WITHOUT_SWITCH: [f32; 2] = [0.15, 0.5];
/// For the cursor appearing. Its going is the mirror image.
const CURSOR_APPEARS: Switch = [[-6.0, 0.0], [-14.0, -1.0]];

pub fn of(scene: &Scene, habits: &Habits) -> Vec<Switch> {
    scene.steps().map(|step| at(scene, habits, step)).collect()
}

fn at(scene: &Scene, habits: &Habits, step: usize) -> Switch {
    if scene.cursor.changes_at(step) {
        let [[a, b], [c, d]] = CURSOR_APPEARS;
        return if scene.cursor.shown[step] == Some(true) {
            CURSOR_APPEARS
        } else {
            [[d, c], [b, a]]
        };
    }
    let pop = scene.pop(step);
    let likelihood = |pop_chance: f32| pop * pop_chance + (1.0 - pop) * (1.0 - pop_chance);
    let [[stay_out, open], [stay_in, close]] = [false, true].map(|from_gui| {
        let chance = habits.switch_chance(scene.causes[step], from_gui);
        let by_key = chance * likelihood(POP_AT_SWITCH)
            / likelihood(POP_WITHOUT_SWITCH[usize::from(from_gui)]);
        [(1.0 - chance).ln(), by_key.ln().max(UNANNOUNCED + WITH_PANEL * pop)]
    });
    [[stay_out, open], [close, stay_in]]
}
