//! Turns rows into steps, and mends the recorder's known faults.

use std::collections::BTreeSet;

use playtrace_schemas::{
    Mode, Size,
    corpus::{Step, flag},
    recording::Button,
};

use super::log::{Mouse, RATE, Row};
use crate::timeline::{ENGINE, RepairLog};

pub const STATE_SLOTS: &[&str] = &["pitch", "yaw", "hotbar", "x", "y", "z"];
/// GUI motion is counted in the published video's pixels, and the cursor is 16 of them square.
pub const VIDEO_SIZE: Size = Size::new(640, 360);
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

pub fn from_rows(rows: &[Row], gui_scale: f64, repairs: &mut RepairLog) -> Vec<Step> {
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
        let explanation = "its mouse or keyboard is null; steps flagged";
        repairs.count_loss("missing_input", missing.into(), explanation);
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

fn held_in(rows: &[Row], repairs: &mut RepairLog) -> Vec<Held> {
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
            repairs.count_unknown(format!("mouse button {unknown}"));
        }
        let names = |numbers: &[usize]| {
            let real = numbers.iter().filter(|&&number| !(attack_is_stuck && number == ATTACK));
            real.filter_map(|&number| Some(Button::ALL.get(number)?.name().to_owned())).collect()
        };
        let clicked = names(&mouse.new_buttons);
        Held { keys: keys.collect(), buttons: names(&mouse.buttons), clicked }
    };
    rows.iter().enumerate().map(held).collect()
}

/// Returns a step with only its motion columns filled.
fn motion(mouse: &Mouse, in_gui: bool, gui_scale: f64) -> Step {
    let width = f64::from(VIDEO_SIZE.width);
    let height = f64::from(VIDEO_SIZE.height);
    // The offset from the centre also holds in fullscreen, where the window's size is unknown.
    let position = |from_centre: Option<f64>, in_window: Option<f64>, side: f64| {
        let from_centre = from_centre.map(|offset| 0.5 + offset * gui_scale / side);
        from_centre.or(in_window.map(|pixels| pixels / WINDOW_PIXELS_PER_VIDEO_PIXEL / side))
    };
    let scale = if in_gui { gui_scale } else { 1.0 };
    let mouse_dx = mouse.dx * scale;
    let mouse_dy = mouse.dy * scale;
    let cursor_x = position(mouse.scaled_x, mouse.x, width);
    let cursor_y = position(mouse.scaled_y, mouse.y, height);
    // Travel is the row's own motion: positions jump to the centre when the mode changes.
    let cursor_dx = cursor_x.map(|_| mouse_dx / width);
    let cursor_dy = cursor_y.map(|_| mouse_dy / height);
    let wheel = mouse.dwheel;
    Step { mouse_dx, mouse_dy, wheel, cursor_x, cursor_y, cursor_dx, cursor_dy, ..Step::default() }
}

/// Minecraft names a key by its place on a US keyboard, as W3C codes do.
/// A name with no code, such as `scancode.0`, is kept as it is.
fn w3c_code(minecraft_name: &str) -> String {
    let Some(name) = minecraft_name.strip_prefix("key.keyboard.") else {
        return minecraft_name.into();
    };
    let irregular = match name {
        "apostrophe" => "Quote",
        "grave.accent" => "Backquote",
        "menu" => "ContextMenu",
        "left.win" => "MetaLeft",
        "right.win" => "MetaRight",
        "world.1" | "world.2" => "IntlBackslash",
        "unknown" => "Unidentified",
        _ => "",
    };
    match name.split('.').collect::<Vec<_>>()[..] {
        _ if !irregular.is_empty() => irregular.into(),
        [digit] if digit.parse::<u8>().is_ok() => format!("Digit{digit}"),
        [letter] if letter.len() == 1 => format!("Key{}", capitalised(letter)),
        [arrow @ ("up" | "down" | "left" | "right")] => format!("Arrow{}", capitalised(arrow)),
        [side @ ("left" | "right"), key] => capitalised(key) + &capitalised(side),
        ["keypad", key] => format!("Numpad{}", capitalised(key)),
        ref words => words.iter().map(|word| capitalised(word)).collect(),
    }
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minecraft_names_become_w3c_codes() {
        let names = "w 1 f3 space left.shift right.control left.bracket left up keypad.7 \
                     keypad.enter caps.lock page.up grave.accent left.win";
        let codes: Vec<_> =
            names.split(' ').map(|name| w3c_code(&format!("key.keyboard.{name}"))).collect();
        assert_eq!(
            codes.join(" "),
            "KeyW Digit1 F3 Space ShiftLeft ControlRight BracketLeft ArrowLeft ArrowUp Numpad7 \
             NumpadEnter CapsLock PageUp Backquote MetaLeft"
        );
        assert_eq!(w3c_code("scancode.0"), "scancode.0");
    }
}
