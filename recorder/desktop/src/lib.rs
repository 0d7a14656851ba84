//! Talks to the operating system: lists windows, captures frames and sound, listens to input, injects it.
//!
//! [`connect`] gives a [`Desktop`] from one of three back ends, which are the folders `x11`,
//! `win32` and `portable`. A desktop opens a [`FrameSource`], an [`InputSource`] or an
//! [`Injector`]. Nothing here loads code into a game or stands between it and its input.
//!
//! ```no_run
//! use playtrace_desktop::{Backend, Grab, Target, connect};
//!
//! let mut frames = connect(Backend::best(true))?.frames(Target { area: None, focus: None })?;
//! if let Grab::Frame(frame) = frames.grab()? {
//!     println!("the screen is {}", frame.size);
//! }
//! # anyhow::Ok(())
//! ```

pub mod audio;
// The modules that are compiled for `test` call nothing of Windows, so they are tested everywhere.
mod capture {
    #[cfg_attr(target_os = "macos", expect(dead_code, reason = "macOS captures whole windows"))]
    pub mod pixels;
    #[cfg(any(windows, test))]
    pub mod retry;
}
mod input {
    pub mod gamepads;
    pub mod keys;
    #[cfg(any(windows, test))]
    pub mod playstation;
    pub mod polled;
    #[cfg(any(windows, test))]
    pub mod raw_packets;
    pub mod virtual_pad;
}
mod interface;
#[cfg(unix)]
mod portable;
mod system {
    pub mod clock;
    pub mod flash;
    pub mod process;
    pub mod sound;
}
#[cfg(windows)]
mod win32;
#[cfg(target_os = "linux")]
mod x11;

use anyhow::{Result, bail};

pub use input::{gamepads::Gamepads, keys::can_inject, virtual_pad::VirtualPad};
pub use interface::*;
pub use system::{clock, flash, process, sound};

/// Connects to the user's own desktop.
pub fn connect(backend: Backend) -> Result<Box<dyn Desktop>> {
    match backend {
        #[cfg(target_os = "linux")]
        Backend::X11 => Ok(Box::new(x11::X11::connect(None)?)),
        #[cfg(windows)]
        Backend::Windows | Backend::Portable => Ok(Box::new(win32::Windows::connect(backend))),
        #[cfg(unix)]
        Backend::Portable => Ok(Box::new(portable::Portable::connect()?)),
        _ => bail!("this system has no {} back end; leave out --backend", backend.name()),
    }
}

/// Connects to the named X display.
#[cfg(target_os = "linux")]
pub fn connect_to_display(display: &str) -> Result<Box<dyn Desktop>> {
    Ok(Box::new(x11::X11::connect(Some(display))?))
}
