//! A gamepad that the kernel makes up, through Linux's uinput. It reports what a wired Xbox 360 pad
//! does, since every game knows that one.

use anyhow::Result;
use playtrace_schemas::recording::PAD_AXES;

/// The pad is unplugged when this is dropped.
pub struct VirtualPad {
    #[cfg(target_os = "linux")]
    device: evdev::uinput::VirtualDevice,
}

/// The buttons that a pad can be told to hold, with the kernel's code of each. The Xbox driver gives
/// the codes of north and west by their letters, and not by their places.
const BUTTONS: [(&str, u16); 10] = [
    ("south", 0x130),
    ("east", 0x131),
    ("west", 0x133),
    ("north", 0x134),
    ("left_bumper", 0x136),
    ("right_bumper", 0x137),
    ("select", 0x13a),
    ("start", 0x13b),
    ("left_stick", 0x13d),
    ("right_stick", 0x13e),
];
/// These are held by moving an axis.
const AXIS_BUTTONS: [&str; 6] =
    ["left_trigger", "right_trigger", "dpad_left", "dpad_right", "dpad_up", "dpad_down"];

impl VirtualPad {
    /// Whether the pad can hold this button. It never holds `guide`, which leaves the game.
    pub fn has_button(name: &str) -> bool {
        BUTTONS.iter().any(|(known, _)| *known == name) || AXIS_BUTTONS.contains(&name)
    }
}

#[cfg(not(target_os = "linux"))]
impl VirtualPad {
    pub fn plug_in() -> Result<Self> {
        anyhow::bail!("only Linux has a virtual gamepad")
    }

    pub fn set(&mut self, _held: &[String], _axes: [f32; PAD_AXES.len()]) -> Result<()> {
        unreachable!("no pad can be plugged in")
    }
}

#[cfg(target_os = "linux")]
mod uinput {
    use anyhow::Context;
    use evdev::{
        AbsInfo, AbsoluteAxisCode as Axis, AttributeSet, BusType, EventType, InputEvent, InputId,
        KeyCode, UinputAbsSetup, uinput::VirtualDevice,
    };

    use super::{BUTTONS, PAD_AXES, Result, VirtualPad};

    const STICK: i32 = i16::MAX as i32;
    const TRIGGER: i32 = u8::MAX as i32;
    /// Each axis with its least and greatest value: those of [`PAD_AXES`], and then the d-pad.
    const AXES: [(Axis, i32, i32); 8] = [
        (Axis::ABS_X, -STICK - 1, STICK),
        (Axis::ABS_Y, -STICK - 1, STICK),
        (Axis::ABS_RX, -STICK - 1, STICK),
        (Axis::ABS_RY, -STICK - 1, STICK),
        (Axis::ABS_Z, 0, TRIGGER),
        (Axis::ABS_RZ, 0, TRIGGER),
        (Axis::ABS_HAT0X, -1, 1),
        (Axis::ABS_HAT0Y, -1, 1),
    ];

    impl VirtualPad {
        pub fn plug_in() -> Result<Self> {
            // Programs number the buttons in order, so the pad needs `guide` although it is never held.
            let buttons = BUTTONS.iter().map(|(_, code)| KeyCode(*code)).chain([KeyCode::BTN_MODE]);
            let mut builder = VirtualDevice::builder()
                .context(
                    "/dev/uinput cannot be opened; run `sudo modprobe uinput`, and give your user \
                     access to it, as the package steam-devices does",
                )?
                .name("playtrace virtual pad")
                .input_id(InputId::new(BusType::BUS_USB, 0x045e, 0x028e, 0x0114))
                .with_keys(&AttributeSet::from_iter(buttons))?;
            for (axis, least, greatest) in AXES {
                let range = AbsInfo::new(0, least, greatest, 0, 0, 0);
                builder = builder.with_absolute_axis(&UinputAbsSetup::new(axis, range))?;
            }
            Ok(Self { device: builder.build()? })
        }

        /// Holds the pad's buttons that are among `held`, and puts its axes at `axes`. The kernel
        /// passes on only what has changed.
        pub fn set(&mut self, held: &[String], axes: [f32; PAD_AXES.len()]) -> Result<()> {
            let is_held = |name: &str| held.iter().any(|held| held == name);
            let amount = |name| f32::from(is_held(name));
            let [left_x, left_y, right_x, right_y, left_trigger, right_trigger] = axes;
            let values = [
                left_x,
                -left_y,
                right_x,
                -right_y,
                left_trigger.max(amount("left_trigger")),
                right_trigger.max(amount("right_trigger")),
                amount("dpad_right") - amount("dpad_left"),
                amount("dpad_down") - amount("dpad_up"),
            ];
            let moves = AXES.iter().zip(values).map(|(&(axis, least, greatest), value)| {
                let value = ((value * greatest as f32).round() as i32).clamp(least, greatest);
                InputEvent::new(EventType::ABSOLUTE.0, axis.0, value)
            });
            let presses = BUTTONS
                .map(|(name, code)| InputEvent::new(EventType::KEY.0, code, is_held(name).into()));
            Ok(self.device.emit(&Vec::from_iter(moves.chain(presses)))?)
        }
    }
}
