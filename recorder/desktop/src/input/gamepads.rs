//! Reads gamepads through gilrs, which maps every model onto one layout. On Windows, gilrs sees
//! only XInput pads, so PlayStation pads are read separately.

use anyhow::{Result, anyhow};
use gilrs::{
    Axis, Button, EventType, Filter, Gamepad, GamepadId, Gilrs, GilrsBuilder,
    ev::filter::axis_dpad_to_button,
};
use playtrace_schemas::recording::{Event, EventKind};

use crate::system::clock;
#[cfg(windows)]
use crate::win32::playstation::PlayStationPads;

/// Gamepads are numbered from above the ids that any back end gives its keyboards and mice.
const FIRST_DEVICE: u16 = 1000;

pub struct Gamepads {
    gilrs: Gilrs,
    has_listed: bool,
    #[cfg(windows)]
    playstation: PlayStationPads,
}

impl Gamepads {
    pub fn open() -> Result<Self> {
        // The default filters would store the first quarter of a stick's travel as none.
        let gilrs = GilrsBuilder::new()
            .with_force_feedback(false)
            .with_default_filters(false)
            .set_update_state(false)
            .build();
        Ok(Self {
            gilrs: gilrs.map_err(|cause| anyhow!("{cause}"))?,
            has_listed: false,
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

    /// Drops the pending events. The next poll lists the connected pads again.
    pub fn reset(&mut self) {
        while self.next_event().is_some() {}
        self.has_listed = false;
        #[cfg(windows)]
        std::mem::take(&mut self.playstation);
    }

    fn next_event(&mut self) -> Option<gilrs::Event> {
        let event = self.gilrs.next_event().filter_ev(&axis_dpad_to_button, &mut self.gilrs);
        event.inspect(|event| self.gilrs.update(event))
    }

    /// Appends the pending events, without waiting. The first call also lists the connected pads.
    pub fn poll(&mut self, events: &mut Vec<Event>) {
        #[cfg(windows)]
        self.playstation.poll(events);
        let device = |id: GamepadId| Some(FIRST_DEVICE + usize::from(id) as u16);
        if !std::mem::replace(&mut self.has_listed, true) {
            for (id, pad) in self.gilrs.gamepads() {
                let event = Event::at(clock::now_ns(), connection_event(pad));
                events.push(Event { device: device(id), ..event });
            }
        }
        while let Some(gilrs::Event { id, event, time, .. }) = self.next_event() {
            let kind = match event {
                EventType::Connected => Some(connection_event(self.gilrs.gamepad(id))),
                EventType::Disconnected => Some(EventKind::Pad(None)),
                EventType::ButtonPressed(button, _) => button_event(button, true),
                EventType::ButtonReleased(button, _) => button_event(button, false),
                EventType::ButtonChanged(button, value, _) => trigger_event(button, value),
                EventType::AxisChanged(axis, value, _) => stick_event(axis, value),
                _ => None,
            };
            let (t_ns, received_ns) = clock::event_and_receipt_ns(time);
            events.extend(kind.map(|kind| Event { t_ns, received_ns, device: device(id), kind }));
        }
    }
}

fn connection_event(pad: Gamepad) -> EventKind {
    EventKind::Pad(Some(pad.name().into()))
}

fn button_event(button: Button, down: bool) -> Option<EventKind> {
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
fn trigger_event(button: Button, value: f32) -> Option<EventKind> {
    let triggers = [Button::LeftTrigger2, Button::RightTrigger2];
    let trigger = triggers.iter().position(|&trigger| trigger == button)?;
    Some(EventKind::PadAxis { slot: 4 + trigger, value: value.into() })
}

fn stick_event(axis: Axis, value: f32) -> Option<EventKind> {
    let sticks = [Axis::LeftStickX, Axis::LeftStickY, Axis::RightStickX, Axis::RightStickY];
    let slot = sticks.iter().position(|&stick| stick == axis)?;
    Some(EventKind::PadAxis { slot, value: value.into() })
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::recording::PAD_AXES;

    use super::*;

    #[test]
    fn each_control_has_the_slot_that_the_corpus_names() {
        let name = |kind| match kind {
            Some(EventKind::PadAxis { slot, .. }) => PAD_AXES[slot],
            _ => "none",
        };
        let sticks = [Axis::LeftStickY, Axis::RightStickX, Axis::DPadX];
        assert_eq!(sticks.map(|axis| name(stick_event(axis, 1.0))), ["left_y", "right_x", "none"]);
        let buttons = [Button::LeftTrigger2, Button::RightTrigger2, Button::RightTrigger];
        let names = buttons.map(|button| name(trigger_event(button, 1.0)));
        assert_eq!(names, ["left_trigger", "right_trigger", "none"]);
    }
}
