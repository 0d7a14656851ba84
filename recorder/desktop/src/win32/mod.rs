//! The Windows back end: Raw Input, Graphics Capture or xcap, and `SendInput`.
//!
//! The process is aware of each monitor's DPI, so every coordinate here is a physical pixel.

mod cursor;
mod frames;
mod graphics_capture;
mod inject;
mod obstacles;
mod playstation;
mod raw_input;
mod top_level;

use std::sync::Once;

use anyhow::Result;
use playtrace_schemas::recording::Device;
use windows::Win32::{
    System::Com::CoIncrementMTAUsage,
    UI::{
        HiDpi::{DPI_AWARENESS_CONTEXT_PER_MONITOR_AWARE_V2, SetProcessDpiAwarenessContext},
        Input::KeyboardAndMouse::GetKeyboardLayoutNameW,
        WindowsAndMessaging::SetForegroundWindow,
    },
};

use crate::{
    Backend, Capabilities, Desktop, FrameSource, Injector, InputSource, Obstacle, Target, Window,
    WindowId, polled::PolledInput,
};
pub use playstation::PlayStationPads;
use top_level::Place;
pub use top_level::{close_windows_of, parent_of};

pub struct Windows {
    graphics_capture: bool,
}

impl Windows {
    /// Without `graphics_capture`, frames always come from xcap.
    pub fn connect(graphics_capture: bool) -> Self {
        // SAFETY: it takes a constant. It fails, harmlessly, when the awareness is set already.
        let _ =
            unsafe { SetProcessDpiAwarenessContext(DPI_AWARENESS_CONTEXT_PER_MONITOR_AWARE_V2) };
        keep_com_alive();
        Self { graphics_capture }
    }
}

impl Desktop for Windows {
    fn traits(&self) -> Capabilities {
        let backend = if self.graphics_capture { Backend::Windows } else { Backend::Portable };
        Capabilities { backend, raw_motion: true, knows_focus: true }
    }

    fn windows(&self) -> Result<Vec<Window>> {
        Ok(top_level::list())
    }

    fn focused_window(&self) -> Result<Option<WindowId>> {
        Ok(top_level::foreground())
    }

    fn offer_focus(&self, window: WindowId) -> Result<()> {
        // SAFETY: a stale handle only makes it fail, as it does whenever Windows declines.
        let _ = unsafe { SetForegroundWindow(top_level::handle(window)) };
        Ok(())
    }

    fn devices(&self) -> Result<Vec<Device>> {
        Ok(raw_input::devices())
    }

    /// Its identifier, such as `0000040C` for French.
    fn keyboard_layout(&self) -> Result<Option<String>> {
        let mut name = [0; 9];
        // SAFETY: the buffer has the documented length.
        Ok(unsafe { GetKeyboardLayoutNameW(&mut name) }.ok().map(|()| text(&name)))
    }

    fn mouse_batch_ms(&self) -> Option<u32> {
        raw_input::throttle_ms()
    }

    fn obstacles(&self, target: Target) -> Vec<Obstacle> {
        obstacles::find(&Place::of(target))
    }

    fn frames(&self, target: Target) -> Result<Box<dyn FrameSource>> {
        Ok(Box::new(frames::Frames::open(Place::of(target), self.graphics_capture)))
    }

    fn input(&self, target: Target) -> Result<Box<dyn InputSource>> {
        let sampler = cursor::CursorSampler::new(Place::of(target));
        Ok(Box::new(PolledInput::new(raw_input::subscribe()?, sampler)))
    }

    fn injector(&self) -> Result<Box<dyn Injector>> {
        Ok(Box::new(inject::Sender))
    }
}

/// windows-capture releases COM after each capture, which would unload the factories that the next uses.
fn keep_com_alive() {
    static ONCE: Once = Once::new();
    // SAFETY: it takes nothing, and the count that it adds is never released.
    ONCE.call_once(|| drop(unsafe { CoIncrementMTAUsage() }));
}

/// Up to the first zero.
fn text(wide: &[u16]) -> String {
    String::from_utf16_lossy(wide.split(|&unit| unit == 0).next().unwrap_or_default())
}
