//! Talks to the operating system: lists windows, captures frames, listens to input, injects it.
//!
//! [`connect`] gives a [`Desktop`]. Nothing here loads code into a game or stands between it and
//! its input.

#[cfg(not(target_os = "macos"))]
mod canvas;
#[cfg(any(windows, test))]
mod capture_retry;
pub mod clock;
pub mod flash;
mod keys;
mod pads;
#[cfg(any(windows, test))]
mod playstation;
mod polled;
mod portable;
pub mod process;
pub mod sound;
#[cfg(windows)]
mod win32;
#[cfg(any(windows, test))]
mod win32_packets;
#[cfg(target_os = "linux")]
mod x11;

use std::str::FromStr;

use anyhow::{Result, bail};
use playtrace_schemas::{
    Rect, Size,
    recording::{Button, Device, Event},
};

pub use pads::Pads;

/// Begins the warning that frames come from a slower method than the back end's own.
pub const CAPTURE_FALLBACK: &str = "Graphics Capture failed";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    X11,
    Windows,
    Portable,
}

impl Backend {
    /// The best one for recording a window or, with `whole_screen`, the screen.
    pub fn best(whole_screen: bool) -> Self {
        // Most games on Wayland are X11 programs, whose focus and raw input only X11 shows.
        let needs_portal = portable::is_wayland() && whole_screen;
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
        let found =
            all.into_iter().find(|backend| backend.name().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| format!("{text} is no back end; give x11, windows or portable"))
    }
}

/// Connects to the user's own desktop.
pub fn connect(backend: Backend) -> Result<Box<dyn Desktop>> {
    match backend {
        #[cfg(target_os = "linux")]
        Backend::X11 => Ok(Box::new(x11::X11::connect(None)?)),
        #[cfg(windows)]
        Backend::Windows => Ok(Box::new(win32::Windows::connect(true))),
        Backend::Portable => portable::connect(),
        _ => bail!("this system has no {} back end; leave out --backend", backend.name()),
    }
}

/// Whether an [`Injector`] knows this W3C code.
pub fn can_inject(code: &str) -> bool {
    keys::numbers_of(code).is_ok()
}

/// Connects to the named X display.
#[cfg(target_os = "linux")]
pub fn connect_to_display(display: &str) -> Result<Box<dyn Desktop>> {
    Ok(Box::new(x11::X11::connect(Some(display))?))
}

pub trait Desktop {
    fn traits(&self) -> Capabilities;
    /// The top-level windows that are on the screen.
    fn windows(&self) -> Result<Vec<Window>>;
    /// The top-level window that keys go to.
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
    /// What would spoil a recording of `target`, each with its remedy.
    fn obstacles(&self, _target: Target) -> Vec<Obstacle> {
        Vec::new()
    }
    fn frames(&self, target: Target) -> Result<Box<dyn FrameSource>>;
    /// Opening one ends the one before.
    fn input(&self, target: Target) -> Result<Box<dyn InputSource>>;
    fn injector(&self) -> Result<Box<dyn Injector>>;
}

/// What a back end can tell.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    pub backend: Backend,
    /// Motion is the device's own counts, rather than differences of the pointer's position.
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
    /// The program's own name for itself: its window class on X11, elsewhere its executable.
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
    /// Names the method in recordings.
    fn method(&self) -> &'static str;
    /// Sleeps until `until_ns`, or less if the target gains focus.
    fn wait(&mut self, until_ns: i64) -> Result<()> {
        clock::sleep_until(until_ns);
        Ok(())
    }
    fn grab(&mut self) -> Result<Grab<'_>>;
    /// What the tester should hear of, once. Capture goes on.
    fn take_warning(&mut self) -> Option<String> {
        None
    }
}

pub enum Grab<'a> {
    Frame(Frame<'a>),
    /// The target lacks focus or is not on the screen.
    Unavailable,
    Closed,
}

pub struct Frame<'a> {
    pub captured_ns: i64,
    /// The position of its top left on the screen.
    pub origin: [i32; 2],
    pub size: Size,
    /// Unpadded rows, without the cursor.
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
    /// How many of the moves since the last call were differences of a device's positions, as on
    /// tablets, remote desktops and virtual machines.
    fn take_moves_from_positions(&mut self) -> usize {
        0
    }
}

/// Input as if from a device. Each call returns once the system has taken it.
pub trait Injector: Send {
    /// `code` is a W3C code such as `KeyW`.
    fn key(&mut self, code: &str, down: bool) -> Result<()>;
    /// The game receives `button`, even where the system swaps buttons.
    fn button(&mut self, button: Button, down: bool) -> Result<()>;
    fn motion(&mut self, dx: i16, dy: i16) -> Result<()>;
    /// Positive is away from the player.
    fn wheel(&mut self, notches: i32) -> Result<()>;
}
