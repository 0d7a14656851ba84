//! One step as its caller gives it, checked, and as the events that lead to it from the one before.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Error, Result, ensure};
use playtrace_media::arrow_cursor;
use playtrace_schemas::{
    KeyCode, Mode, Size,
    recording::{Button, EventKind, MAX_MOVE, PAD_AXES, PAD_BUTTONS},
};

/// What the game showed in one step, besides its picture, and the input that followed.
#[derive(Default)]
pub struct StepArguments {
    pub keys: Vec<String>,
    pub buttons: Vec<String>,
    pub mouse: [f64; 2],
    pub wheel: f64,
    pub pad_buttons: Vec<String>,
    pub pad_axes: BTreeMap<String, f64>,
    pub cursor: Option<[f64; 2]>,
    /// Whether the cursor has only a position. Otherwise the curator draws an arrow there.
    pub is_cursor_undrawn: bool,
    pub mode: Option<String>,
    pub state: BTreeMap<String, f64>,
    pub mark: bool,
    /// Whether the step had input that is left out, so that no model learns to imitate it.
    pub is_input_withheld: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Control {
    Key(String),
    Button(Button),
    Pad(String),
}

/// The default is what holds before an episode.
#[derive(Default)]
pub struct Step {
    held: BTreeSet<Control>,
    mouse: [f64; 2],
    wheel: f64,
    axes: [f64; PAD_AXES.len()],
    pub uses_pad: bool,
    cursor: Option<[f64; 2]>,
    is_cursor_undrawn: bool,
    mode: Option<Mode>,
    state: BTreeMap<String, f64>,
    mark: bool,
    is_input_withheld: bool,
    size: Option<Size>,
}

impl Step {
    pub fn new(given: StepArguments, size: Size, state_slots: &[String]) -> Result<Self> {
        let StepArguments { mouse, wheel, pad_axes, cursor, mut state, mark, .. } = given;
        ensure!(
            mouse.iter().chain([&wheel]).all(|number| number.abs() <= MAX_MOVE),
            "mouse or wheel is not a number, or is far too large; give finite ones"
        );
        ensure!(
            cursor.iter().flatten().all(|fraction| (-1.0..=2.0).contains(fraction)),
            "the cursor is far outside the picture; give fractions of it, not pixels"
        );
        let uses_pad = !given.pad_buttons.is_empty() || !pad_axes.is_empty();
        let mut held = BTreeSet::new();
        for key in given.keys {
            held.insert(Control::Key(key.parse::<KeyCode>().map_err(Error::msg)?.into()));
        }
        for name in given.buttons {
            let index = index_of(&name, "mouse button", &Button::ALL.map(Button::name))?;
            held.insert(Control::Button(Button::ALL[index]));
        }
        for name in given.pad_buttons {
            index_of(&name, "pad button", &PAD_BUTTONS)?;
            held.insert(Control::Pad(name));
        }
        let mut axes = [0.0; PAD_AXES.len()];
        for (name, value) in pad_axes {
            let least = if name.ends_with("trigger") { 0.0 } else { -1.0 };
            ensure!(
                (least..=1.0).contains(&value),
                "the pad's {name} is {value}; give from {least} to 1"
            );
            axes[index_of(&name, "pad axis", &PAD_AXES)?] = value;
        }
        for name in state.keys() {
            index_of(name, "slot of state that the writer was made with", state_slots)?;
        }
        state.retain(|_, value| value.is_finite());
        let mode = given
            .mode
            .map(|name| index_of(&name, "mode", &Mode::ALL.map(Mode::name)))
            .transpose()?;
        let mode = mode.map(|index| Mode::ALL[index]);
        Ok(Self {
            held,
            mouse,
            wheel,
            axes,
            uses_pad,
            cursor,
            is_cursor_undrawn: given.is_cursor_undrawn,
            mode,
            state,
            mark,
            is_input_withheld: given.is_input_withheld,
            size: Some(size),
        })
    }

    /// The events that describe the step's picture.
    pub fn observation(&self, before: &Self) -> Vec<EventKind> {
        let size = self.size.expect("only the default step has no size");
        let mut events = Vec::new();
        if self.size != before.size {
            events.push(EventKind::Geometry { x: 0, y: 0, size });
        }
        if self.cursor.is_some() != before.cursor.is_some() {
            let mut image = arrow_cursor();
            if self.is_cursor_undrawn {
                image.rgba.fill(0);
            }
            events.push(EventKind::Cursor(self.cursor.map(|_| Arc::new(image))));
        }
        if let Some([x, y]) = self.cursor {
            events.push(EventKind::Pointer {
                x: x * f64::from(size.width),
                y: y * f64::from(size.height),
            });
        }
        events.extend((self.mode != before.mode).then_some(EventKind::Mode(self.mode)));
        if self.is_input_withheld != before.is_input_withheld {
            events.push(EventKind::InputWithheld(self.is_input_withheld));
        }
        let names: BTreeSet<&String> = self.state.keys().chain(before.state.keys()).collect();
        for name in names.into_iter().filter(|&name| self.state.get(name) != before.state.get(name))
        {
            events.push(EventKind::State {
                name: name.clone(),
                value: self.state.get(name).copied(),
            });
        }
        events
    }

    /// What was let go in the step before, so that this one does not have it.
    pub fn releases(&self, before: &Self) -> Vec<EventKind> {
        before.held.difference(&self.held).map(|control| control.event(false)).collect()
    }

    pub fn action(&self, before: &Self) -> Vec<EventKind> {
        let mut events: Vec<EventKind> =
            self.held.difference(&before.held).map(|control| control.event(true)).collect();
        let moved = (0..PAD_AXES.len()).filter(|&slot| self.axes[slot] != before.axes[slot]);
        events.extend(moved.map(|slot| EventKind::PadAxis { slot, value: self.axes[slot] }));
        let [dx, dy] = self.mouse;
        events.extend((self.mouse != [0.0; 2]).then_some(EventKind::Motion { dx, dy }));
        events.extend((self.wheel != 0.0).then_some(EventKind::Wheel { dx: 0.0, dy: self.wheel }));
        events.extend(self.mark.then_some(EventKind::Mark));
        events
    }
}

impl Control {
    fn event(&self, down: bool) -> EventKind {
        match self.clone() {
            Self::Key(code) => EventKind::Key { code, down },
            Self::Button(button) => EventKind::Button { button, down },
            Self::Pad(code) => EventKind::PadButton { code, down },
        }
    }
}

fn index_of(name: &str, kind: &str, names: &[impl AsRef<str>]) -> Result<usize> {
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    let index = names.iter().position(|known| *known == name);
    index.with_context(|| format!("{name:?} is no {kind}; choose from {names:?}"))
}
