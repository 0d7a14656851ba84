//! The meaning of Raw Input's packets. It calls nothing of Windows, so it is tested everywhere.

use keycode::KeyMapping;
use playtrace_schemas::{
    Size,
    recording::{Button, EventKind},
};

use crate::{keys, polled::Differences};

const ABSOLUTE: u16 = 0x01;
const ON_VIRTUAL_DESKTOP: u16 = 0x02;
/// Undocumented: the position is in pixels already.
const IN_PIXELS: u16 = 0x40;
const ABSOLUTE_RANGE: f64 = 65_535.0;
const WHEEL: u16 = 0x400;
const SIDEWAYS_WHEEL: u16 = 0x800;
const NOTCH: f64 = 120.0;

/// A longer move of a pen is its being lifted and put down. This and the next are SDL's limits.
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

/// What Windows says of itself as a packet arrives.
#[derive(Clone, Copy, Default)]
pub struct System {
    pub swaps_buttons: bool,
    pub is_remote_session: bool,
}

/// Swaps left and right if the system does. That is its own inverse, so it also serves for sending.
pub fn as_received(button: Button, swaps_buttons: bool) -> Button {
    match button {
        Button::Left if swaps_buttons => Button::Right,
        Button::Right if swaps_buttons => Button::Left,
        other => other,
    }
}

/// From the build, and `RawMouseThrottleEnabled` and `RawMouseThrottleDuration` in the registry.
pub fn throttle_ms(build: u32, enabled: Option<u32>, duration_ms: Option<u32>) -> Option<u32> {
    let is_on = build >= FIRST_THROTTLING_BUILD && enabled != Some(0);
    is_on.then(|| duration_ms.unwrap_or(DEFAULT_THROTTLE_MS).clamp(1, 20))
}

/// `screen` gives the size of the virtual desktop if asked with true, else of the primary monitor.
pub fn mouse(
    packet: &MousePacket,
    positions: &mut Differences,
    System { swaps_buttons, is_remote_session }: System,
    screen: impl Fn(bool) -> Size,
) -> Vec<EventKind> {
    let (x, y) = (f64::from(packet.x), f64::from(packet.y));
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
        let is_jump = |what: &EventKind| matches!(what, EventKind::Motion { dx, dy } if dx.abs().max(dy.abs()) > longest);
        positions.motion_to([pixels(x, width), pixels(y, height)]).filter(|what| !is_jump(what))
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
    motion
        .into_iter()
        .chain(buttons)
        .chain(turns.map(|(_, [dx, dy])| EventKind::Wheel { dx, dy }))
        .collect()
}

/// By scan code, so that the layout does not matter.
pub fn key(scan_code: u16, flags: u16, virtual_key: u16) -> Option<EventKind> {
    let extended = if flags & PREFIX_E0 == 0 { 0 } else { 0xe000 };
    let scan_code = match (scan_code | extended, virtual_key) {
        (_, VIRTUAL_PAUSE) => 0x45,
        (_, VIRTUAL_NUM_LOCK) => 0xe045,
        _ if flags & PREFIX_E1 != 0 => 0x45,
        // The second half of Pause, shifts that the keyboard makes up, and an overrun.
        (0 | 0x45 | 0xe02a | 0xe036 | 0xff, _) => return None,
        (scan_code, _) => scan_code,
    };
    Some(EventKind::Key {
        code: keys::code_of(KeyMapping::Win, scan_code),
        down: flags & RELEASE == 0,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(packets: &[MousePacket]) -> Vec<EventKind> {
        read_on(System::default(), packets)
    }

    fn read_on(system: System, packets: &[MousePacket]) -> Vec<EventKind> {
        let mut positions = Differences::default();
        let screen = |whole| Size::new(if whole { 3000 } else { 1500 }, 600);
        packets.iter().flat_map(|packet| mouse(packet, &mut positions, system, screen)).collect()
    }

    #[test]
    fn absolute_packets_are_positions_and_relative_ones_are_counts() {
        // At 4,369 units, a position is 200 pixels into the virtual desktop, or 100 into the screen.
        let at = |flags, x: i32| MousePacket { flags, x, y: 0, ..MousePacket::default() };
        let moved = |is_remote_session, packets: &[MousePacket]| -> Vec<i32> {
            let pixels =
                |what| if let EventKind::Motion { dx, .. } = what { dx.round() as i32 } else { 0 };
            read_on(System { is_remote_session, ..System::default() }, packets)
                .into_iter()
                .map(pixels)
                .collect()
        };
        assert_eq!(moved(false, &[at(0, -7), at(0, 0), at(0, 900)]), [-7, 900]);
        let (click, warp) = (at(3, 0), at(3, 30_000));
        assert_eq!(
            moved(true, &[at(3, 4369), at(3, 5461), click, at(3, 4369), warp, at(3, 30_437)]),
            [50, -50, 20]
        );
        let lifted = at(1, 8738);
        assert_eq!(moved(false, &[at(1, 4369), at(1, 4806), lifted, at(1, 8301)]), [10, -10]);
        assert_eq!(moved(false, &[at(0x41, 100), at(0x41, 107), at(0x41, 157)]), [7]);
    }

    #[test]
    fn swapped_buttons_are_stored_as_the_game_receives_them() {
        let stored = |has_device, extra_information| {
            let packet = MousePacket {
                button_flags: 1,
                has_device,
                extra_information,
                ..Default::default()
            };
            let system = System { swaps_buttons: true, ..System::default() };
            mouse(&packet, &mut Differences::default(), system, |_| Size::new(2, 2)).remove(0)
        };
        let (by_mouse, by_touchpad, by_us) =
            (stored(true, 0), stored(false, 0), stored(false, SENT_BY_US));
        let expected = [Button::Right, Button::Left, Button::Right];
        assert_eq!(
            [by_mouse, by_touchpad, by_us],
            expected.map(|button| EventKind::Button { button, down: true })
        );
    }

    #[test]
    fn only_windows_11_throttles_and_its_settings_say_by_how_much() {
        let settings = [
            (19_045, None, Some(20)),
            (26_100, None, None),
            (26_100, Some(1), Some(20)),
            (26_100, Some(0), Some(20)),
        ];
        let found =
            settings.map(|(build, enabled, duration)| throttle_ms(build, enabled, duration));
        assert_eq!(found, [None, Some(8), Some(20), None]);
    }

    #[test]
    fn every_button_and_both_directions_of_a_fine_wheel_are_read() {
        let with = |button_flags, data: i16| MousePacket {
            button_flags,
            button_data: data as u16,
            ..MousePacket::default()
        };
        let pressed = Button::ALL.map(|button| EventKind::Button { button, down: true });
        assert_eq!(read(&[with(0x155, 0)]), pressed);
        assert_eq!(
            read(&[with(0x80, 0)]),
            [EventKind::Button { button: Button::Back, down: false }]
        );
        let turns = read(&[with(WHEEL, 120), with(WHEEL, -30)]);
        assert_eq!(turns, [1.0, -0.25].map(|dy| EventKind::Wheel { dx: 0.0, dy }));
    }

    #[test]
    fn keys_are_named_by_position_whatever_the_layout_calls_them() {
        let name = |(scan_code, flags, virtual_key)| match key(scan_code, flags, virtual_key) {
            Some(EventKind::Key { code, down }) => {
                format!("{}{code}", if down { '+' } else { '-' })
            }
            _ => "none".into(),
        };
        let (qwerty, azerty) = ((0x11, 0, 0x57), (0x11, RELEASE, 0x5a));
        let odd =
            [(0x1d, PREFIX_E0, 0x11), (0x1d, PREFIX_E1, 0x13), (0x45, 0, 0xff), (0x45, 0, 0x90)];
        let names: Vec<_> =
            [qwerty, azerty, (0x2a, PREFIX_E0, 0xff)].into_iter().chain(odd).map(name).collect();
        assert_eq!(names.join(" "), "+KeyW -KeyW none +ControlRight +Pause none +NumLock");
    }
}
