//! What a tester does in Doom. It never starts, loads or quits a game, and opens no prompt.

use anyhow::Result;
use rand::RngExt;

use super::{
    Hands,
    varied::{Habits, Visit, glance, leave_untouched},
};

/// At the default sensitivity, a count is 8 of a circle's 65,536 parts.
const COUNTS_PER_DEGREE: f64 = 65536.0 / 8.0 / 360.0;
const UP_AND_DOWN: &[&str] = &["ArrowDown", "ArrowDown", "ArrowUp"];

pub const DOOM_HABITS: Habits = Habits {
    counts_per_degree: COUNTS_PER_DEGREE,
    pastimes: &[turn_by_keys, steer_by_keys, fire, change_weapon, open_a_door],
    face_blank: run_into_a_wall,
    face_world: turn_round,
    visits: &[
        Visit::new("Escape", |hands| glance(hands, "Escape")),
        Visit::new("Escape", |hands| leave_untouched(hands, "Escape")),
        Visit::new("Escape", |hands| browse_and_close(hands, UP_AND_DOWN)),
        Visit::new("Escape", nudge_the_mouse),
        Visit::new("Escape", look_at_options),
        Visit::new("Escape", consider_a_new_game),
        Visit::new("F1", |hands| leave_untouched(hands, "Escape")),
        Visit::new("F2", |hands| save(hands, |hands| hands.tap("Enter"))),
        Visit::new("F2", |hands| save(hands, |hands| hands.click())),
        Visit::new("F3", |hands| glance(hands, "Escape")),
        Visit::new("F4", |hands| {
            browse_and_close(hands, &["ArrowLeft", "ArrowRight", "ArrowDown"])
        }),
    ],
};

fn turn_by_keys(hands: &mut Hands) -> Result<()> {
    let side = hands.any(&["ArrowLeft", "ArrowRight"]);
    hands.hold(side, 0.3..1.4)
}

fn steer_by_keys(hands: &mut Hands) -> Result<()> {
    hands.holding("KeyW", |hands| {
        hands.pause(0.2..0.6);
        turn_by_keys(hands)
    })
}

fn fire(hands: &mut Hands) -> Result<()> {
    if hands.random.random() {
        hands.hold_button(0.2..1.5)
    } else {
        hands.hold("ControlRight", 0.2..1.5)
    }
}

fn change_weapon(hands: &mut Hands) -> Result<()> {
    let weapon = hands.any(&["Digit2", "Digit3", "Digit4", "Digit6"]);
    hands.tap(weapon)?;
    hands.pause(0.4..0.9);
    fire(hands)
}

fn open_a_door(hands: &mut Hands) -> Result<()> {
    hands.hold("KeyW", 0.4..1.0)?;
    hands.tap("Space")
}

fn run_into_a_wall(hands: &mut Hands) -> Result<()> {
    hands.holding("ShiftRight", |hands| hands.hold("KeyW", 1.5..2.5))
}

fn turn_round(hands: &mut Hands) -> Result<()> {
    let turn = hands.either_way(110.0..180.0) * COUNTS_PER_DEGREE;
    hands.glide([turn, 0.0], 0.5..1.2)
}

/// Taps each key after a moment's reading.
fn choose(hands: &mut Hands, keys: &[&str]) -> Result<()> {
    keys.iter().try_for_each(|key| {
        hands.pause(0.15..0.6);
        hands.tap(key)
    })
}

fn browse(hands: &mut Hands, keys: &[&str]) -> Result<()> {
    let taps: Vec<_> = (0..hands.random.random_range(1..5)).map(|_| hands.any(keys)).collect();
    choose(hands, &taps)
}

fn browse_and_close(hands: &mut Hands, keys: &[&str]) -> Result<()> {
    browse(hands, keys)?;
    choose(hands, &["Escape"])
}

fn nudge_the_mouse(hands: &mut Hands) -> Result<()> {
    hands.pause(0.1..0.6);
    hands.fidget(500.0)?;
    hands.tap("Escape")
}

/// The main menu remembers its last item, so a blind tester chooses by first letter.
fn look_at_options(hands: &mut Hands) -> Result<()> {
    choose(hands, &["KeyO", "Enter"])?;
    browse(hands, UP_AND_DOWN)?;
    choose(hands, &["Backspace", "Escape"])
}

fn consider_a_new_game(hands: &mut Hands) -> Result<()> {
    choose(hands, &["KeyN", "Enter", "ArrowDown", "Enter"])?;
    browse_and_close(hands, UP_AND_DOWN)
}

/// Confirming picks the slot, and confirming its name closes the menu.
fn save(hands: &mut Hands, confirm: fn(&mut Hands) -> Result<()>) -> Result<()> {
    browse(hands, UP_AND_DOWN)?;
    for _ in 0..2 {
        // The game ignores a click within 0.43 s of the last.
        hands.pause(0.6..1.0);
        confirm(hands)?;
    }
    Ok(())
}
