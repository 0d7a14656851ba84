//! Turns the packets of Windows' Raw Input into events.

use keycode::KeyMapping;
use playtrace_schemas::{
    Size,
    recording::{Button, EventKind},
};

use super::{keys, polled::PositionDeltas};

const ABSOLUTE: u16 = 0x01;
const ON_VIRTUAL_DESKTOP: u16 = 0x02;
/// This undocumented flag says that the position is in pixels already.
const IN_PIXELS: u16 = 0x40;
const ABSOLUTE_RANGE: f64 = 65_535.0;
const WHEEL: u16 = 0x400;
const SIDEWAYS_WHEEL: u16 = 0x800;
const NOTCH: f64 = 120.0;

/// A longer move means that the pen was lifted and put down. This limit and the next are SDL's.
const MAX_PEN_MOVE: f64 = 32.0;
/// A longer move on a remote desktop, as a share of the screen's height, is the game's warp.
const MAX_REMOTE_MOVE: f64 = 1.0 / 6.0;
/// Marks the input that we send, in its extra information.
pub const SENT_BY_US: u32 = 0x706c_6179;
/// The first build of Windows 11 that merges the packets of a listener in the background.
const FIRST_THROTTLING_BUILD: u32 = 22_621;
const DEFAULT_THROTTLE_MS: u32 = 8;

const RELEASE: u16 = 0x01;
const PREFIX_E0: u16 = 0x02;
const PREFIX_E1: u16 = 0x04;
const VIRTUAL_PAUSE: u16 = 0x13;
const VIRTUAL_NUM_LOCK: u16 = 0x90;

#[derive(Default)]
pub struct MousePacket {
    pub flags: u16,
    pub button_flags: u16,
    pub button_data: u16,
    pub x: i32,
    pub y: i32,
    /// Touchpads and injected input have no device.
    pub has_device: bool,
    pub extra_information: u32,
}

impl MousePacket {
    /// Tablets, remote desktops and virtual machines report positions.
    pub fn is_position(&self) -> bool {
        self.flags & ABSOLUTE != 0
    }
}

/// The settings of Windows at the time when a packet arrives.
#[derive(Clone, Copy, Default)]
pub struct System {
    pub swaps_buttons: bool,
    pub is_remote_session: bool,
}

/// Swaps left and right if the system does. The swap is its own inverse, so it serves for sending.
pub fn as_received(button: Button, swaps_buttons: bool) -> Button {
    match button {
        Button::Left if swaps_buttons => Button::Right,
        Button::Right if swaps_buttons => Button::Left,
        other => other,
    }
}

/// Returns how long Windows holds packets back, given its build and the registry's values
/// `RawMouseThrottleEnabled` and `RawMouseThrottleDuration`.
pub fn throttle_ms(build: u32, enabled: Option<u32>, duration_ms: Option<u32>) -> Option<u32> {
    let is_on = build >= FIRST_THROTTLING_BUILD && enabled != Some(0);
    is_on.then(|| duration_ms.unwrap_or(DEFAULT_THROTTLE_MS).clamp(1, 20))
}

/// Reads a mouse packet. `screen` gives the size of the whole virtual desktop if it is called with
/// true, and otherwise that of the primary monitor.
pub fn mouse(
    packet: &MousePacket,
    positions: &mut PositionDeltas,
    System { swaps_buttons, is_remote_session }: System,
    screen: impl Fn(bool) -> Size,
) -> Vec<EventKind> {
    let x = f64::from(packet.x);
    let y = f64::from(packet.y);
    // A packet with only buttons has zeros, even from a device that reports positions.
    let motion = if [x, y] == [0.0; 2] {
        None
    } else if packet.is_position() {
        let Size { width, height } = screen(packet.flags & ON_VIRTUAL_DESKTOP != 0);
        let pixels = |at: f64, side: u32| match packet.flags & IN_PIXELS {
            0 => at * f64::from(side) / ABSOLUTE_RANGE,
            _ => at,
        };
        let longest =
            if is_remote_session { f64::from(height) * MAX_REMOTE_MOVE } else { MAX_PEN_MOVE };
        let is_jump = |kind: &EventKind| match kind {
            EventKind::Motion { dx, dy } => dx.abs().max(dy.abs()) > longest,
            _ => false,
        };
        positions.motion_to([pixels(x, width), pixels(y, height)]).filter(|kind| !is_jump(kind))
    } else {
        Some(EventKind::Motion { dx: x, dy: y })
    };
    // A touchpad's driver has swapped its buttons already.
    let swaps = swaps_buttons && (packet.has_device || packet.extra_information == SENT_BY_US);
    let has = |flag: u16| packet.button_flags & flag != 0;
    let edges = (0..10).filter(|bit| has(1 << bit));
    let buttons = edges.map(|bit| EventKind::Button {
        button: as_received(Button::ALL[bit / 2], swaps),
        down: bit % 2 == 0,
    });
    let notches = f64::from(packet.button_data as i16) / NOTCH;
    let wheels = [(WHEEL, [0.0, notches]), (SIDEWAYS_WHEEL, [notches, 0.0])];
    let turns = wheels.into_iter().filter(|(flag, _)| has(*flag));
    let turns = turns.map(|(_, [dx, dy])| EventKind::Wheel { dx, dy });
    motion.into_iter().chain(buttons).chain(turns).collect()
}

/// Reads a key packet. It goes by the scan code, so that the layout does not matter.
pub fn key(scan_code: u16, flags: u16, virtual_key: u16) -> Option<EventKind> {
    let extended = if flags & PREFIX_E0 == 0 { 0 } else { 0xe000 };
    let scan_code = match (scan_code | extended, virtual_key) {
        (_, VIRTUAL_PAUSE) => 0x45,
        (_, VIRTUAL_NUM_LOCK) => 0xe045,
        _ if flags & PREFIX_E1 != 0 => 0x45,
        // These are the second half of Pause, shifts that the keyboard makes up, and an overrun.
        (0 | 0x45 | 0xe02a | 0xe036 | 0xff, _) => return None,
        (scan_code, _) => scan_code,
    };
    let code = keys::key_code(KeyMapping::Win, scan_code);
    Some(EventKind::Key { code, down: flags & RELEASE == 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(system: System, packets: &[MousePacket]) -> Vec<EventKind> {
        let mut positions = PositionDeltas::default();
        let screen = |whole| Size::new(if whole { 3000 } else { 1500 }, 600);
        packets.iter().flat_map(|packet| mouse(packet, &mut positions, system, screen)).collect()
    }

    #[test]
    fn absolute_packets_are_positions_and_relative_ones_are_counts() {
        // At 4,369 units, a position is 200 pixels into the virtual desktop, or 100 into the screen.
        let at = |flags, x: i32| MousePacket { flags, x, y: 0, ..MousePacket::default() };
        let moved = |is_remote_session, packets: &[MousePacket]| -> Vec<i32> {
            let pixels =
                |kind| if let EventKind::Motion { dx, .. } = kind { dx.round() as i32 } else { 0 };
            let system = System { is_remote_session, ..System::default() };
            read(system, packets).into_iter().map(pixels).collect()
        };
        assert_eq!(moved(false, &[at(0, -7), at(0, 0), at(0, 900)]), [-7, 900]);
        let click = at(3, 0);
        let warp = at(3, 30_000);
        let remote = [at(3, 4369), at(3, 5461), click, at(3, 4369), warp, at(3, 30_437)];
        assert_eq!(moved(true, &remote), [50, -50, 20]);
        let lifted = at(1, 8738);
        assert_eq!(moved(false, &[at(1, 4369), at(1, 4806), lifted, at(1, 8301)]), [10, -10]);
        assert_eq!(moved(false, &[at(0x41, 100), at(0x41, 107), at(0x41, 157)]), [7]);
    }

    #[test]
    fn swapped_buttons_are_stored_as_the_game_receives_them() {
        let stored = |has_device, extra_information| {
            let press = MousePacket { button_flags: 1, ..MousePacket::default() };
            let system = System { swaps_buttons: true, ..System::default() };
            read(system, &[MousePacket { has_device, extra_information, ..press }])
        };
        let pressed = |button| [EventKind::Button { button, down: true }];
        assert_eq!(stored(true, 0), pressed(Button::Right), "from a mouse");
        assert_eq!(stored(false, 0), pressed(Button::Left), "from a touchpad");
        assert_eq!(stored(false, SENT_BY_US), pressed(Button::Right), "injected");
    }

    #[test]
    fn only_windows_11_throttles_and_its_settings_say_by_how_much() {
        assert_eq!(throttle_ms(19_045, None, Some(20)), None);
        assert_eq!(throttle_ms(26_100, None, None), Some(8));
        assert_eq!(throttle_ms(26_100, Some(1), Some(20)), Some(20));
        assert_eq!(throttle_ms(26_100, Some(0), Some(20)), None);
    }

    #[test]
    fn every_button_and_both_directions_of_a_fine_wheel_are_read() {
        let events = |button_flags, data: i16| {
            let packet =
                MousePacket { button_flags, button_data: data as u16, ..Default::default() };
            read(System::default(), &[packet])
        };
        let pressed = Button::ALL.map(|button| EventKind::Button { button, down: true });
        assert_eq!(events(0x155, 0), pressed);
        assert_eq!(events(0x80, 0), [EventKind::Button { button: Button::Back, down: false }]);
        assert_eq!(events(WHEEL, 120), [EventKind::Wheel { dx: 0.0, dy: 1.0 }]);
        assert_eq!(events(WHEEL, -30), [EventKind::Wheel { dx: 0.0, dy: -0.25 }]);
    }

    #[test]
    fn keys_are_named_by_position_whatever_the_layout_calls_them() {
        let event = |code: &str, down| Some(EventKind::Key { code: code.into(), down });
        assert_eq!(key(0x11, 0, 0x57), event("KeyW", true), "on QWERTY");
        assert_eq!(key(0x11, RELEASE, 0x5a), event("KeyW", false), "on AZERTY");
        assert_eq!(key(0x2a, PREFIX_E0, 0xff), None);
        assert_eq!(key(0x1d, PREFIX_E0, 0x11), event("ControlRight", true));
        assert_eq!(key(0x1d, PREFIX_E1, 0x13), event("Pause", true));
        assert_eq!(key(0x45, 0, 0xff), None);
        assert_eq!(key(0x45, 0, 0x90), event("NumLock", true));
    }
}
