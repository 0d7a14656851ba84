//! What a tester does in Minetest. Places are in pixels from the centre of a 640x360 window, which
//! is where the pointer is when a menu opens.

use anyhow::Result;
use rand::RngExt;

use super::{
    Hands,
    varied::{Habits, Visit, glance, leave_untouched},
};

/// At a sensitivity of 0.2.
pub const COUNTS_PER_DEGREE: f64 = 5.0;
/// The inventory's first slot, and the distance to the next.
pub const FIRST_SLOT: [f64; 2] = [-91.0, 25.0];
pub const SLOT_PITCH: [f64; 2] = [26.3, 26.0];
const CRAFTING_TAB: [f64; 2] = [-70.0, -125.0];
const RECIPES_TAB: [f64; 2] = [8.0, -125.0];
const CONTINUE_BUTTON: [f64; 2] = [80.0, -2.0];
const SKY_COUNTS: f64 = 70.0 * COUNTS_PER_DEGREE;

pub const MINETEST_HABITS: Habits = Habits {
    counts_per_degree: COUNTS_PER_DEGREE,
    pastimes: &[dig, jump_along, scroll_the_hotbar],
    face_blank: |hands| hands.glide([0.0, -SKY_COUNTS], 0.5..1.0),
    face_world: |hands| hands.glide([0.0, SKY_COUNTS], 0.5..1.0),
    visits: &[
        Visit::new("KeyI", |hands| glance(hands, "KeyI")),
        Visit::new("KeyI", |hands| leave_untouched(hands, "Escape")),
        Visit::new("KeyI", |hands| hover(hands, "KeyI")),
        Visit::new("KeyI", tidy_up).aiming(),
        Visit::new("KeyI", read_recipes).aiming(),
        Visit::new("Escape", |hands| glance(hands, "Escape")),
        Visit::new("Escape", |hands| leave_untouched(hands, "Escape")),
        Visit::new("Escape", |hands| hover(hands, "Escape")),
        Visit::new("Escape", tab_through_buttons),
        Visit::new("Escape", click_continue).aiming(),
    ],
};

pub fn dig(hands: &mut Hands) -> Result<()> {
    let down = 45.0 * COUNTS_PER_DEGREE;
    hands.glide([0.0, down], 0.5..0.7)?;
    hands.hold_button(0.8..1.2)?;
    hands.glide([0.0, -down], 0.5..0.7)
}

fn jump_along(hands: &mut Hands) -> Result<()> {
    hands.holding("KeyW", |hands| hands.hold("Space", 0.5..1.5))
}

fn scroll_the_hotbar(hands: &mut Hands) -> Result<()> {
    let notch = hands.any(&[-1, 1]);
    for _ in 0..hands.random.random_range(1..4) {
        hands.input.wheel(notch)?;
        hands.pause(0.15..0.5);
    }
    Ok(())
}

pub fn move_an_item(hands: &mut Hands) -> Result<()> {
    // The shovel in the first slot stays there.
    let mut pointer = [0.0; 2];
    for rows in [0..2, 0..4] {
        let slot = [hands.random.random_range(1..8), hands.random.random_range(rows)];
        let target = [0, 1].map(|axis| FIRST_SLOT[axis] + f64::from(slot[axis]) * SLOT_PITCH[axis]);
        hands.point(&mut pointer, target, 0.5..0.8)?;
        hands.click()?;
        hands.pause(0.1..0.3);
    }
    Ok(())
}

fn hover(hands: &mut Hands, closing_key: &str) -> Result<()> {
    hands.pause(0.2..0.5);
    hands.fidget(120.0)?;
    hands.tap(closing_key)
}

fn tidy_up(hands: &mut Hands) -> Result<()> {
    hands.pause(0.3..0.6);
    move_an_item(hands)?;
    let closing_key = hands.any(&["KeyI", "Escape"]);
    hands.tap(closing_key)
}

/// It goes back to the first tab, since the recipes' search box would swallow the inventory key.
fn read_recipes(hands: &mut Hands) -> Result<()> {
    let mut pointer = [0.0; 2];
    hands.pause(0.3..0.6);
    for tab in [RECIPES_TAB, CRAFTING_TAB] {
        hands.point(&mut pointer, tab, 0.4..0.8)?;
        hands.click()?;
        hands.pause(0.5..1.2);
    }
    hands.tap("Escape")
}

fn tab_through_buttons(hands: &mut Hands) -> Result<()> {
    for _ in 0..hands.random.random_range(2..5) {
        hands.pause(0.3..0.6);
        hands.tap("Tab")?;
    }
    glance(hands, "Escape")
}

fn click_continue(hands: &mut Hands) -> Result<()> {
    hands.pause(0.4..1.5);
    hands.glide(CONTINUE_BUTTON, 0.3..0.7)?;
    hands.click()
}
