//! Gamepads, through gilrs, which maps every model onto one layout. On Windows it sees only
//! XInput pads, so PlayStation pads are read beside it.

use anyhow::{Result, anyhow};
use gilrs::{
    Axis, Button, EventType, Filter, GamepadId, Gilrs, GilrsBuilder,
    ev::filter::axis_dpad_to_button,
};
use playtrace_schemas::recording::{Event, EventKind};

use crate::clock;
#[cfg(windows)]
use crate::win32::PlayStationPads;

/// Above the ids that any back end gives its keyboards and mice.
const FIRST_DEVICE: u16 = 1000;

pub struct Pads {
    gilrs: Gilrs,
    greeted: bool,
    #[cfg(windows)]
    playstation: PlayStationPads,
}

impl Pads {
    pub fn open() -> Result<Self> {
        // Its default filters would store the first quarter of a stick's travel as none.
        let gilrs = GilrsBuilder::new()
            .with_force_feedback(false)
            .with_default_filters(false)
            .set_update_state(false)
            .build();
        Ok(Self {
            gilrs: gilrs.map_err(|cause| anyhow!("{cause}"))?,
            greeted: false,
            #[cfg(windows)]
            playstation: PlayStationPads::default(),
        })
    }

    pub fn names(&self) -> Vec<String> {
        let names = self.gilrs.gamepads().map(|(_, pad)| pad.name().into());
        #[cfg(windows)]
        let names = names.chain(PlayStationPads::names());
        names.collect()
    }

    /// Forgets what has happened. The next poll is like the first.
    pub fn start_afresh(&mut self) {
        while self.next_event().is_some() {}
        self.greeted = false;
        #[cfg(windows)]
        std::mem::take(&mut self.playstation);
    }

    fn next_event(&mut self) -> Option<gilrs::Event> {
        let event = self.gilrs.next_event().filter_ev(&axis_dpad_to_button, &mut self.gilrs);
        event.inspect(|event| self.gilrs.update(event))
    }

    /// Appends what happened, without waiting. The first call also gives the pads that are there.
    pub fn poll(&mut self, events: &mut Vec<Event>) {
        #[cfg(windows)]
        self.playstation.poll(events);
        let device = |id: GamepadId| Some(FIRST_DEVICE + usize::from(id) as u16);
        if !std::mem::replace(&mut self.greeted, true) {
            events.extend(self.gilrs.gamepads().map(|(id, pad)| Event {
                device: device(id),
                ..Event::at(clock::now_ns(), EventKind::Pad(Some(pad.name().into())))
            }));
        }
        while let Some(gilrs::Event { id, event, time, .. }) = self.next_event() {
            let what = match event {
                EventType::Connected => {
                    Some(EventKind::Pad(Some(self.gilrs.gamepad(id).name().into())))
                }
                EventType::Disconnected => Some(EventKind::Pad(None)),
                EventType::ButtonPressed(button, _) => pressed(button, true),
                EventType::ButtonReleased(button, _) => pressed(button, false),
                EventType::ButtonChanged(button, value, _) => pulled(button, value),
                EventType::AxisChanged(axis, value, _) => tilted(axis, value),
                _ => None,
            };
            let (t_ns, received_ns) = clock::event_and_receipt_ns(time);
            events.extend(what.map(|what| Event {
                t_ns,
                received_ns,
                device: device(id),
                kind: what,
            }));
        }
    }
}

fn pressed(button: Button, down: bool) -> Option<EventKind> {
    let code = match button {
        Button::South => "south",
        Button::East => "east",
        Button::North => "north",
        Button::West => "west",
        Button::C => "pad_c",
        Button::Z => "pad_z",
        Button::LeftTrigger => "left_bumper",
        Button::RightTrigger => "right_bumper",
        Button::LeftTrigger2 => "left_trigger",
        Button::RightTrigger2 => "right_trigger",
        Button::Select => "select",
        Button::Start => "start",
        Button::Mode => "guide",
        Button::LeftThumb => "left_stick",
        Button::RightThumb => "right_stick",
        Button::DPadUp => "dpad_up",
        Button::DPadDown => "dpad_down",
        Button::DPadLeft => "dpad_left",
        Button::DPadRight => "dpad_right",
        Button::Unknown => return None,
    };
    Some(EventKind::PadButton { code: code.into(), down })
}

/// gilrs reports triggers as buttons with a value.
fn pulled(button: Button, value: f32) -> Option<EventKind> {
    let trigger =
        [Button::LeftTrigger2, Button::RightTrigger2].iter().position(|&t| t == button)?;
    Some(EventKind::PadAxis { slot: 4 + trigger, value: value.into() })
}

fn tilted(axis: Axis, value: f32) -> Option<EventKind> {
    let sticks = [Axis::LeftStickX, Axis::LeftStickY, Axis::RightStickX, Axis::RightStickY];
    Some(EventKind::PadAxis {
        slot: sticks.iter().position(|&stick| stick == axis)?,
        value: value.into(),
    })
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::recording::PAD_AXES;

    use super::*;

    #[test]
    fn each_control_has_the_slot_that_the_corpus_names() {
        let name = |what| match what {
            Some(EventKind::PadAxis { slot, .. }) => PAD_AXES[slot],
            _ => "none",
        };
        let sticks = [Axis::LeftStickY, Axis::RightStickX, Axis::DPadX];
        assert_eq!(sticks.map(|axis| name(tilted(axis, 1.0))), ["left_y", "right_x", "none"]);
        let buttons = [Button::LeftTrigger2, Button::RightTrigger2, Button::RightTrigger];
        let names = buttons.map(|button| name(pulled(button, 1.0)));
        assert_eq!(names, ["left_trigger", "right_trigger", "none"]);
    }
}
