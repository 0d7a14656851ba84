//! The maps that renumber buttons between a device and a program, as a left-handed setting does.
//!
//! Raw events and XTEST both use a device's own numbers. The server then applies that device's map
//! (`xinput set-button-map`), and after it the core pointer's (`xmodmap`).

use anyhow::Result;
use x11rb::protocol::{xinput::ConnectionExt as _, xproto::ConnectionExt as _};

use super::server::{Server, unless_refused};

#[derive(Default)]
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_devices_map_applies_before_the_core_pointers() {
        let map = ButtonMap { device: vec![2, 1, 3, 0], core: vec![3, 2, 1] };
        assert_eq!([1, 2, 3, 4, 9].map(|physical| map.logical(physical)), [2, 3, 1, 0, 9]);
        assert_eq!([3, 4].map(|logical| map.physical(logical)), [Some(2), None]);
    }
}
