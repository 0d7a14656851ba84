//! Converts the keyboard's and the mouse's topics to playtrace's events.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use playtrace_schemas::{
    MILLISECOND_NS, SECOND_NS,
    recording::{Button, Event, EventKind, MAX_MOVE},
};
use serde::Deserialize;

use super::messages::{Message, Topic};
use crate::{
    sources::support::{
        event_log::{MAX_COUNT, WHEEL_NOTCH, report_absolute_motion},
        virtual_keys,
    },
    timeline::{MOTION_FROM_POINTER, RepairLog},
};

const BUTTON_NAMES: [&str; 5] = ["left", "right", "middle", "x1", "x2"];
const ABSOLUTE_FLAG: u16 = 1;
const WHEEL_FLAG: u16 = 0x400;
/// A poll of the keyboard may have begun this long before it was logged.
const POLL_NS: i64 = 200 * MILLISECOND_NS;
const KEY_C: u16 = 0x43;
const CONTROL_KEYS: [u16; 3] = [0x11, 0xa2, 0xa3];
/// A poll lists a modifier both with and without its side.
const UNSIDED_MODIFIERS: [u16; 3] = [0x10, 0x11, 0x12];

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
    /// Before version 0.5.5 these two were the motion, and the flags were in `button_data`.
    dx: Option<f64>,
    dy: Option<f64>,
    us_flags: u16,
    button_flags: u16,
    button_data: i32,
    timestamp: Option<i64>,
}

impl RawMouse {
    /// Returns `None` for a schema that has other names for the motion.
    fn motion(&self) -> Option<[f64; 2]> {
        let dx = self.dx.or(self.last_x);
        let dy = self.dy.or(self.last_y);
        dx.or(dy).map(|_| [dx.unwrap_or(0.0), dy.unwrap_or(0.0)])
    }

    /// Before 0.5.5 a position has no flag, and only its size gives it away.
    fn is_position(&self) -> bool {
        let is_huge = self.motion().is_some_and(|[x, y]| x.max(y) > MAX_COUNT);
        self.us_flags & ABSOLUTE_FLAG != 0 || self.dx.is_some() && is_huge
    }
}

/// What a first pass over the log tells about how to convert it. For example, clicks and the wheel
/// are on both of the mouse's topics, and must count once.
#[derive(Default)]
pub struct LogSummary {
    has_raw_motion: bool,
    has_raw_wheel: bool,
    has_clicks: bool,
    /// The keys that are down at the end, and since when.
    held: BTreeMap<u16, i64>,
}

impl LogSummary {
    pub fn add(&mut self, message: &Message) -> Result<()> {
        match message.topic {
            Topic::RawMouse if !(self.has_raw_wheel && self.has_raw_motion) => {
                let raw: RawMouse = message.parse()?;
                self.has_raw_motion |=
                    !raw.is_position() && raw.motion().is_some_and(|xy| xy != [0.0; 2]);
                self.has_raw_wheel |= raw.dx.is_none() && raw.button_flags & WHEEL_FLAG != 0;
            }
            Topic::Mouse if !self.has_clicks => {
                self.has_clicks = message.parse::<Mouse>()?.event_type == "click"
            }
            Topic::Keyboard => drop(track_key(&mut self.held, &message.parse()?, message.log_ns)),
            _ => {}
        }
        Ok(())
    }

    /// ocap is stopped by Ctrl+C, which it logs like any input.
    fn is_stop_shortcut(&self, key: u16, log_ns: i64) -> bool {
        let ends_with_shortcut = self.held.contains_key(&KEY_C)
            && CONTROL_KEYS.iter().any(|key| self.held.contains_key(key));
        let is_last_hold = self.held.get(&key).is_some_and(|&since_ns| log_ns >= since_ns);
        ends_with_shortcut && is_last_hold && (key == KEY_C || CONTROL_KEYS.contains(&key))
    }
}

/// Records a press or a release in `held`, and returns whether the key is now down.
fn track_key(held: &mut BTreeMap<u16, i64>, key: &Key, log_ns: i64) -> bool {
    if key.event_type == "press" {
        held.entry(key.vk).or_insert(log_ns);
    } else {
        held.remove(&key.vk);
    }
    held.contains_key(&key.vk)
}

#[derive(Default)]
pub struct Converter {
    summary: LogSummary,
    held: BTreeMap<u16, i64>,
    has_polled_keys: bool,
    pointer: Option<[f64; 2]>,
    pub repairs: RepairLog,
}

impl Converter {
    pub fn new(summary: LogSummary) -> Self {
        Self { summary, ..Self::default() }
    }

    pub fn convert(&mut self, message: &Message) -> Result<Vec<Event>> {
        let log_ns = message.log_ns;
        let (own_ns, kinds) = match message.topic {
            Topic::Keyboard => {
                let key: Key = message.parse()?;
                (key.timestamp, self.key(&key, log_ns))
            }
            Topic::KeyboardState => (None, self.polled_keys(message.parse()?, log_ns)),
            Topic::Mouse => {
                let mouse: Mouse = message.parse()?;
                (mouse.timestamp, self.mouse(&mouse))
            }
            Topic::MouseState if self.pointer.is_none() => {
                (None, self.first_state(message.parse()?))
            }
            Topic::RawMouse => {
                let raw: RawMouse = message.parse()?;
                (raw.timestamp, self.raw_mouse(&raw))
            }
            Topic::Other => (None, self.unknown(format!("topic {}", message.topic_name))),
            Topic::MouseState | Topic::Screen | Topic::Window => (None, Vec::new()),
        };
        let is_sane = |kind: &EventKind| match kind {
            EventKind::Motion { dx, dy } | EventKind::Wheel { dx, dy } => {
                dx.abs().max(dy.abs()) <= MAX_MOVE
            }
            _ => true,
        };
        ensure!(
            kinds.iter().all(is_sane),
            "its message at {log_ns} moves the mouse further than any can; fetch it again"
        );
        // A message's own time is earlier than its place in the queue, if it is on the same clock.
        let t_ns =
            own_ns.filter(|own_ns| own_ns.abs_diff(log_ns) < SECOND_NS as u64).unwrap_or(log_ns);
        Ok(kinds.into_iter().map(|kind| Event::at(t_ns, kind)).collect())
    }

    /// Counts something that is not understood, and gives no event for it.
    fn unknown(&mut self, name: String) -> Vec<EventKind> {
        self.repairs.count_unknown(name);
        Vec::new()
    }

    fn key(&mut self, key: &Key, log_ns: i64) -> Vec<EventKind> {
        if self.summary.is_stop_shortcut(key.vk, log_ns) {
            self.repairs.count("stop_shortcut", 1);
            return Vec::new();
        }
        if !["press", "release"].contains(&&*key.event_type) {
            return self.unknown(format!("keyboard {}", key.event_type));
        }
        vec![virtual_keys::event(key.vk, track_key(&mut self.held, key, log_ns))]
    }

    /// The first poll says what was down from before. Later ones show releases that were lost.
    fn polled_keys(&mut self, poll: KeyboardState, log_ns: i64) -> Vec<EventKind> {
        let buttons = poll.buttons;
        if !std::mem::replace(&mut self.has_polled_keys, true) {
            let is_key = |key: &u16| {
                !UNSIDED_MODIFIERS.contains(key) && virtual_keys::known_code(*key).is_some()
            };
            self.held.extend(buttons.into_iter().filter(is_key).map(|key| (key, log_ns)));
            return self.held.keys().map(|&key| virtual_keys::event(key, true)).collect();
        }
        let is_stuck =
            |key: &u16, since_ns: &mut i64| !buttons.contains(key) && log_ns - *since_ns > POLL_NS;
        let stuck = self.held.extract_if(.., is_stuck);
        let released = Vec::from_iter(stuck.map(|(key, _)| virtual_keys::event(key, false)));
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
                let from = self.pointer.replace([x, y]).filter(|_| !self.summary.has_raw_motion);
                let explanation = "it has no raw motion on mouse/raw; moves taken from the pointer";
                self.repairs.count_loss(MOTION_FROM_POINTER, from.is_some().into(), explanation);
                let motion = from
                    .map(|[from_x, from_y]| EventKind::Motion { dx: x - from_x, dy: y - from_y });
                motion.into_iter().chain([EventKind::Pointer { x, y }]).collect()
            }
            "click" => {
                let name = mouse.button.as_deref().unwrap_or("none");
                match mouse.pressed.and_then(|down| button(name, down)) {
                    Some(click) => vec![click],
                    None => self.unknown(format!("mouse click {name}")),
                }
            }
            "scroll" if self.summary.has_raw_wheel => Vec::new(),
            "scroll" => vec![EventKind::Wheel { dx: 0.0, dy: mouse.dy.unwrap_or(0.0) }],
            other => self.unknown(format!("mouse {other}")),
        }
    }

    fn raw_mouse(&mut self, raw: &RawMouse) -> Vec<EventKind> {
        let is_old = raw.dx.is_some();
        let flags = if is_old { raw.button_data as u16 } else { raw.button_flags };
        let mut kinds = Vec::new();
        match raw.motion() {
            None if flags == 0 => self.repairs.count_unknown("mouse/raw with no last_x or dx"),
            Some([dx, dy]) if !raw.is_position() => kinds.push(EventKind::Motion { dx, dy }),
            Some(_) if self.summary.has_raw_motion => report_absolute_motion(&mut self.repairs),
            _ => {}
        }
        if !is_old && flags & WHEEL_FLAG != 0 {
            let dy = f64::from(raw.button_data as i16) / WHEEL_NOTCH;
            kinds.push(EventKind::Wheel { dx: 0.0, dy });
        }
        // Each button has a bit for its press, and the next for its release.
        let edges = (0..2 * Button::ALL.len())
            .filter(|bit| !self.summary.has_clicks && flags >> bit & 1 == 1);
        kinds.extend(
            edges.map(|bit| EventKind::Button { button: Button::ALL[bit / 2], down: bit % 2 == 0 }),
        );
        kinds
    }
}

fn button(name: &str, down: bool) -> Option<EventKind> {
    let index = BUTTON_NAMES.iter().position(|&known| known == name)?;
    Some(EventKind::Button { button: Button::ALL[index], down })
}
