//! OWL Control's events as ours.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use playtrace_schemas::recording::{Button, Event, EventKind, PAD_BUTTONS};
use serde::Deserialize;
use serde_json::Value;

use super::log::Row;
use crate::{
    features::table::ABSOLUTE_MOTION,
    sources::{MAX_COUNT, virtual_keys},
    timeline::Repairs,
};

const WHEEL_NOTCH: f64 = 120.0;
const LEFT_TRIGGER: usize = 4;
const RIGHT_TRIGGER: usize = 5;

#[derive(Default)]
pub struct Converter {
    /// Their places are the devices' numbers.
    pads: Vec<String>,
    /// While the game lacks the focus, the inputs that have been logged all the same.
    pub inputs_since_unfocus: Option<usize>,
    pub repairs: Repairs,
}

/// What is down as the recording starts.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Held {
    keyboard: Vec<u16>,
    mouse: Vec<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HeldOnPad {
    digital: Vec<u16>,
    analog: BTreeMap<u16, f64>,
    axis: BTreeMap<u16, f64>,
}

impl Converter {
    pub fn convert(&mut self, Row { t_ns, event, arguments }: Row) -> Result<Vec<Event>> {
        let lacking = || format!("{event} cannot have the arguments {arguments}");
        let number = |index: usize| arguments[index].as_f64().with_context(lacking);
        let code = || number(0).map(|code| code as u16);
        let down = || arguments[1].as_bool().with_context(lacking);
        let whats = match &*event {
            "START" => {
                let held = Option::<Held>::deserialize(&arguments["inputs"])
                    .inspect_err(|_| self.repairs.lose_unknown("the inputs of START"));
                let held = held.ok().flatten().unwrap_or_default();
                let keys = held.keyboard.into_iter().map(|code| key(code, true));
                let buttons = held.mouse.into_iter().filter_map(|code| button(code, true));
                let held = keys.chain(buttons).map(|what| Event::at(t_ns, what));
                return Ok(held
                    .chain(self.held_on_pads(&arguments["inputs"]["gamepads"], t_ns))
                    .collect());
            }
            "UNFOCUS" => vec![EventKind::Focus(false)],
            "REFOCUS" | "FOCUS" => vec![EventKind::Focus(true)],
            "END" | "VIDEO_START" | "VIDEO_END" | "HOOK_START" => Vec::new(),
            "KEYBOARD" => vec![key(code()?, down()?)],
            "MOUSE_BUTTON" => Vec::from_iter(button(code()?, down()?)),
            "SCROLL" => {
                vec![EventKind::Wheel { dx: 0.0, dy: number(0)?.clamp(-1e6, 1e6) / WHEEL_NOTCH }]
            }
            "MOUSE_MOVE" => {
                let (dx, dy) = (number(0)?, number(1)?);
                let is_absolute = dx.abs().max(dy.abs()) > MAX_COUNT;
                let explanation = "it has positions in place of motion; moves left out";
                self.repairs.lose(ABSOLUTE_MOTION, is_absolute.into(), explanation);
                Vec::from_iter((!is_absolute).then_some(EventKind::Motion { dx, dy }))
            }
            "GAMEPAD_BUTTON" => Vec::from_iter(pad_button(code()?, down()?)),
            "GAMEPAD_BUTTON_VALUE" => Vec::from_iter(trigger(code()?, number(1)?)),
            "GAMEPAD_AXIS" => pad_axis(code()?, number(1)?),
            _ => {
                self.repairs.lose_unknown(&event);
                return Ok(Vec::new());
            }
        };
        // Only a trigger's value says more than the button's own event does.
        let is_control = ["MOUSE_BUTTON", "GAMEPAD_BUTTON", "GAMEPAD_AXIS"].contains(&&*event);
        if is_control && whats.is_empty() {
            self.repairs.lose_unknown(format!("{event} {}", code()?));
        }
        for what in &whats {
            self.inputs_since_unfocus = match what {
                EventKind::Focus(has_focus) => (!has_focus).then_some(0),
                _ => self.inputs_since_unfocus.map(|inputs| inputs + 1),
            };
        }
        let device = event.starts_with("GAMEPAD").then(|| self.pad_number(&arguments[2]));
        Ok(whats.into_iter().map(|what| Event { device, ..Event::at(t_ns, what) }).collect())
    }

    fn held_on_pads(&mut self, pads: &Value, t_ns: i64) -> Vec<Event> {
        let mut events = Vec::new();
        for (id, state) in pads.as_object().into_iter().flatten() {
            let held = HeldOnPad::deserialize(state)
                .inspect_err(|_| self.repairs.lose_unknown("a gamepad in START"));
            let (HeldOnPad { digital, analog, axis }, device) =
                (held.unwrap_or_default(), Some(self.pad_number(&id.as_str().into())));
            let buttons = digital.into_iter().filter_map(|code| pad_button(code, true));
            let triggers = analog.into_iter().filter_map(|(code, value)| trigger(code, value));
            let whats = buttons
                .chain(triggers)
                .chain(axis.into_iter().flat_map(|(code, value)| pad_axis(code, value)));
            events.extend(whats.map(|what| Event { device, ..Event::at(t_ns, what) }));
        }
        events
    }

    fn pad_number(&mut self, id: &Value) -> u16 {
        let id = id.to_string();
        let known = self.pads.iter().position(|pad| *pad == id);
        known.unwrap_or_else(|| {
            self.pads.push(id);
            self.pads.len() - 1
        }) as u16
    }
}

fn key(virtual_key: u16, down: bool) -> EventKind {
    EventKind::Key { code: virtual_keys::code(virtual_key), down }
}

fn button(code: u16, down: bool) -> Option<EventKind> {
    let index = [1, 2, 4, 5, 6].iter().position(|&known| known == code)?;
    Some(EventKind::Button { button: Button::ALL[index], down })
}

/// They are numbered from 1, in the order of our own names.
fn pad_button(code: u16, down: bool) -> Option<EventKind> {
    let name = PAD_BUTTONS.get(usize::from(code).checked_sub(1)?)?;
    Some(EventKind::PadButton { code: (*name).into(), down })
}

fn trigger(code: u16, value: f64) -> Option<EventKind> {
    let (_, slot) =
        [(9, LEFT_TRIGGER), (10, RIGHT_TRIGGER)].into_iter().find(|(known, _)| *known == code)?;
    Some(axis(slot, value))
}

fn pad_axis(code: u16, value: f64) -> Vec<EventKind> {
    let dpad = |negative: &str, positive: &str| {
        let sides = [(negative, value < -0.5), (positive, value > 0.5)];
        sides.map(|(code, down)| EventKind::PadButton { code: code.into(), down }).into()
    };
    match code {
        1 | 2 => vec![axis(usize::from(code) - 1, value)],
        4 | 5 => vec![axis(usize::from(code) - 2, value)],
        3 => vec![axis(LEFT_TRIGGER, value.max(0.0))],
        6 => vec![axis(RIGHT_TRIGGER, value.max(0.0))],
        7 => dpad("dpad_left", "dpad_right"),
        8 => dpad("dpad_down", "dpad_up"),
        _ => Vec::new(),
    }
}

fn axis(slot: usize, value: f64) -> EventKind {
    EventKind::PadAxis { slot, value: value.clamp(-1.0, 1.0) }
}
