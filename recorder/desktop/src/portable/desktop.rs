//! Windows, focus and the screen, as xcap sees them on Linux and macOS.

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_schemas::{Rect, Size, recording::EventKind};

#[cfg(target_os = "macos")]
use super::mac_input as system;
#[cfg(target_os = "linux")]
use super::{evdev_input, rdev_input as system, stream::Stream};
use super::{is_wayland, shots::Shots};
use crate::{
    Backend, Capabilities, Desktop, FrameSource, Injector, InputSource, Target, Window, WindowId,
    polled::{PolledInput, Sampler},
};

const NO_WINDOWS_ON_WAYLAND: &str = "Wayland shows no program another's windows or focus; use \
    --backend x11 for a game that runs on XWayland, as most do, or else --screen --all-input";

#[cfg(target_os = "linux")]
const NO_SCREENCAST: &str = "the screen was not shared; allow that in the desktop's dialog or, \
    if none showed, install its xdg-desktop-portal";

pub struct Portable {
    screen: xcap::Monitor,
}

impl Portable {
    pub fn connect() -> Result<Self> {
        #[cfg(target_os = "macos")]
        system::ask_permissions()?;
        let mut screens = xcap::Monitor::all().map_err(|cause| {
            anyhow!("there is no display ({cause}); run this in the desktop that shows the game")
        })?;
        screens.sort_by_key(|screen| !screen.is_primary().unwrap_or(false));
        Ok(Self { screen: screens.into_iter().next().context("there is no monitor")? })
    }

    fn place(&self, target: Target) -> Result<Place> {
        let find = |id: WindowId| {
            let found =
                all_windows()?.into_iter().find(|w| w.id().ok().map(WindowId::from) == Some(id));
            found.context("the window has closed")
        };
        let (area, focus) = (target.area.map(find), target.focus.map(find));
        let (area, focus) = (area.transpose()?, focus.transpose()?);
        let pid = focus.as_ref().and_then(|window| window.pid().ok());
        Ok(Place { screen: self.screen.clone(), area, focus, pid })
    }
}

impl Desktop for Portable {
    fn traits(&self) -> Capabilities {
        let raw_motion = is_wayland() || cfg!(target_os = "macos");
        Capabilities { backend: Backend::Portable, raw_motion, knows_focus: !is_wayland() }
    }

    fn windows(&self) -> Result<Vec<Window>> {
        let describe = |window: xcap::Window| {
            Some(Window {
                id: window.id().ok()?.into(),
                title: title_of(&window).unwrap_or_default(),
                class: window.app_name().ok().filter(|name| !name.is_empty()),
                pid: window.pid().ok(),
                size: bounds(&window)?.size(),
            })
        };
        Ok(all_windows()?.into_iter().filter(is_shown).filter_map(describe).collect())
    }

    fn focused_window(&self) -> Result<Option<WindowId>> {
        let focused =
            all_windows()?.into_iter().find(|window| window.is_focused().unwrap_or(false));
        Ok(focused.and_then(|window| window.id().ok()).map(WindowId::from))
    }

    fn frames(&self, target: Target) -> Result<Box<dyn FrameSource>> {
        #[cfg(target_os = "linux")]
        if is_wayland() {
            return Ok(Box::new(Stream::open().context(NO_SCREENCAST)?));
        }
        Ok(Box::new(Shots::of(self.place(target)?)))
    }

    fn input(&self, target: Target) -> Result<Box<dyn InputSource>> {
        let place = self.place(target)?;
        #[cfg(target_os = "linux")]
        if is_wayland() {
            return Ok(Box::new(PolledInput::new(evdev_input::subscribe()?, place)));
        }
        Ok(Box::new(PolledInput::new(system::subscribe()?, place)))
    }

    fn injector(&self) -> Result<Box<dyn Injector>> {
        ensure!(!is_wayland(), "Wayland lets no program inject input");
        system::injector()
    }
}

/// A [`Target`] in xcap's terms.
pub struct Place {
    pub screen: xcap::Monitor,
    pub area: Option<xcap::Window>,
    focus: Option<xcap::Window>,
    pid: Option<u32>,
}

impl Place {
    /// macOS shows nothing of a window that is minimised or on another Space, as if it had closed.
    pub fn may_return(&self) -> bool {
        let pid = self.pid.and_then(|pid| rustix::process::Pid::from_raw(pid as i32));
        cfg!(target_os = "macos")
            && pid.is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
    }

    /// `None` once the window has gone.
    pub fn bounds(&self) -> Option<Rect> {
        let screen = &self.screen;
        let Some(window) = &self.area else {
            let size = Size::new(screen.width().ok()?, screen.height().ok()?);
            return Some(Rect::at([screen.x().ok()?, screen.y().ok()?], size));
        };
        bounds(window)
    }

    pub fn is_focused(&self) -> bool {
        let Some(window) = &self.focus else { return true };
        // There, xcap asks only whether its program is in front.
        #[cfg(target_os = "macos")]
        if !window.id().ok().zip(self.pid).is_some_and(|(id, pid)| system::is_in_front(id, pid)) {
            return false;
        }
        window.is_focused().unwrap_or(false)
    }
}

impl Sampler for Place {
    fn has_focus(&mut self) -> bool {
        self.is_focused()
    }

    fn cursor(&mut self) -> Vec<EventKind> {
        let on_area = |([x, y], area): ([f64; 2], Rect)| EventKind::Pointer {
            x: x - f64::from(area.left),
            y: y - f64::from(area.top),
        };
        system::pointer()
            .and_then(|at| Some((at, self.bounds()?)))
            .map(on_area)
            .into_iter()
            .collect()
    }
}

/// From the top down.
fn all_windows() -> Result<Vec<xcap::Window>> {
    ensure!(!is_wayland(), NO_WINDOWS_ON_WAYLAND);
    xcap::Window::all().map_err(|cause| {
        anyhow!("the portable back end finds windows only through a window manager ({cause}); leave out --backend, or use --screen --all-input")
    })
}

fn title_of(window: &xcap::Window) -> Option<String> {
    let title = window.title().ok().filter(|title| !title.is_empty());
    // xcap misses the titles of X11 programs that predate Unicode ones.
    #[cfg(target_os = "linux")]
    let title = title.or_else(|| crate::x11::title_of(window.id().ok()?).ok());
    title
}

fn is_shown(window: &xcap::Window) -> bool {
    !window.is_minimized().unwrap_or(false)
}

fn bounds(window: &xcap::Window) -> Option<Rect> {
    let size = Size::new(window.width().ok()?, window.height().ok()?);
    Some(Rect::at([window.x().ok()?, window.y().ok()?], size))
}
