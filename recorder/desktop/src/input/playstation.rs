//! Turns the readings of a DualShock 4 or a DualSense into events.

use playtrace_schemas::recording::EventKind;

const SONY: u16 = 0x054c;
/// The product ids of two DualShock 4s and their adapter, the DualSense, and the DualSense Edge.
const PRODUCTS: [u16; 5] = [0x05c4, 0x09cc, 0x0ba0, 0x0ce6, 0x0df2];

/// The buttons, in the order of a pad's reports. The fourteenth, the touchpad, has no name of ours.
const BUTTONS: [&str; 13] = [
    "west",
    "south",
    "east",
    "north",
    "left_bumper",
    "right_bumper",
    "left_trigger",
    "right_trigger",
    "select",
    "start",
    "left_stick",
    "right_stick",
    "guide",
];
/// Each direction of the d-pad, with the position of the switch at which it alone is down.
const DPAD: [(&str, i32); 4] =
    [("dpad_up", 1), ("dpad_right", 3), ("dpad_down", 5), ("dpad_left", 7)];

pub fn is_known(vendor: u16, product: u16) -> bool {
    vendor == SONY && PRODUCTS.contains(&product)
}

/// The state of a pad, as Windows.Gaming.Input gives it.
#[derive(Clone, Default)]
pub struct Reading {
    pub buttons: [bool; 15],
    /// The d-pad: 0 in the centre, and 1 to 8 clockwise from up.
    pub switch: i32,
    /// The axes run from 0 to 1: left x, left y, right x, left trigger, right trigger, right y.
    pub axes: [f64; 6],
}

impl Reading {
    pub fn at_rest() -> Self {
        Self { axes: [0.5, 0.5, 0.5, 0.0, 0.0, 0.5], ..Self::default() }
    }

    pub fn changes_since(&self, before: &Self) -> Vec<EventKind> {
        let pairs = self.controls().into_iter().zip(before.controls());
        pairs.filter(|(now, before)| now != before).map(|(now, _)| now).collect()
    }

    fn controls(&self) -> Vec<EventKind> {
        let is_toward = |side: i32| self.switch != 0 && (self.switch - side + 1).rem_euclid(8) <= 2;
        let dpad = DPAD.map(|(code, side)| (code, is_toward(side)));
        let buttons = BUTTONS.into_iter().zip(self.buttons).chain(dpad);
        let [left_x, left_y, right_x, left_trigger, right_trigger, right_y] = self.axes;
        // Our sticks run from -1 to 1, and upward.
        let [x, y] = [1.0, -1.0].map(|sign| move |value: f64| sign * (2.0 * value - 1.0));
        let axes = [x(left_x), y(left_y), x(right_x), y(right_y), left_trigger, right_trigger];
        let axes = (0..).zip(axes).map(|(slot, value)| EventKind::PadAxis { slot, value });
        let buttons = buttons.map(|(code, down)| EventKind::PadButton { code: code.into(), down });
        buttons.chain(axes).collect()
    }
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::recording::{PAD_AXES, PAD_BUTTONS};

    use super::*;

    #[test]
    fn a_reading_gives_only_its_changes_in_the_corpuss_names() {
        assert!(BUTTONS.iter().all(|code| PAD_BUTTONS.contains(code)));
        assert!(is_known(0x054c, 0x0ce6) && !is_known(0x045e, 0x0ce6));
        let mut reading =
            Reading { switch: 8, axes: [0.5, 0.0, 0.75, 0.0, 1.0, 0.5], ..Reading::default() };
        reading.buttons[1] = true;
        let describe = |kind| match kind {
            EventKind::PadButton { code, down } => format!("{code}={down}"),
            EventKind::PadAxis { slot, value } => format!("{}={value}", PAD_AXES[slot]),
            other => format!("{other:?}"),
        };
        let changes = reading.changes_since(&Reading::at_rest()).into_iter().map(describe);
        let expected =
            "south=true dpad_up=true dpad_left=true left_y=1 right_x=0.5 right_trigger=1";
        assert_eq!(Vec::from_iter(changes).join(" "), expected);
        assert_eq!(reading.changes_since(&reading), []);
    }
}
