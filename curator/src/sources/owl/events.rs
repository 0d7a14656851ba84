//! Converts OWL Control's rows to playtrace's events.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use playtrace_schemas::recording::{Button, Event, EventKind, PAD_BUTTONS};
use serde::Deserialize;
use serde_json::Value;

use super::log::Row;
use crate::{
    sources::support::{
        event_log::{MAX_COUNT, WHEEL_NOTCH, report_absolute_motion},
        virtual_keys,
    },
    timeline::RepairLog,
};

const LEFT_TRIGGER: usize = 4;
const RIGHT_TRIGGER: usize = 5;

#[derive(Default)]
pub struct Converter {
    /// The ids of the pads seen so far. A pad's index here is its device number.
    pads: Vec<String>,
    /// While the game lacks the focus, this counts the inputs that are logged all the same.
    pub inputs_since_unfocus: Option<usize>,
    pub repairs: RepairLog,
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
        let bad_arguments = || format!("{event} cannot have the arguments {arguments}");
        let number = |index: usize| arguments[index].as_f64().with_context(bad_arguments);
        let code = || number(0).map(|code| code as u16);
        let down = || arguments[1].as_bool().with_context(bad_arguments);
        let kinds = match &*event {
            "START" => {
                let held = Option::<Held>::deserialize(&arguments["inputs"])
                    .inspect_err(|_| self.repairs.count_unknown("the inputs of START"));
                let held = held.ok().flatten().unwrap_or_default();
                let keys = held.keyboard.into_iter().map(|code| virtual_keys::event(code, true));
                let buttons = held.mouse.into_iter().filter_map(|code| button(code, true));
                let held = keys.chain(buttons).map(|kind| Event::at(t_ns, kind));
                let on_pads = self.held_on_pads(&arguments["inputs"]["gamepads"], t_ns);
                return Ok(held.chain(on_pads).collect());
            }
            "UNFOCUS" => vec![EventKind::Focus(false)],
            "REFOCUS" | "FOCUS" => vec![EventKind::Focus(true)],
            "END" | "VIDEO_START" | "VIDEO_END" | "HOOK_START" => Vec::new(),
            "KEYBOARD" => vec![virtual_keys::event(code()?, down()?)],
            "MOUSE_BUTTON" => Vec::from_iter(button(code()?, down()?)),
            "SCROLL" => {
                vec![EventKind::Wheel { dx: 0.0, dy: number(0)?.clamp(-1e6, 1e6) / WHEEL_NOTCH }]
            }
            "MOUSE_MOVE" => {
                let dx = number(0)?;
                let dy = number(1)?;
                if dx.abs().max(dy.abs()) > MAX_COUNT {
                    report_absolute_motion(&mut self.repairs);
                    return Ok(Vec::new());
                }
                vec![EventKind::Motion { dx, dy }]
            }
            "GAMEPAD_BUTTON" => Vec::from_iter(pad_button(code()?, down()?)),
            "GAMEPAD_BUTTON_VALUE" => Vec::from_iter(trigger(code()?, number(1)?)),
            "GAMEPAD_AXIS" => pad_axis(code()?, number(1)?),
            _ => {
                self.repairs.count_unknown(&event);
                return Ok(Vec::new());
            }
        };
        // Except for triggers, GAMEPAD_BUTTON_VALUE only repeats GAMEPAD_BUTTON, so it is no loss.
        let is_control = ["MOUSE_BUTTON", "GAMEPAD_BUTTON", "GAMEPAD_AXIS"].contains(&&*event);
        if is_control && kinds.is_empty() {
            self.repairs.count_unknown(format!("{event} {}", code()?));
        }
        for kind in &kinds {
            self.inputs_since_unfocus = match kind {
                EventKind::Focus(has_focus) => (!has_focus).then_some(0),
                _ => self.inputs_since_unfocus.map(|inputs| inputs + 1),
            };
        }
        let device = event.starts_with("GAMEPAD").then(|| self.pad_number(&arguments[2]));
        Ok(kinds.into_iter().map(|kind| Event { device, ..Event::at(t_ns, kind) }).collect())
    }

    fn held_on_pads(&mut self, pads: &Value, t_ns: i64) -> Vec<Event> {
        let mut events = Vec::new();
        for (id, state) in pads.as_object().into_iter().flatten() {
            let HeldOnPad { digital, analog, axis } = HeldOnPad::deserialize(state)
                .inspect_err(|_| self.repairs.count_unknown("a gamepad in START"))
                .unwrap_or_default();
            let device = Some(self.pad_number(&id.as_str().into()));
            let buttons = digital.into_iter().filter_map(|code| pad_button(code, true));
            let triggers = analog.into_iter().filter_map(|(code, value)| trigger(code, value));
            let axes = axis.into_iter().flat_map(|(code, value)| pad_axis(code, value));
            let kinds = buttons.chain(triggers).chain(axes);
            events.extend(kinds.map(|kind| Event { device, ..Event::at(t_ns, kind) }));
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

fn button(code: u16, down: bool) -> Option<EventKind> {
    let index = [1, 2, 4, 5, 6].iter().position(|&known| known == code)?;
    Some(EventKind::Button { button: Button::ALL[index], down })
}

/// OWL Control numbers a pad's buttons from 1, in the order of `PAD_BUTTONS`.
fn pad_button(code: u16, down: bool) -> Option<EventKind> {
    let name = PAD_BUTTONS.get(usize::from(code).checked_sub(1)?)?;
    Some(EventKind::PadButton { code: (*name).into(), down })
}

fn trigger(code: u16, value: f64) -> Option<EventKind> {
    let slots = [(9, LEFT_TRIGGER), (10, RIGHT_TRIGGER)];
    slots.into_iter().find(|(known, _)| *known == code).map(|(_, slot)| axis(slot, value))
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
