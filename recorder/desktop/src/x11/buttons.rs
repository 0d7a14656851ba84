//! X's button numbers, and the maps that change them on the way, as a left-handed setting does.
//!
//! Raw events and XTEST both use a device's own numbers. The server then applies that device's map
//! (`xinput set-button-map`), and after it the core pointer's (`xmodmap`).

use anyhow::Result;
use playtrace_schemas::recording::{Button, EventKind};
use x11rb::protocol::{xinput::ConnectionExt as _, xproto::ConnectionExt as _};

use super::server::{Server, unless_refused};

/// The number of each of [`Button::ALL`].
pub const BUTTON_NUMBERS: [u8; 5] = [1, 3, 2, 8, 9];
pub const WHEEL_AWAY: u8 = 4;
pub const WHEEL_TOWARD: u8 = 5;
pub const WHEEL_LEFT: u8 = 6;
pub const WHEEL_RIGHT: u8 = 7;

pub struct ButtonMap {
    device: Vec<u8>,
    core: Vec<u8>,
}

impl ButtonMap {
    /// Reads both maps. Either may change at any time, so this is called for each press.
    pub fn query(server: &Server, device: u16) -> Result<Self> {
        let device_map = server.conn.xinput_get_device_button_mapping(device as u8)?;
        let core = server.conn.get_pointer_mapping()?.reply()?.map;
        let device = unless_refused(device_map.reply())?.map(|reply| reply.map).unwrap_or_default();
        Ok(Self { device, core })
    }

    /// Returns the number that a program receives, which is 0 for a button that is turned off.
    pub fn logical(&self, physical: u8) -> u8 {
        let apply = |number: u8, map: &Vec<u8>| {
            let entry = usize::from(number).checked_sub(1).and_then(|index| map.get(index));
            entry.copied().unwrap_or(number)
        };
        [&self.device, &self.core].into_iter().fold(physical, apply)
    }

    /// Returns the device's button that a program receives as `logical`, if there is one.
    pub fn physical(&self, logical: u8) -> Option<u8> {
        (1..=u8::MAX).find(|&physical| self.logical(physical) == logical)
    }

    /// Maps smooth scrolling, which most games receive as presses of the wheel's buttons.
    pub fn scroll(&self, dx: f64, dy: f64) -> EventKind {
        let sideways = if dx < 0.0 { WHEEL_LEFT } else { WHEEL_RIGHT };
        let vertical = if dy < 0.0 { WHEEL_TOWARD } else { WHEEL_AWAY };
        let mut turned = [0.0; 2];
        for (button, notches) in [(sideways, dx.abs()), (vertical, dy.abs())] {
            if let Some(EventKind::Wheel { dx, dy }) = button_or_notch(self.logical(button), true) {
                turned = [turned[0] + dx * notches, turned[1] + dy * notches];
            }
        }
        EventKind::Wheel { dx: turned[0], dy: turned[1] }
    }
}

/// Applies the core pointer's map, which the RECORD extension leaves out of the buttons it reports.
/// It also returns `None` if the display has gone, which the capture thread reports.
pub fn through_core_map(server: &Server, number: u8, down: bool) -> Option<EventKind> {
    let core = server.conn.get_pointer_mapping().ok()?.reply().ok()?.map;
    button_or_notch(ButtonMap { device: Vec::new(), core }.logical(number), down)
}

pub fn button_or_notch(number: u8, down: bool) -> Option<EventKind> {
    let notch = |dx, dy| down.then_some(EventKind::Wheel { dx, dy });
    match number {
        WHEEL_AWAY => notch(0.0, 1.0),
        WHEEL_TOWARD => notch(0.0, -1.0),
        WHEEL_LEFT => notch(-1.0, 0.0),
        WHEEL_RIGHT => notch(1.0, 0.0),
        _ => {
            let index = BUTTON_NUMBERS.iter().position(|&known| known == number)?;
            Some(EventKind::Button { button: Button::ALL[index], down })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_devices_map_applies_before_the_core_pointers() {
        let map = ButtonMap { device: vec![2, 1, 3, 0], core: vec![3, 2, 1] };
        assert_eq!([1, 2, 3, 4, 9].map(|physical| map.logical(physical)), [2, 3, 1, 0, 9]);
        assert_eq!([3, 4].map(|logical| map.physical(logical)), [Some(2), None]);
        let reversed = ButtonMap { device: Vec::new(), core: vec![1, 2, 3, 5, 4] };
        assert_eq!(reversed.scroll(0.5, 0.25), EventKind::Wheel { dx: 0.5, dy: -0.25 });
    }
}
