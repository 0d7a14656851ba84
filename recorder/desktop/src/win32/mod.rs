//! The Windows back end: Raw Input, Graphics Capture or xcap, and `SendInput`.
//!
//! The process is aware of each monitor's DPI, so every coordinate here is a physical pixel.

mod cursor;
mod frames;
mod graphics_capture;
mod inject;
mod obstacles;
pub mod playstation;
mod raw_input;
pub mod top_level;

use anyhow::Result;
use playtrace_schemas::recording::Device;
use windows::Win32::UI::{
    HiDpi::{DPI_AWARENESS_CONTEXT_PER_MONITOR_AWARE_V2, SetProcessDpiAwarenessContext},
    Input::KeyboardAndMouse::GetKeyboardLayoutNameW,
    WindowsAndMessaging::SetForegroundWindow,
};

use crate::{
    input::polled::PolledInput,
    interface::{
        Backend, Capabilities, Desktop, FrameSource, Injector, InputSource, Obstacle, Target,
        Window, WindowId,
    },
};
use top_level::{Win32Target, from_wide};

pub struct Windows {
    backend: Backend,
}

impl Windows {
    /// With [`Backend::Portable`], frames always come from xcap.
    pub fn connect(backend: Backend) -> Self {
        // SAFETY: it takes a constant. It fails, harmlessly, when the awareness is set already.
        let _ =
            unsafe { SetProcessDpiAwarenessContext(DPI_AWARENESS_CONTEXT_PER_MONITOR_AWARE_V2) };
        graphics_capture::keep_com_alive();
        Self { backend }
    }
}

impl Desktop for Windows {
    fn capabilities(&self) -> Capabilities {
        Capabilities { backend: self.backend, raw_motion: true, knows_focus: true }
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

    /// Returns the layout's identifier, such as `0000040C` for French.
    fn keyboard_layout(&self) -> Result<Option<String>> {
        let mut name = [0; 9];
        // SAFETY: the buffer has the documented length.
        Ok(unsafe { GetKeyboardLayoutNameW(&mut name) }.ok().map(|()| from_wide(&name)))
    }

    fn mouse_batch_ms(&self) -> Option<u32> {
        raw_input::throttle_ms()
    }

    fn obstacles(&self, target: Target) -> Vec<Obstacle> {
        obstacles::find(&Win32Target::new(target))
    }

    fn frames(&self, target: Target) -> Result<Box<dyn FrameSource>> {
        Ok(Box::new(frames::Frames::open(Win32Target::new(target), self.backend)))
    }

    fn input(&self, target: Target) -> Result<Box<dyn InputSource>> {
        let sampler = cursor::CursorSampler::new(Win32Target::new(target));
        Ok(Box::new(PolledInput::new(raw_input::subscribe()?, sampler)))
    }

    fn injector(&self) -> Result<Box<dyn Injector>> {
        Ok(Box::new(inject::SendInputInjector))
    }
}
