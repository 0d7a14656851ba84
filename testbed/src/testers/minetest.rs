//! What a tester does in Minetest. Positions are in pixels from the centre of a 640x360 window,
//! which is where the pointer is when a menu opens.

use std::time::{Duration, Instant};

use anyhow::Result;
use playtrace_desktop::Injector;
use rand::RngExt;

use super::menus::{Repertoire, Visit, glance, leave_untouched};
use crate::system::controls::Controls;

/// This holds at a mouse sensitivity of 0.2.
pub const COUNTS_PER_DEGREE: f64 = 5.0;
/// The inventory's first slot, and the distance to the next.
pub const FIRST_SLOT: [f64; 2] = [-91.0, 25.0];
pub const SLOT_PITCH: [f64; 2] = [26.3, 26.0];
const CRAFTING_TAB: [f64; 2] = [-70.0, -125.0];
const RECIPES_TAB: [f64; 2] = [8.0, -125.0];
const CONTINUE_BUTTON: [f64; 2] = [80.0, -2.0];
const SKY_COUNTS: f64 = 70.0 * COUNTS_PER_DEGREE;

pub const MINETEST: Repertoire = Repertoire {
    counts_per_degree: COUNTS_PER_DEGREE,
    activities: &[dig, jump_along, scroll_the_hotbar],
    face_blank: |controls| controls.glide([0.0, -SKY_COUNTS], 0.5..1.0),
    face_world: |controls| controls.glide([0.0, SKY_COUNTS], 0.5..1.0),
    visits: &[
        Visit::new("KeyI", |controls| glance(controls, "KeyI")),
        Visit::new("KeyI", |controls| leave_untouched(controls, "Escape")),
        Visit::new("KeyI", |controls| hover(controls, "KeyI")),
        Visit::new("KeyI", tidy_up).aiming(),
        Visit::new("KeyI", read_recipes).aiming(),
        Visit::new("Escape", |controls| glance(controls, "Escape")),
        Visit::new("Escape", |controls| leave_untouched(controls, "Escape")),
        Visit::new("Escape", |controls| hover(controls, "Escape")),
        Visit::new("Escape", tab_through_buttons),
        Visit::new("Escape", click_continue).aiming(),
    ],
};

fn dig(controls: &mut Controls) -> Result<()> {
    let down = 45.0 * COUNTS_PER_DEGREE;
    controls.glide([0.0, down], 0.5..0.7)?;
    controls.hold_button(0.8..1.2)?;
    controls.glide([0.0, -down], 0.5..0.7)
}

fn jump_along(controls: &mut Controls) -> Result<()> {
    controls.holding("KeyW", |controls| controls.hold("Space", 0.5..1.5))
}

fn scroll_the_hotbar(controls: &mut Controls) -> Result<()> {
    let notch = controls.choose(&[-1, 1]);
    for _ in 0..controls.random.random_range(1..4) {
        controls.input.wheel(notch)?;
        controls.pause(0.15..0.5);
    }
    Ok(())
}

fn move_an_item(controls: &mut Controls) -> Result<()> {
    // The shovel in the first slot stays there.
    let mut pointer = [0.0; 2];
    for rows in [0..2, 0..4] {
        let slot = [controls.random.random_range(1..8), controls.random.random_range(rows)];
        let target = [0, 1].map(|axis| FIRST_SLOT[axis] + f64::from(slot[axis]) * SLOT_PITCH[axis]);
        controls.point(&mut pointer, target, 0.5..0.8)?;
        controls.click()?;
        controls.pause(0.1..0.3);
    }
    Ok(())
}

fn hover(controls: &mut Controls, closing_key: &str) -> Result<()> {
    controls.pause(0.2..0.5);
    controls.fidget(120.0)?;
    controls.tap(closing_key)
}

fn tidy_up(controls: &mut Controls) -> Result<()> {
    controls.pause(0.3..0.6);
    move_an_item(controls)?;
    let closing_key = controls.choose(&["KeyI", "Escape"]);
    controls.tap(closing_key)
}

/// This ends on the first tab, since the recipes' search box would swallow the inventory key.
fn read_recipes(controls: &mut Controls) -> Result<()> {
    let mut pointer = [0.0; 2];
    controls.pause(0.3..0.6);
    for tab in [RECIPES_TAB, CRAFTING_TAB] {
        controls.point(&mut pointer, tab, 0.4..0.8)?;
        controls.click()?;
        controls.pause(0.5..1.2);
    }
    controls.tap("Escape")
}

fn tab_through_buttons(controls: &mut Controls) -> Result<()> {
    for _ in 0..controls.random.random_range(2..5) {
        controls.pause(0.3..0.6);
        controls.tap("Tab")?;
    }
    glance(controls, "Escape")
}

fn click_continue(controls: &mut Controls) -> Result<()> {
    controls.pause(0.4..1.5);
    controls.glide(CONTINUE_BUTTON, 0.3..0.7)?;
    controls.click()
}

/// The demo's tester walks, looks round, digs and sorts its inventory, until `duration` has passed.
pub fn play_routine(input: &mut dyn Injector, duration: Duration, seed: u64) -> Result<()> {
    let mut controls = Controls::new(input, seed);
    let started = Instant::now();
    let round = [walk, look_round, walk, dig, sort_inventory];
    for activity in round.iter().cycle().take_while(|_| started.elapsed() < duration) {
        activity(&mut controls)?;
    }
    Ok(())
}

fn walk(controls: &mut Controls) -> Result<()> {
    controls.holding("KeyW", |controls| {
        for _ in 0..2 {
            let turn = controls.random.random_range(-20.0..20.0) * COUNTS_PER_DEGREE;
            controls.glide([turn, 0.0], 0.7..1.2)?;
            if controls.random.random_bool(0.2) {
                controls.tap("Space")?;
            }
        }
        Ok(())
    })
}

fn look_round(controls: &mut Controls) -> Result<()> {
    let turn = controls.signed_random(40.0..100.0) * COUNTS_PER_DEGREE;
    controls.glide([turn, 0.0], 0.9..1.4)
}

fn sort_inventory(controls: &mut Controls) -> Result<()> {
    controls.pause(0.1..0.2);
    controls.tap("KeyI")?;
    controls.pause(0.3..0.5);
    move_an_item(controls)?;
    controls.tap("KeyI")?;
    controls.pause(0.3..0.4);
    Ok(())
}
