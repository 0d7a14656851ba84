//! The portable back end: frames from xcap, and input from whatever the system offers.
//!
//! | System | Frames | Input |
//! |---|---|---|
//! | X11 | xcap | rdev, whose motion is the pointer's |
//! | Wayland | The ScreenCast portal | evdev |
//! | macOS | xcap | An event tap |
//! | Windows | xcap | Raw Input: rdev's hook would stand between the game and its input |

#[cfg(unix)]
mod desktop;
#[cfg(target_os = "linux")]
mod evdev_input;
#[cfg(target_os = "macos")]
mod mac_input;
#[cfg(target_os = "linux")]
mod portal;
#[cfg(target_os = "linux")]
mod rdev_input;
#[cfg(unix)]
mod shots;
#[cfg(target_os = "linux")]
mod stream;

use anyhow::Result;

use crate::Desktop;

pub fn connect() -> Result<Box<dyn Desktop>> {
    #[cfg(windows)]
    return Ok(Box::new(crate::win32::Windows::connect(false)));
    #[cfg(unix)]
    return Ok(Box::new(desktop::Portable::connect()?));
}

/// As xcap decides it.
pub fn is_wayland() -> bool {
    let is_set = |name| std::env::var(name).is_ok_and(|value| value.contains("wayland"));
    cfg!(target_os = "linux") && (is_set("XDG_SESSION_TYPE") || is_set("WAYLAND_DISPLAY"))
}

/// xcap gives RGBA.
pub fn into_bgra(mut pixels: Vec<u8>) -> Vec<u8> {
    pixels.as_chunks_mut::<4>().0.iter_mut().for_each(|pixel| pixel.swap(0, 2));
    pixels
}
