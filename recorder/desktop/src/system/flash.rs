//! The doctor's test window. It acts as a game with no delay: each key press flips its shade.

use std::{num::NonZeroU32, rc::Rc};

use anyhow::{Context, Result, anyhow};
use softbuffer::Surface;
use winit::{
    application::ApplicationHandler,
    dpi::PhysicalSize,
    event::WindowEvent,
    event_loop::{ActiveEventLoop, EventLoop},
    window::{CursorGrabMode, Window, WindowId},
};

pub const TITLE: &str = "playtrace doctor";
const SIDE: u32 = 256;
const DARK: u32 = 0x20_30_60;
const LIGHT: u32 = 0xa0_b0_c0;

#[derive(Default)]
struct Flash {
    surface: Option<Surface<Rc<Window>, Rc<Window>>>,
    lit: bool,
    failure: Option<anyhow::Error>,
}

/// Shows the window until it is closed. This must be called on the main thread.
pub fn show() -> Result<()> {
    let mut flash = Flash::default();
    EventLoop::new()?.run_app(&mut flash)?;
    flash.failure.map_or(Ok(()), Err)
}

impl Flash {
    fn open(&mut self, event_loop: &ActiveEventLoop) -> Result<()> {
        let size = PhysicalSize::new(SIDE, SIDE);
        let window = Window::default_attributes().with_title(TITLE).with_inner_size(size);
        let window = Rc::new(event_loop.create_window(window)?);
        window.focus_window();
        let surface = softbuffer::Context::new(window.clone())
            .and_then(|context| Surface::new(&context, window));
        self.surface = Some(surface.map_err(|cause| anyhow!("{cause}"))?);
        Ok(())
    }

    fn draw(&mut self) -> Result<()> {
        let surface = self.surface.as_mut().context("the window is open")?;
        let size = surface.window().inner_size();
        let sides = NonZeroU32::new(size.width).zip(NonZeroU32::new(size.height));
        let Some((width, height)) = sides else { return Ok(()) };
        let drawn = surface.resize(width, height).and_then(|()| {
            let mut pixels = surface.buffer_mut()?;
            pixels.fill(if self.lit { LIGHT } else { DARK });
            pixels.present()
        });
        drawn.map_err(|cause| anyhow!("{cause}"))
    }

    /// Hides and confines the cursor, as games do, so that injected input stays in the window.
    fn hold_cursor(&self, hold: bool) {
        if let Some(window) = self.surface.as_ref().map(Surface::window) {
            window.set_cursor_visible(!hold);
            let mode = if hold { CursorGrabMode::Confined } else { CursorGrabMode::None };
            // macOS cannot confine, and the measurement does not depend on it.
            let _ = window.set_cursor_grab(mode);
        }
    }

    fn stop_on_failure(&mut self, result: Result<()>, event_loop: &ActiveEventLoop) {
        if let Err(cause) = result {
            self.failure = Some(cause);
            event_loop.exit();
        }
    }
}

impl ApplicationHandler for Flash {
    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        let opened = self.open(event_loop);
        self.stop_on_failure(opened, event_loop);
    }

    fn window_event(&mut self, event_loop: &ActiveEventLoop, _: WindowId, event: WindowEvent) {
        match event {
            WindowEvent::CloseRequested | WindowEvent::Destroyed => return event_loop.exit(),
            WindowEvent::Focused(focused) => return self.hold_cursor(focused),
            WindowEvent::KeyboardInput { event, is_synthetic: false, .. }
                if event.state.is_pressed() && !event.repeat =>
            {
                self.lit = !self.lit;
            }
            WindowEvent::RedrawRequested => {}
            _ => return,
        }
        let drawn = self.draw();
        self.stop_on_failure(drawn, event_loop);
    }
}
