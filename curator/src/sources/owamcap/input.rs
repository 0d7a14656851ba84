//! The keyboard's and mouse's topics as our events.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use playtrace_schemas::{
    MILLISECOND_NS, SECOND_NS,
    recording::{Button, Event, EventKind, MAX_MOVE},
};
use serde::Deserialize;

use super::messages::{Message, Topic};
use crate::{
    features::table::{ABSOLUTE_MOTION, MOTION_FROM_POINTER},
    sources::{MAX_COUNT, virtual_keys},
    timeline::Repairs,
};

const BUTTON_NAMES: [&str; 5] = ["left", "right", "middle", "x1", "x2"];
const ABSOLUTE: u16 = 1;
const WHEEL: u16 = 0x400;
const WHEEL_NOTCH: f64 = 120.0;
/// A poll of the keyboard may have begun this long before it was logged.
const POLL_NS: i64 = 200 * MILLISECOND_NS;
const KEY_C: u16 = 0x43;
const CONTROLS: [u16; 3] = [0x11, 0xa2, 0xa3];
/// A poll lists a modifier both with and without its side.
const UNSIDED: [u16; 3] = [0x10, 0x11, 0x12];

#[derive(Deserialize)]
struct Key {
    event_type: String,
    vk: u16,
    timestamp: Option<i64>,
}

#[derive(Deserialize)]
struct KeyboardState {
    #[serde(alias = "pressed_vk_list")]
    buttons: Vec<u16>,
}

#[derive(Deserialize)]
struct Mouse {
    event_type: String,
    x: f64,
    y: f64,
    button: Option<String>,
    pressed: Option<bool>,
    dy: Option<f64>,
    timestamp: Option<i64>,
}

#[derive(Deserialize)]
struct MouseState {
    x: f64,
    y: f64,
    buttons: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawMouse {
    last_x: Option<f64>,
    last_y: Option<f64>,
    /// Before 0.5.5 these were the motion, and the flags were in `button_data`.
    dx: Option<f64>,
    dy: Option<f64>,
    us_flags: u16,
    button_flags: u16,
    button_data: i32,
    timestamp: Option<i64>,
}

impl RawMouse {
    /// `None` in a schema that has other names for it.
    fn motion(&self) -> Option<[f64; 2]> {
        let (dx, dy) = (self.dx.or(self.last_x), self.dy.or(self.last_y));
        dx.or(dy).map(|_| [dx.unwrap_or(0.0), dy.unwrap_or(0.0)])
    }

    /// Before 0.5.5 a position has no flag, and only its size gives it away.
    fn is_position(&self) -> bool {
        let is_huge = self.motion().is_some_and(|[x, y]| x.max(y) > MAX_COUNT);
        self.us_flags & ABSOLUTE != 0 || self.dx.is_some() && is_huge
    }
}

/// What a first reading of the whole log tells about how to read it. Clicks and the wheel are on
/// both of the mouse's topics, and must count once.
#[derive(Default)]
pub struct Outline {
    has_raw_motion: bool,
    has_raw_wheel: bool,
    has_clicks: bool,
    /// The keys that are down at the end, and since when.
    held: BTreeMap<u16, i64>,
}

impl Outline {
    pub fn add(&mut self, message: &Message) -> Result<()> {
        match message.topic {
            Topic::RawMouse if !(self.has_raw_wheel && self.has_raw_motion) => {
                let raw: RawMouse = message.parse()?;
                self.has_raw_motion |=
                    !raw.is_position() && raw.motion().is_some_and(|it| it != [0.0; 2]);
                self.has_raw_wheel |= raw.dx.is_none() && raw.button_flags & WHEEL != 0;
            }
            Topic::Mouse if !self.has_clicks => {
                self.has_clicks = message.parse::<Mouse>()?.event_type == "click"
            }
            Topic::Keyboard => drop(note_key(&mut self.held, &message.parse()?, message.log_ns)),
            _ => {}
        }
        Ok(())
    }

    /// ocap is stopped by Ctrl+C, which it logs like any input.
    fn is_stop_shortcut(&self, key: u16, log_ns: i64) -> bool {
        let ends_so = self.held.contains_key(&KEY_C)
            && CONTROLS.iter().any(|key| self.held.contains_key(key));
        let is_last_hold = self.held.get(&key).is_some_and(|&since_ns| log_ns >= since_ns);
        ends_so && is_last_hold && (key == KEY_C || CONTROLS.contains(&key))
    }
}

/// Returns whether the key is now down.
fn note_key(held: &mut BTreeMap<u16, i64>, key: &Key, log_ns: i64) -> bool {
    if key.event_type == "press" {
        held.entry(key.vk).or_insert(log_ns);
    } else {
        held.remove(&key.vk);
    }
    held.contains_key(&key.vk)
}

#[derive(Default)]
pub struct Converter {
    outline: Outline,
    held: BTreeMap<u16, i64>,
    has_polled_keys: bool,
    pointer: Option<[f64; 2]>,
    pub repairs: Repairs,
}

impl Converter {
    pub fn new(outline: Outline) -> Self {
        Self { outline, ..Self::default() }
    }

    pub fn convert(&mut self, message: &Message) -> Result<Vec<Event>> {
        let log_ns = message.log_ns;
        let (own_ns, whats) = match message.topic {
            Topic::Keyboard => {
                message.parse().map(|key: Key| (key.timestamp, self.key(&key, log_ns)))?
            }
            Topic::KeyboardState => (None, self.polled_keys(message.parse()?, log_ns)),
            Topic::Mouse => {
                message.parse().map(|mouse: Mouse| (mouse.timestamp, self.mouse(&mouse)))?
            }
            Topic::MouseState if self.pointer.is_none() => {
                (None, self.first_state(message.parse()?))
            }
            Topic::RawMouse => {
                message.parse().map(|raw: RawMouse| (raw.timestamp, self.raw(&raw)))?
            }
            Topic::Other => {
                self.repairs.lose_unknown(format!("topic {}", message.topic_name));
                (None, Vec::new())
            }
            Topic::MouseState | Topic::Screen | Topic::Window => (None, Vec::new()),
        };
        let is_sane = |what: &EventKind| match what {
            EventKind::Motion { dx, dy } | EventKind::Wheel { dx, dy } => {
                dx.abs().max(dy.abs()) <= MAX_MOVE
            }
            _ => true,
        };
        ensure!(
            whats.iter().all(is_sane),
            "its message at {log_ns} moves the mouse further than any can; fetch it again"
        );
        // A message's own time is earlier than its place in the queue, if it is on the same clock.
        let t_ns =
            own_ns.filter(|own_ns| own_ns.abs_diff(log_ns) < SECOND_NS as u64).unwrap_or(log_ns);
        Ok(whats.into_iter().map(|what| Event::at(t_ns, what)).collect())
    }

    fn key(&mut self, key: &Key, log_ns: i64) -> Vec<EventKind> {
        if self.outline.is_stop_shortcut(key.vk, log_ns) {
            self.repairs.count("stop_shortcut", 1);
            return Vec::new();
        }
        if !["press", "release"].contains(&&*key.event_type) {
            self.repairs.lose_unknown(format!("keyboard {}", key.event_type));
            return Vec::new();
        }
        let down = note_key(&mut self.held, key, log_ns);
        vec![EventKind::Key { code: virtual_keys::code(key.vk), down }]
    }

    /// The first poll says what was down from before. Later ones show releases that were lost.
    fn polled_keys(
        &mut self,
        KeyboardState { buttons }: KeyboardState,
        log_ns: i64,
    ) -> Vec<EventKind> {
        let what = |key: u16, down| EventKind::Key { code: virtual_keys::code(key), down };
        if !std::mem::replace(&mut self.has_polled_keys, true) {
            let is_key =
                |key: &u16| !UNSIDED.contains(key) && virtual_keys::known_code(*key).is_some();
            self.held.extend(buttons.into_iter().filter(is_key).map(|key| (key, log_ns)));
            return self.held.keys().map(|&key| what(key, true)).collect();
        }
        let is_stuck =
            |key: &u16, since_ns: &mut i64| !buttons.contains(key) && log_ns - *since_ns > POLL_NS;
        let released: Vec<EventKind> =
            self.held.extract_if(.., is_stuck).map(|(key, _)| what(key, false)).collect();
        self.repairs.count("stuck_key", released.len());
        released
    }

    fn first_state(&mut self, MouseState { x, y, buttons }: MouseState) -> Vec<EventKind> {
        self.pointer = Some([x, y]);
        let held = buttons.iter().filter_map(|name| button(name, true));
        held.chain([EventKind::Pointer { x, y }]).collect()
    }

    fn mouse(&mut self, mouse: &Mouse) -> Vec<EventKind> {
        let &Mouse { x, y, .. } = mouse;
        match &*mouse.event_type {
            "move" => {
                let from = self.pointer.replace([x, y]).filter(|_| !self.outline.has_raw_motion);
                let explanation = "it has no raw motion on mouse/raw; moves taken from the pointer";
                self.repairs.lose(MOTION_FROM_POINTER, from.is_some().into(), explanation);
                let motion = from
                    .map(|[from_x, from_y]| EventKind::Motion { dx: x - from_x, dy: y - from_y });
                motion.into_iter().chain([EventKind::Pointer { x, y }]).collect()
            }
            "click" => {
                let name = mouse.button.as_deref().unwrap_or("none");
                let click = mouse.pressed.and_then(|down| button(name, down));
                if click.is_none() {
                    self.repairs.lose_unknown(format!("mouse click {name}"));
                }
                Vec::from_iter(click)
            }
            "scroll" if self.outline.has_raw_wheel => Vec::new(),
            "scroll" => vec![EventKind::Wheel { dx: 0.0, dy: mouse.dy.unwrap_or(0.0) }],
            other => {
                self.repairs.lose_unknown(format!("mouse {other}"));
                Vec::new()
            }
        }
    }

    fn raw(&mut self, raw: &RawMouse) -> Vec<EventKind> {
        let is_old = raw.dx.is_some();
        let flags = if is_old { raw.button_data as u16 } else { raw.button_flags };
        let mut whats = Vec::new();
        match raw.motion() {
            None if flags == 0 => self.repairs.lose_unknown("mouse/raw with no last_x or dx"),
            Some([dx, dy]) if !raw.is_position() => whats.push(EventKind::Motion { dx, dy }),
            Some(_) if self.outline.has_raw_motion => {
                let explanation = "it has positions in place of motion; moves left out";
                self.repairs.lose(ABSOLUTE_MOTION, 1, explanation);
            }
            _ => {}
        }
        if !is_old && flags & WHEEL != 0 {
            whats.push(EventKind::Wheel {
                dx: 0.0,
                dy: f64::from(raw.button_data as i16) / WHEEL_NOTCH,
            });
        }
        // Each button has a bit for its press, and the next for its release.
        let edges = (0..2 * Button::ALL.len())
            .filter(|bit| !self.outline.has_clicks && flags >> bit & 1 == 1);
        whats.extend(
            edges.map(|bit| EventKind::Button { button: Button::ALL[bit / 2], down: bit % 2 == 0 }),
        );
        whats
    }
}

fn button(name: &str, down: bool) -> Option<EventKind> {
    let index = BUTTON_NAMES.iter().position(|&known| known == name)?;
    Some(EventKind::Button { button: Button::ALL[index], down })
}
