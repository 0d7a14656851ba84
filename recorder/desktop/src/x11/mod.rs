//! The X11 back end: MIT-SHM frames, XInput 2.2 raw input, XFixes cursors and XTEST injection.
//!
//! Each source has a connection of its own, so that a large frame never delays input.

pub mod buttons;
mod cursor;
mod devices;
mod focus;
mod frames;
mod inject;
mod input;
mod occlusion;
pub mod server;
mod windows;

use anyhow::Result;
use playtrace_schemas::{Rect, recording::Device};

use crate::interface::{
    Backend, Capabilities, Desktop, FrameSource, Injector, InputSource, Target, Window, WindowId,
};
use server::Server;

/// Returns the bounds of the windows that lie above `window` on the user's own screen.
pub fn rects_above(window: u32) -> Result<Vec<Rect>> {
    occlusion::rects_above(&Server::connect(None)?, window)
}

pub fn window_title(window: u32) -> Result<String> {
    let described = windows::describe(&Server::connect(None)?, window)?;
    Ok(described.map(|window| window.title).unwrap_or_default())
}

pub struct X11 {
    server: Server,
}

impl X11 {
    pub fn connect(display: Option<&str>) -> Result<Self> {
        Ok(Self { server: Server::connect(display)? })
    }
}

impl Desktop for X11 {
    fn capabilities(&self) -> Capabilities {
        Capabilities { backend: Backend::X11, raw_motion: true, knows_focus: true }
    }

    fn windows(&self) -> Result<Vec<Window>> {
        windows::list(&self.server)
    }

    fn focused_window(&self) -> Result<Option<WindowId>> {
        Ok(windows::focused(&self.server)?.map(WindowId::from))
    }

    fn offer_focus(&self, window: WindowId) -> Result<()> {
        windows::offer_focus(&self.server, window as u32)
    }

    fn devices(&self) -> Result<Vec<Device>> {
        devices::list(&self.server)
    }

    fn keyboard_layout(&self) -> Result<Option<String>> {
        devices::keyboard_layout(&self.server)
    }

    fn frames(&self, target: Target) -> Result<Box<dyn FrameSource>> {
        Ok(Box::new(frames::Frames::open(self.server.reconnect()?, target)?))
    }

    fn input(&self, target: Target) -> Result<Box<dyn InputSource>> {
        Ok(Box::new(input::Input::open(self.server.reconnect()?, target)?))
    }

    fn injector(&self) -> Result<Box<dyn Injector>> {
        Ok(Box::new(inject::XTest::open(self.server.reconnect()?)?))
    }
}
