//! Input in the game's terms.

use playtrace_schemas::{
    Mode,
    corpus::Step,
    profile::{Controls, WHEEL_DOWN, WHEEL_UP},
};

use crate::align::step_parts::unite;

/// A stick at rest seldom reads 0.
const RESTING_DEFLECTION: f32 = 0.15;

/// Fills `actions`, `yaw_deg` and `pitch_deg`, keeping what the source gave.
pub fn add(step: &mut Step, controls: &Controls) {
    if controls.has_bindings() {
        let bound: Vec<String> = used(step)
            .flat_map(|control| controls.actions_of(control, step.mode))
            .cloned()
            .collect();
        unite(step.actions.get_or_insert_default(), &bound);
    }
    let degrees = |axis: usize, given: Option<f64>, counts: f64| {
        let degrees = given.or(controls.degrees_per_count.map(|each| each[axis] * counts + 0.0))?;
        // Degrees with no counts behind them are all that is known of the motion, so they stay.
        Some(if step.mode == Some(Mode::Gui) && counts != 0.0 { 0.0 } else { degrees })
    };
    (step.yaw_deg, step.pitch_deg) =
        (degrees(0, step.yaw_deg, step.mouse_dx), degrees(1, step.pitch_deg, step.mouse_dy));
}

/// Where the bindings are known, a key that does nothing in the game is no activity, unless it is
/// typed into a menu.
pub fn is_idle(step: &Step, mode: Option<Mode>, controls: &Controls) -> bool {
    let counts = |key: &String| {
        !controls.has_bindings()
            || mode == Some(Mode::Gui)
            || controls.actions_of(key, mode).next().is_some()
    };
    let lists = [&step.actions, &step.pad_buttons].into_iter().flatten().chain([&step.buttons]);
    let motion = [step.mouse_dx, step.mouse_dy, step.wheel]
        .into_iter()
        .chain(step.yaw_deg)
        .chain(step.pitch_deg);
    !step.keys.iter().any(counts)
        && lists.flatten().next().is_none()
        && step.pad_axes.iter().flatten().all(|value| value.abs() < RESTING_DEFLECTION)
        && motion.into_iter().all(|amount| amount == 0.0)
}

fn used(step: &Step) -> impl Iterator<Item = &str> {
    let wheel = (step.wheel != 0.0).then_some(if step.wheel > 0.0 { WHEEL_UP } else { WHEEL_DOWN });
    let held = step.keys.iter().chain(&step.buttons).chain(step.pad_buttons.iter().flatten());
    held.map(String::as_str).chain(wheel)
}
