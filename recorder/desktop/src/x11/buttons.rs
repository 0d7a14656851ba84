//! The maps that renumber buttons between a device and a program, as a left-handed setting does.
//!
//! Raw events and XTEST both use a device's own numbers. The server then applies that device's map
//! (`xinput set-button-map`), and after it the core pointer's (`xmodmap`).

use anyhow::Result;
use playtrace_schemas::recording::EventKind;
use x11rb::protocol::{xinput::ConnectionExt as _, xproto::ConnectionExt as _};

use super::{
    keys,
    server::{Server, unless_refused},
};

pub struct ButtonMap {
    device: Vec<u8>,
    core: Vec<u8>,
}

impl ButtonMap {
    /// Either map may change at any time, so this is asked for each press.
    pub fn query(server: &Server, device: u16) -> Result<Self> {
        let of_device = server.conn.xinput_get_device_button_mapping(device as u8)?;
        let core = server.conn.get_pointer_mapping()?.reply()?.map;
        let device = unless_refused(of_device.reply())?.map(|reply| reply.map).unwrap_or_default();
        Ok(Self { device, core })
    }

    /// The number that a program receives, which is 0 for a button that is turned off.
    pub fn logical(&self, physical: u8) -> u8 {
        let apply = |number: u8, map: &Vec<u8>| {
            let entry = usize::from(number).checked_sub(1).and_then(|index| map.get(index));
            entry.copied().unwrap_or(number)
        };
        [&self.device, &self.core].into_iter().fold(physical, apply)
    }

    /// The device's button that a program receives as `logical`, if any is.
    pub fn physical(&self, logical: u8) -> Option<u8> {
        (1..=u8::MAX).find(|&physical| self.logical(physical) == logical)
    }

    /// Most games hear smooth scrolling as the wheel's buttons, to which the map applies.
    pub fn scroll(&self, dx: f64, dy: f64) -> EventKind {
        let sideways = if dx < 0.0 { keys::WHEEL_LEFT } else { keys::WHEEL_RIGHT };
        let vertical = if dy < 0.0 { keys::WHEEL_TOWARD } else { keys::WHEEL_AWAY };
        let mut turned = [0.0; 2];
        for (button, notches) in [(sideways, dx.abs()), (vertical, dy.abs())] {
            if let Some(EventKind::Wheel { dx, dy }) = button_or_notch(self.logical(button), true) {
                turned = [turned[0] + dx * notches, turned[1] + dy * notches];
            }
        }
        EventKind::Wheel { dx: turned[0], dy: turned[1] }
    }
}

/// For a listener of the RECORD extension, which hears buttons after only their device's map.
pub struct CorePointer(Server);

impl CorePointer {
    pub fn connect() -> Result<Self> {
        Server::connect(None).map(Self)
    }

    /// `None` also if the display has gone, which the capture of frames reports.
    pub fn as_received(&self, number: u8, down: bool) -> Option<EventKind> {
        let core = self.0.conn.get_pointer_mapping().ok()?.reply().ok()?.map;
        button_or_notch(ButtonMap { device: Vec::new(), core }.logical(number), down)
    }
}

pub fn button_or_notch(number: u8, down: bool) -> Option<EventKind> {
    let notch = |dx, dy| down.then_some(EventKind::Wheel { dx, dy });
    match number {
        keys::WHEEL_AWAY => notch(0.0, 1.0),
        keys::WHEEL_TOWARD => notch(0.0, -1.0),
        keys::WHEEL_LEFT => notch(-1.0, 0.0),
        keys::WHEEL_RIGHT => notch(1.0, 0.0),
        number => keys::button_of(number).map(|button| EventKind::Button { button, down }),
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
