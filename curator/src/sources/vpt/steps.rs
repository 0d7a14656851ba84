//! Rows into steps, with the recorder's known faults mended.

use std::collections::BTreeSet;

use playtrace_schemas::{
    Mode,
    corpus::{Step, flag},
    recording::Button,
};

use super::{
    RATE, VIDEO_SIZE,
    keys::w3c_code,
    log::{Mouse, Row},
};
use crate::timeline::{ENGINE, Repairs};

pub const STATE_SLOTS: &[&str] = &["pitch", "yaw", "hotbar", "x", "y", "z"];

/// The window is twice the size of the video.
const WINDOW_PIXELS_PER_VIDEO_PIXEL: f64 = 2.0;
const ATTACK: usize = 0;

/// What is down at any time in a tick.
#[derive(Default)]
struct Held {
    keys: BTreeSet<String>,
    buttons: BTreeSet<String>,
    /// Buttons that went down in the tick, even if they were also down in the one before.
    clicked: BTreeSet<String>,
}

impl Held {
    fn all(&self) -> impl Iterator<Item = &String> {
        self.keys.union(&self.buttons)
    }

    fn continues_into(&self, next: &Held, name: &String) -> bool {
        let has = |held: &Held| held.keys.contains(name) || held.buttons.contains(name);
        has(self) && has(next) && !next.clicked.contains(name)
    }
}

pub fn from_rows(rows: &[Row], gui_scale: f64, repairs: &mut Repairs) -> Vec<Step> {
    let held = held_in(rows, repairs);
    let nothing = Held::default();
    let mut steps = Vec::with_capacity(rows.len());
    for (index, (row, now)) in rows.iter().zip(&held).enumerate() {
        let before = index.checked_sub(1).map_or(&nothing, |before| &held[before]);
        let released = |name: &&String| {
            held.get(index + 1).is_some_and(|next| !now.continues_into(next, name))
        };
        // The wheel changes the slot with no key, and the new slot shows in the next row.
        let slots = row.hotbar.zip(rows.get(index + 1).and_then(|next| next.hotbar));
        let new_slot = slots.filter(|(slot, next)| slot != next).map(|(_, next)| next + 1.0);
        let has_no_key = |slot: f64| !now.keys.contains(&format!("Digit{slot}"));
        repairs.count("hotbar_action_added", new_slot.is_some_and(has_no_key).into());
        let missing = row.mouse.is_none() || row.keyboard.is_none();
        repairs.lose(
            "missing_input",
            missing.into(),
            "its mouse or keyboard is null; steps flagged",
        );
        repairs.count("gui_motion_rescaled", (row.is_gui_open && gui_scale != 1.0).into());

        let t_ns = RATE.start_ns(index as i64);
        let state = [row.pitch, row.yaw, row.hotbar, row.xpos, row.ypos, row.zpos];
        steps.push(Step {
            t_ns,
            frame_t_ns: Some(t_ns),
            keys: now.keys.iter().cloned().collect(),
            buttons: now.buttons.iter().cloned().collect(),
            pressed: now.all().filter(|name| !before.continues_into(now, name)).cloned().collect(),
            released: now.all().filter(released).cloned().collect(),
            actions: Some(new_slot.iter().map(|slot| format!("hotbar.{slot}")).collect()),
            marks: row.events.clone(),
            state: state.iter().any(Option::is_some).then(|| state.into()),
            mode: Some(Mode::gui_if(row.is_gui_open)),
            mode_confidence: 1.0,
            mode_source: Some(ENGINE.into()),
            flags: missing.then(|| flag::MISSING_INPUT.into()).into_iter().collect(),
            ..motion(row.mouse.as_ref().unwrap_or(&Mouse::default()), row.is_gui_open, gui_scale)
        });
    }
    steps
}

fn held_in(rows: &[Row], repairs: &mut Repairs) -> Vec<Held> {
    // The click that starts a recording never has its release logged.
    let mut attack_is_stuck = false;
    let held = |(index, row): (usize, &Row)| {
        let keys =
            row.keyboard.iter().flat_map(|keyboard| &keyboard.keys).map(|name| w3c_code(name));
        let Some(mouse) = &row.mouse else {
            return Held { keys: keys.collect(), ..Held::default() };
        };
        attack_is_stuck = match index {
            0 => mouse.new_buttons == [ATTACK],
            _ => attack_is_stuck && !mouse.new_buttons.contains(&ATTACK),
        };
        repairs.count("stuck_attack", (attack_is_stuck && mouse.buttons.contains(&ATTACK)).into());
        for unknown in mouse.buttons.iter().filter(|&&number| number >= Button::ALL.len()) {
            repairs.lose_unknown(format!("mouse button {unknown}"));
        }
        let names = |numbers: &[usize]| {
            let real = numbers.iter().filter(|&&number| !(attack_is_stuck && number == ATTACK));
            real.filter_map(|&number| Some(Button::ALL.get(number)?.name().to_owned())).collect()
        };
        Held {
            keys: keys.collect(),
            buttons: names(&mouse.buttons),
            clicked: names(&mouse.new_buttons),
        }
    };
    rows.iter().enumerate().map(held).collect()
}

/// A step with only its motion columns filled.
fn motion(mouse: &Mouse, in_gui: bool, gui_scale: f64) -> Step {
    let still = Step { wheel: mouse.dwheel, ..Step::default() };
    let (width, height) = (f64::from(VIDEO_SIZE.width), f64::from(VIDEO_SIZE.height));
    // The offset from the centre also holds in fullscreen, where the window's size is unknown.
    let position = |from_centre: Option<f64>, in_window: Option<f64>, side: f64| {
        let from_centre = from_centre.map(|offset| 0.5 + offset * gui_scale / side);
        from_centre.or(in_window.map(|pixels| pixels / WINDOW_PIXELS_PER_VIDEO_PIXEL / side))
    };
    let scale = if in_gui { gui_scale } else { 1.0 };
    let (mouse_dx, mouse_dy) = (mouse.dx * scale, mouse.dy * scale);
    let cursor_x = position(mouse.scaled_x, mouse.x, width);
    let cursor_y = position(mouse.scaled_y, mouse.y, height);
    // Travel is the row's own motion: positions jump to the centre when the mode changes.
    let (cursor_dx, cursor_dy) =
        (cursor_x.map(|_| mouse_dx / width), cursor_y.map(|_| mouse_dy / height));
    Step { mouse_dx, mouse_dy, cursor_x, cursor_y, cursor_dx, cursor_dy, ..still }
}
