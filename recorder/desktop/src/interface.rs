//! The traits that each back end implements, and the types that they exchange.

use std::str::FromStr;

use anyhow::Result;
use playtrace_schemas::{
    Rect, Size,
    recording::{Button, Device, Event},
};

use crate::system::clock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    X11,
    Windows,
    Portable,
}

impl Backend {
    /// Returns the best back end for recording a window or, with `whole_screen`, the screen.
    pub fn best(whole_screen: bool) -> Self {
        // Most games on Wayland are X11 programs, whose focus and raw input only X11 shows.
        let needs_portal = is_wayland() && whole_screen;
        match () {
            () if cfg!(windows) => Self::Windows,
            () if cfg!(target_os = "linux") && !needs_portal => Self::X11,
            () => Self::Portable,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X11 => "x11",
            Self::Windows => "windows",
            Self::Portable => "portable",
        }
    }
}

impl FromStr for Backend {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = [Self::X11, Self::Windows, Self::Portable];
        let found = all.into_iter().find(|known| known.name().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| format!("{text} is no back end; give x11, windows or portable"))
    }
}

/// Whether the session is on Wayland, by the same test as xcap's.
pub(crate) fn is_wayland() -> bool {
    let is_set = |name| std::env::var(name).is_ok_and(|value| value.contains("wayland"));
    cfg!(target_os = "linux") && (is_set("XDG_SESSION_TYPE") || is_set("WAYLAND_DISPLAY"))
}

pub trait Desktop {
    fn capabilities(&self) -> Capabilities;
    /// Lists the top-level windows that are on the screen.
    fn windows(&self) -> Result<Vec<Window>>;
    /// Returns the top-level window that keys go to.
    fn focused_window(&self) -> Result<Option<WindowId>>;
    /// Gives a window the focus, unless a window manager is there to decide.
    fn offer_focus(&self, _window: WindowId) -> Result<()> {
        Ok(())
    }
    fn devices(&self) -> Result<Vec<Device>> {
        Ok(Vec::new())
    }
    fn keyboard_layout(&self) -> Result<Option<String>> {
        Ok(None)
    }
    /// How long the system may hold the mouse's packets back, to merge them. Motion is that late.
    fn mouse_batch_ms(&self) -> Option<u32> {
        None
    }
    /// Lists what would spoil a recording of `target`, each with its remedy.
    fn obstacles(&self, _target: Target) -> Vec<Obstacle> {
        Vec::new()
    }
    fn frames(&self, target: Target) -> Result<Box<dyn FrameSource>>;
    /// Opens the input. A process has one source at a time, so this ends any earlier one.
    fn input(&self, target: Target) -> Result<Box<dyn InputSource>>;
    fn injector(&self) -> Result<Box<dyn Injector>>;
}

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    pub backend: Backend,
    /// Whether motion is the device's own counts, and not differences of the pointer's position.
    pub raw_motion: bool,
    pub knows_focus: bool,
}

#[derive(Clone, Debug)]
pub enum Obstacle {
    Warning(String),
    Refusal(String),
}

pub type WindowId = u64;

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub id: WindowId,
    pub title: String,
    /// The program's name: its window class on X11, and its executable elsewhere.
    pub class: Option<String>,
    pub pid: Option<u32>,
    pub size: Size,
}

#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The window to capture, or `None` for the whole screen.
    pub area: Option<WindowId>,
    /// The window whose focus counts, or `None` if the target always has focus.
    pub focus: Option<WindowId>,
}

pub trait FrameSource: Send {
    /// The name of the capture method, as a recording stores it.
    fn method(&self) -> &'static str;
    /// Sleeps until `until_ns`, or less if the target gains focus.
    fn wait(&mut self, until_ns: i64) -> Result<()> {
        clock::sleep_until(until_ns);
        Ok(())
    }
    fn grab(&mut self) -> Result<Grab<'_>>;
    /// Returns each new fallback to a slower method, once. Capture goes on regardless.
    fn take_fallback(&mut self) -> Option<CaptureFallback> {
        None
    }
}

/// Graphics Capture failed, so frames are copied from the screen instead.
#[derive(Debug, thiserror::Error)]
#[error(
    "Graphics Capture failed ({cause}), so the screen is copied, which is slower and turns black \
     under an overlay; update Windows and the graphics driver"
)]
pub struct CaptureFallback {
    pub cause: String,
}

pub enum Grab<'a> {
    Frame(Frame<'a>),
    /// The target lacks focus or is not on the screen.
    Unavailable,
    Closed,
}

pub struct Frame<'a> {
    pub captured_ns: i64,
    /// The position of the frame's top left on the screen.
    pub origin: [i32; 2],
    pub size: Size,
    /// The pixels, in unpadded rows and without the cursor.
    pub bgra: &'a [u8],
    /// The parts that may show other windows, and must not be kept.
    pub covered: Vec<Rect>,
}

pub trait InputSource {
    /// Waits a few tens of milliseconds at most, then appends what happened, in order.
    ///
    /// Input comes whether or not the target has focus; `Focus` events among it say which.
    /// Each gain of focus is followed by the state of the cursor and pointer.
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()>;
    /// Counts the moves since the last call that were differences of a device's positions, as on
    /// tablets, remote desktops and virtual machines.
    fn take_moves_from_positions(&mut self) -> usize {
        0
    }
}

/// Sends input as if it came from a device. Each call returns once the system has taken it.
pub trait Injector: Send {
    /// `code` is a W3C code such as `KeyW`.
    fn key(&mut self, code: &str, down: bool) -> Result<()>;
    /// The game receives `button`, even where the system swaps buttons.
    fn button(&mut self, button: Button, down: bool) -> Result<()>;
    fn motion(&mut self, dx: i16, dy: i16) -> Result<()>;
    /// Positive `notches` turn the wheel away from the player.
    fn wheel(&mut self, notches: i32) -> Result<()>;
}
