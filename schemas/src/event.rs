//! The events of a recording's log.

use std::sync::Arc;

use crate::{CursorImage, Mode, Size};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// When the event happened: the system's timestamp if it gives one, and otherwise
    /// `received_ns`.
    pub t_ns: i64,
    pub received_ns: i64,
    /// For input, the id of one of the manifest's devices.
    pub device: Option<u16>,
    pub kind: EventKind,
}

impl Event {
    /// An event with no better time than the moment it was seen.
    pub fn at(t_ns: i64, kind: EventKind) -> Self {
        Self { t_ns, received_ns: t_ns, device: None, kind }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum EventKind {
    /// A physical key, by its W3C `code`.
    Key {
        code: String,
        down: bool,
    },
    Button {
        button: Button,
        down: bool,
    },
    /// Raw counts; right and down are positive.
    Motion {
        dx: f64,
        dy: f64,
    },
    /// Notches; right and away from the player are positive.
    Wheel {
        dx: f64,
        dy: f64,
    },
    /// The gamepad that is the event's device has this name, or is gone.
    Pad(Option<String>),
    /// A gamepad's button, from [`PAD_BUTTONS`].
    PadButton {
        code: String,
        down: bool,
    },
    /// The new value of one of [`PAD_AXES`].
    PadAxis {
        slot: usize,
        value: f64,
    },
    /// The tester marked this moment.
    Mark,
    /// What the engine says that its picture shows, if it says.
    Mode(Option<Mode>),
    /// Whether the steps from now on have input that the log leaves out.
    InputWithheld(bool),
    /// The new value of one of the manifest's `state_slots`.
    State {
        name: String,
        value: Option<f64>,
    },
    Frame(FrameStatus),
    /// The pointer's position, in pixels from the captured area's top left.
    Pointer {
        x: f64,
        y: f64,
    },
    /// The cursor's new shape, or `None` when it is hidden.
    Cursor(Option<Arc<CursorImage>>),
    /// Whether a program holds the pointer.
    Confined(bool),
    Focus(bool),
    /// Nothing is stored from here until `Resume`, for a reason other than focus.
    Pause(Pause),
    Resume,
    /// Where the captured area is on the screen.
    Geometry {
        x: i32,
        y: i32,
        size: Size,
    },
    /// The wall clock at `t_ns`.
    Anchor {
        unix_ns: i64,
    },
    /// The recorder ended in good order.
    Stop,
}

impl EventKind {
    /// Whether the event is the player's input.
    pub fn is_input(&self) -> bool {
        let moves = matches!(self, Self::Motion { .. } | Self::Wheel { .. } | Self::PadAxis { .. });
        moves || self.is_down().is_some()
    }

    /// For a key or a button, whether this is its press.
    pub fn is_down(&self) -> Option<bool> {
        match self {
            Self::Key { down, .. } | Self::Button { down, .. } | Self::PadButton { down, .. } => {
                Some(*down)
            }
            _ => None,
        }
    }

    /// `Some(true)` if recording starts or resumes at this event, and `Some(false)` if it pauses or
    /// stops.
    pub fn starts_recording(&self) -> Option<bool> {
        match self {
            Self::Focus(true) | Self::Resume => Some(true),
            Self::Focus(false) | Self::Pause(_) | Self::Stop => Some(false),
            _ => None,
        }
    }
}

/// Sticks run from -1 to 1, with right and up positive, and triggers from 0 to 1.
pub const PAD_AXES: [&str; 6] =
    ["left_x", "left_y", "right_x", "right_y", "left_trigger", "right_trigger"];

/// A gamepad's buttons, named by their position.
pub const PAD_BUTTONS: [&str; 19] = [
    "south",
    "east",
    "pad_c",
    "north",
    "west",
    "pad_z",
    "left_bumper",
    "right_bumper",
    "left_trigger",
    "right_trigger",
    "select",
    "start",
    "guide",
    "left_stick",
    "right_stick",
    "dpad_up",
    "dpad_down",
    "dpad_left",
    "dpad_right",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    Hotkey,
    Chat,
    /// What was recorded from here on was erased.
    Discard,
}

impl Pause {
    pub(crate) const ALL: [Self; 3] = [Self::Hotkey, Self::Chat, Self::Discard];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hotkey => "hotkey",
            Self::Chat => "chat",
            Self::Discard => "discard",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameStatus {
    /// The frame went to the video, with `t_ns` as its timestamp.
    Kept,
    /// The frame equals the last one that was kept.
    Unchanged,
    /// The encoder's queue had no room for the frame.
    Dropped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Button {
    Left,
    Right,
    Middle,
    Back,
    Forward,
}

impl Button {
    /// In the order in which games number them.
    pub const ALL: [Self; 5] = [Self::Left, Self::Right, Self::Middle, Self::Back, Self::Forward];

    pub fn name(self) -> &'static str {
        match self {
            Self::Left => "left",
            Self::Right => "right",
            Self::Middle => "middle",
            Self::Back => "back",
            Self::Forward => "forward",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|button| button.name() == name)
    }
}
