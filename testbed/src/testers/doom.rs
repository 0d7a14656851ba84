//! What a tester does in Doom. It never starts, loads or quits a game, and opens no prompt.

use anyhow::Result;
use rand::RngExt;

use super::menus::{Repertoire, Visit, glance, leave_untouched};
use crate::system::controls::Controls;

/// At the default sensitivity, a count is 8 of a circle's 65,536 parts.
const COUNTS_PER_DEGREE: f64 = 65536.0 / 8.0 / 360.0;
const UP_AND_DOWN: &[&str] = &["ArrowDown", "ArrowDown", "ArrowUp"];
const SLIDER_KEYS: &[&str] = &["ArrowLeft", "ArrowRight", "ArrowDown"];

pub const DOOM: Repertoire = Repertoire {
    counts_per_degree: COUNTS_PER_DEGREE,
    activities: &[turn_by_keys, steer_by_keys, fire, change_weapon, open_a_door],
    face_blank: run_into_a_wall,
    face_world: turn_round,
    visits: &[
        Visit::new("Escape", |controls| glance(controls, "Escape")),
        Visit::new("Escape", |controls| leave_untouched(controls, "Escape")),
        Visit::new("Escape", |controls| browse_and_close(controls, UP_AND_DOWN)),
        Visit::new("Escape", nudge_the_mouse),
        Visit::new("Escape", look_at_options),
        Visit::new("Escape", consider_a_new_game),
        Visit::new("F1", |controls| leave_untouched(controls, "Escape")),
        Visit::new("F2", |controls| save(controls, |controls| controls.tap("Enter"))),
        Visit::new("F2", |controls| save(controls, |controls| controls.click())),
        Visit::new("F3", |controls| glance(controls, "Escape")),
        Visit::new("F4", |controls| browse_and_close(controls, SLIDER_KEYS)),
    ],
};

fn turn_by_keys(controls: &mut Controls) -> Result<()> {
    let side = controls.choose(&["ArrowLeft", "ArrowRight"]);
    controls.hold(side, 0.3..1.4)
}

fn steer_by_keys(controls: &mut Controls) -> Result<()> {
    controls.holding("KeyW", |controls| {
        controls.pause(0.2..0.6);
        turn_by_keys(controls)
    })
}

fn fire(controls: &mut Controls) -> Result<()> {
    if controls.random.random() {
        controls.hold_button(0.2..1.5)
    } else {
        controls.hold("ControlRight", 0.2..1.5)
    }
}

fn change_weapon(controls: &mut Controls) -> Result<()> {
    let weapon = controls.choose(&["Digit2", "Digit3", "Digit4", "Digit6"]);
    controls.tap(weapon)?;
    controls.pause(0.4..0.9);
    fire(controls)
}

fn open_a_door(controls: &mut Controls) -> Result<()> {
    controls.hold("KeyW", 0.4..1.0)?;
    controls.tap("Space")
}

fn run_into_a_wall(controls: &mut Controls) -> Result<()> {
    controls.holding("ShiftRight", |controls| controls.hold("KeyW", 1.5..2.5))
}

fn turn_round(controls: &mut Controls) -> Result<()> {
    let turn = controls.signed_random(110.0..180.0) * COUNTS_PER_DEGREE;
    controls.glide([turn, 0.0], 0.5..1.2)
}

/// Taps each key after a moment's reading.
fn tap_slowly(controls: &mut Controls, keys: &[&str]) -> Result<()> {
    keys.iter().try_for_each(|key| {
        controls.pause(0.15..0.6);
        controls.tap(key)
    })
}

fn browse(controls: &mut Controls, keys: &[&str]) -> Result<()> {
    let taps: Vec<_> =
        (0..controls.random.random_range(1..5)).map(|_| controls.choose(keys)).collect();
    tap_slowly(controls, &taps)
}

fn browse_and_close(controls: &mut Controls, keys: &[&str]) -> Result<()> {
    browse(controls, keys)?;
    tap_slowly(controls, &["Escape"])
}

fn nudge_the_mouse(controls: &mut Controls) -> Result<()> {
    controls.pause(0.1..0.6);
    controls.fidget(500.0)?;
    controls.tap("Escape")
}

/// The main menu remembers its last item, so a blind tester chooses by first letter.
fn look_at_options(controls: &mut Controls) -> Result<()> {
    tap_slowly(controls, &["KeyO", "Enter"])?;
    browse(controls, UP_AND_DOWN)?;
    tap_slowly(controls, &["Backspace", "Escape"])
}

fn consider_a_new_game(controls: &mut Controls) -> Result<()> {
    tap_slowly(controls, &["KeyN", "Enter", "ArrowDown", "Enter"])?;
    browse_and_close(controls, UP_AND_DOWN)
}

/// Confirming picks the slot, and confirming its name closes the menu.
fn save(controls: &mut Controls, confirm: fn(&mut Controls) -> Result<()>) -> Result<()> {
    browse(controls, UP_AND_DOWN)?;
    for _ in 0..2 {
        // The game ignores a click within 0.43 s of the last.
        controls.pause(0.6..1.0);
        confirm(controls)?;
    }
    Ok(())
}
