//! The portable back end. It takes windows and frames from xcap, and input from what is on offer:
//!
//! | System | Frames | Input |
//! |---|---|---|
//! | X11 | xcap | rdev, whose motion is the pointer's |
//! | Wayland | The ScreenCast portal | evdev |
//! | macOS | xcap | An event tap |
//! | Windows, in `win32` | xcap | Raw Input, as rdev's hook would stand in the game's way |

#[cfg(target_os = "linux")]
mod evdev_input;
#[cfg(target_os = "macos")]
mod mac_input;
#[cfg(target_os = "linux")]
mod portal;
#[cfg(target_os = "linux")]
mod rdev_input;
#[cfg(target_os = "linux")]
mod screencast;

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_schemas::{Rect, Size, recording::EventKind};

use crate::{
    capture::pixels::into_bgra,
    input::polled::{PolledInput, Sampler},
    interface::{
        Backend, Capabilities, Desktop, Frame, FrameSource, Grab, Injector, InputSource, Target,
        Window, WindowId, is_wayland,
    },
    system::clock,
};
#[cfg(target_os = "macos")]
use mac_input as platform;
#[cfg(target_os = "linux")]
use rdev_input as platform;

const NO_WINDOWS_ON_WAYLAND: &str = "Wayland shows no program another's windows or focus; use \
    --backend x11 for a game that runs on XWayland, as most do, or else --screen --all-input";
#[cfg(target_os = "linux")]
const NO_SCREENCAST: &str = "the screen was not shared; allow that in the desktop's dialog or, \
    if none showed, install its xdg-desktop-portal";
const NO_SCREENSHOT: &str = "the screen cannot be captured";

pub struct Portable {
    screen: xcap::Monitor,
}

impl Portable {
    pub fn connect() -> Result<Self> {
        #[cfg(target_os = "macos")]
        platform::ask_permissions()?;
        let mut screens = xcap::Monitor::all().map_err(|cause| {
            anyhow!("there is no display ({cause}); run this in the desktop that shows the game")
        })?;
        screens.sort_by_key(|screen| !screen.is_primary().unwrap_or(false));
        Ok(Self { screen: screens.into_iter().next().context("there is no monitor")? })
    }

    fn resolve(&self, target: Target) -> Result<XcapTarget> {
        let find = |id: WindowId| {
            let has_id = |window: &xcap::Window| window.id().ok().map(WindowId::from) == Some(id);
            all_windows()?.into_iter().find(has_id).context("the window has closed")
        };
        let area = target.area.map(find).transpose()?;
        let focus = target.focus.map(find).transpose()?;
        let pid = focus.as_ref().and_then(|window| window.pid().ok());
        Ok(XcapTarget { screen: self.screen.clone(), area, focus, pid })
    }
}

impl Desktop for Portable {
    fn capabilities(&self) -> Capabilities {
        let raw_motion = is_wayland() || cfg!(target_os = "macos");
        Capabilities { backend: Backend::Portable, raw_motion, knows_focus: !is_wayland() }
    }

    fn windows(&self) -> Result<Vec<Window>> {
        let describe = |window: xcap::Window| {
            Some(Window {
                id: window.id().ok()?.into(),
                title: window_title(&window).unwrap_or_default(),
                class: window.app_name().ok().filter(|name| !name.is_empty()),
                pid: window.pid().ok(),
                size: bounds(&window)?.size(),
            })
        };
        let is_shown = |window: &xcap::Window| !window.is_minimized().unwrap_or(false);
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
            return Ok(Box::new(screencast::Screencast::open().context(NO_SCREENCAST)?));
        }
        Ok(Box::new(Screenshots { target: self.resolve(target)?, bgra: Vec::new() }))
    }

    fn input(&self, target: Target) -> Result<Box<dyn InputSource>> {
        let target = self.resolve(target)?;
        #[cfg(target_os = "linux")]
        if is_wayland() {
            return Ok(Box::new(PolledInput::new(evdev_input::LISTENER.subscribe()?, target)));
        }
        Ok(Box::new(PolledInput::new(platform::LISTENER.subscribe()?, target)))
    }

    fn injector(&self) -> Result<Box<dyn Injector>> {
        ensure!(!is_wayland(), "Wayland lets no program inject input");
        platform::injector()
    }
}

/// A [`Target`] in xcap's terms.
struct XcapTarget {
    screen: xcap::Monitor,
    area: Option<xcap::Window>,
    focus: Option<xcap::Window>,
    pid: Option<u32>,
}

impl XcapTarget {
    /// Whether the window may come back. macOS lists none that is minimised or on another Space.
    fn may_return(&self) -> bool {
        let pid = self.pid.and_then(|pid| rustix::process::Pid::from_raw(pid as i32));
        cfg!(target_os = "macos")
            && pid.is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
    }

    /// Returns the area to capture, or `None` once the window has gone.
    fn bounds(&self) -> Option<Rect> {
        let screen = &self.screen;
        let Some(window) = &self.area else {
            let size = Size::new(screen.width().ok()?, screen.height().ok()?);
            return Some(Rect::at([screen.x().ok()?, screen.y().ok()?], size));
        };
        bounds(window)
    }

    fn is_focused(&self) -> bool {
        let Some(window) = &self.focus else { return true };
        // On macOS, xcap asks only whether the window's program is in front.
        #[cfg(target_os = "macos")]
        if !window.id().ok().zip(self.pid).is_some_and(|(id, pid)| platform::is_in_front(id, pid)) {
            return false;
        }
        window.is_focused().unwrap_or(false)
    }

    /// Returns the parts of the window that others lie on. macOS gives a window's own pixels anyway.
    fn covered_parts(&self, bounds: Rect) -> Result<Vec<Rect>> {
        let above: Vec<Rect> = match &self.area {
            // xcap does not list notifications and menus, so X11 is asked directly.
            #[cfg(target_os = "linux")]
            Some(window) => crate::x11::rects_above(window.id()?)?,
            _ => Vec::new(),
        };
        Ok(above.into_iter().filter_map(|rect| rect.within(bounds)).collect())
    }
}

impl Sampler for XcapTarget {
    fn has_focus(&mut self) -> bool {
        self.is_focused()
    }

    fn cursor(&mut self) -> Vec<EventKind> {
        let Some([x, y]) = platform::pointer() else { return Vec::new() };
        let Some(area) = self.bounds() else { return Vec::new() };
        vec![EventKind::Pointer { x: x - f64::from(area.left), y: y - f64::from(area.top) }]
    }
}

/// Lists the windows from the top of the stack down.
fn all_windows() -> Result<Vec<xcap::Window>> {
    ensure!(!is_wayland(), NO_WINDOWS_ON_WAYLAND);
    xcap::Window::all().map_err(|cause| {
        anyhow!("the portable back end finds windows only through a window manager ({cause}); leave out --backend, or use --screen --all-input")
    })
}

fn window_title(window: &xcap::Window) -> Option<String> {
    let title = window.title().ok().filter(|title| !title.is_empty());
    // xcap misses the titles of X11 programs that predate Unicode ones.
    #[cfg(target_os = "linux")]
    let title = title.or_else(|| crate::x11::window_title(window.id().ok()?).ok());
    title
}

fn bounds(window: &xcap::Window) -> Option<Rect> {
    let size = Size::new(window.width().ok()?, window.height().ok()?);
    Some(Rect::at([window.x().ok()?, window.y().ok()?], size))
}

/// A source of frames that takes one screenshot after another.
struct Screenshots {
    target: XcapTarget,
    bgra: Vec<u8>,
}

impl FrameSource for Screenshots {
    fn method(&self) -> &'static str {
        "xcap"
    }

    fn grab(&mut self) -> Result<Grab<'_>> {
        let Some(bounds) = self.target.bounds() else {
            return Ok(if self.target.may_return() { Grab::Unavailable } else { Grab::Closed });
        };
        if !self.target.is_focused() {
            return Ok(Grab::Unavailable);
        }
        let mut covered = self.target.covered_parts(bounds)?;
        let image = match &self.target.area {
            // This fails while the window is minimised, or partly off the screen.
            Some(window) => window.capture_image().ok(),
            None => Some(self.target.screen.capture_image().context(NO_SCREENSHOT)?),
        };
        let captured_ns = clock::now_ns();
        let Some(image) = image.filter(|_| self.target.is_focused()) else {
            return Ok(Grab::Unavailable);
        };
        covered.extend(self.target.covered_parts(bounds)?);
        let size = Size::new(image.width(), image.height());
        self.bgra = into_bgra(image.into_raw());
        let origin = bounds.origin();
        Ok(Grab::Frame(Frame { captured_ns, origin, size, bgra: &self.bgra, covered }))
    }
}
