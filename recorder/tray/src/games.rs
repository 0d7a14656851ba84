//! Tells whether one of the tester's games is running, at little cost.

use std::time::{Duration, Instant};

use anyhow::Result;
use playtrace_desktop::{Desktop, WindowId, process};
use playtrace_recorder::Settings;

/// Listing windows is slow, so it is done when the focus moves. A new window may get its title later,
/// so it is then done again, at intervals that double from the first of these to the second.
const MIN_LISTING_INTERVAL: Duration = Duration::from_secs(1);
const MAX_LISTING_INTERVAL: Duration = Duration::from_secs(15);

pub struct GameWatcher {
    desktop: Box<dyn Desktop>,
    focused: Option<WindowId>,
    listed: Instant,
    interval: Duration,
    has_window: bool,
    /// The id and the executable of each game's process. X11 lists no window that is minimised.
    processes: Vec<(u32, String)>,
}

impl GameWatcher {
    pub fn connect(settings: &Settings) -> Result<Self> {
        let desktop = settings.connect(false)?;
        Ok(Self {
            desktop,
            focused: None,
            listed: Instant::now(),
            interval: Duration::ZERO,
            has_window: false,
            processes: Vec::new(),
        })
    }

    pub fn is_any_running(&mut self, settings: &Settings) -> Result<bool> {
        let focused = self.desktop.focused_window()?;
        let has_moved = std::mem::replace(&mut self.focused, focused) != focused;
        if has_moved || self.listed.elapsed() >= self.interval {
            self.listed = Instant::now();
            let interval = if has_moved { Duration::ZERO } else { 2 * self.interval };
            self.interval = interval.clamp(MIN_LISTING_INTERVAL, MAX_LISTING_INTERVAL);
            let mut windows = self.desktop.windows()?;
            windows.retain(|window| settings.listed_game(window).is_some());
            self.has_window = !windows.is_empty();
            for pid in windows.iter().filter_map(|window| window.pid) {
                self.processes.retain(|(known, _)| *known != pid);
                self.processes.extend(process::executable_name(pid).map(|name| (pid, name)));
            }
        }
        self.processes.retain(|(pid, name)| process::executable_name(*pid).as_ref() == Some(name));
        Ok(self.has_window || !self.processes.is_empty())
    }
}
