//! Finds what to record: a window by its title, the screen, or a game that the recorder starts.

use std::{
    ffi::OsString,
    fmt,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use playtrace_desktop::{Desktop, Target, Window, WindowId, process};
use playtrace_util::progress::Progress;

const GAME_START_TIMEOUT: Duration = Duration::from_secs(120);
const REPLACEMENT_TIMEOUT: Duration = Duration::from_secs(3);
/// Titles are compared only this far, since their end may be a level's name or a frame rate.
const COMPARED_CHARACTERS: usize = 12;
const WINDOW_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What the user asked to record.
pub enum TargetRequest {
    /// The window with this id, or with this text in its title.
    Window(String),
    Screen {
        all_input: bool,
    },
    /// The window of a program that is started with these words.
    Launch(Vec<OsString>),
}

/// What a [`TargetRequest`] turned out to name. `game` is set if the recorder started the process.
pub enum CaptureTarget {
    Window { window: Window, game: Option<Child> },
    Screen { focus: Option<Window>, all_input: bool },
}

impl CaptureTarget {
    pub fn find(
        desktop: &dyn Desktop,
        request: &TargetRequest,
        stop: &AtomicBool,
        progress: &dyn Progress,
    ) -> Result<Self> {
        match request {
            TargetRequest::Window(query) => {
                Ok(Self::Window { window: choose_window(desktop.windows()?, query)?, game: None })
            }
            TargetRequest::Screen { all_input: true } => {
                Ok(Self::Screen { focus: None, all_input: true })
            }
            TargetRequest::Screen { all_input: false } => {
                let id = desktop.focused_window()?;
                let focus = desktop.windows()?.into_iter().find(|window| Some(window.id) == id);
                if focus.is_none() {
                    progress.warn("no window has focus, so no input is kept; --all-input keeps it");
                }
                Ok(Self::Screen { focus, all_input: false })
            }
            TargetRequest::Launch(command) => launch(desktop, command, stop),
        }
    }

    pub fn window_ids(&self) -> Target {
        let focus = self.window().map(|window| window.id);
        Target { area: focus.filter(|_| matches!(self, Self::Window { .. })), focus }
    }

    pub fn keeps_input(&self) -> bool {
        !matches!(self, Self::Screen { focus: None, all_input: false })
    }

    pub fn window(&self) -> Option<&Window> {
        match self {
            Self::Window { window, .. } => Some(window),
            Self::Screen { focus, .. } => focus.as_ref(),
        }
    }

    /// Whether a game that we started has hidden its window, such as a splash screen, for another.
    pub fn is_superseded(&self, desktop: &dyn Desktop) -> Result<bool> {
        let Self::Window { window: current, game: Some(_) } = self else { return Ok(false) };
        let windows = desktop.windows()?;
        let focused = desktop.focused_window()?;
        let is_successor =
            |window: &Window| Some(window.id) == focused && window.pid == current.pid;
        Ok(windows.iter().all(|window| window.id != current.id) && windows.iter().any(is_successor))
    }

    /// Waits for a window that replaces the one that has closed. Returns whether one came.
    pub fn find_next_window(
        &mut self,
        desktop: &dyn Desktop,
        give_up: impl Fn() -> bool,
    ) -> Result<bool> {
        let Self::Window { window, game } = self else { return Ok(false) };
        let next = match game {
            Some(game) => await_window(desktop, game, give_up)?,
            None => await_replacement(desktop, window, give_up)?,
        };
        Ok(next.map(|next| *window = next).is_some())
    }

    pub fn quit_launched_game(self) {
        if let Self::Window { game: Some(mut game), .. } = self {
            process::ask_to_quit(&mut game);
        }
    }
}

impl fmt::Display for CaptureTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Window { window, .. } => write!(f, "{:?} ({})", window.title, window.size),
            Self::Screen { focus: Some(window), .. } => {
                write!(f, "the screen, while {:?} has focus,", window.title)
            }
            Self::Screen { focus: None, .. } => write!(f, "the screen"),
        }
    }
}

fn launch(desktop: &dyn Desktop, command: &[OsString], stop: &AtomicBool) -> Result<CaptureTarget> {
    let (program, arguments) = command.split_first().context("name a game after --")?;
    let name = program.display();
    // A game's output is not ours to print. Nor is it stored, since it may hold chat.
    let mut game = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot start {name}; check its name, or give its full path"))?;
    let started = Instant::now();
    let give_up = || stop.load(Ordering::Relaxed) || started.elapsed() > GAME_START_TIMEOUT;
    if let Some(window) = await_window(desktop, &mut game, give_up)? {
        return Ok(CaptureTarget::Window { window, game: Some(game) });
    }
    let outcome = match game.try_wait()? {
        Some(status) => format!("ended ({status}) before it showed a window"),
        None => "has shown no window".into(),
    };
    bail!("{name} {outcome}; start it yourself, then record it with --window TITLE")
}

/// Waits for the game to show a window, and returns its largest, or `None` if it quits first.
pub fn await_window(
    desktop: &dyn Desktop,
    game: &mut Child,
    give_up: impl Fn() -> bool,
) -> Result<Option<Window>> {
    while game.try_wait()?.is_none() && !give_up() {
        let belongs_to_game =
            |window: &Window| window.pid.is_some_and(|pid| process::descends_from(pid, game.id()));
        let windows = desktop.windows()?.into_iter().filter(belongs_to_game);
        if let Some(window) = windows.max_by_key(|window| window.size.pixels()) {
            desktop.offer_focus(window.id)?;
            return Ok(Some(window));
        }
        thread::sleep(WINDOW_POLL_INTERVAL);
    }
    Ok(None)
}

/// Waits for a window of the same process whose title begins alike, as a browser has others too.
fn await_replacement(
    desktop: &dyn Desktop,
    old: &Window,
    give_up: impl Fn() -> bool,
) -> Result<Option<Window>> {
    let closed = Instant::now();
    let prefix =
        |window: &Window| String::from_iter(window.title.chars().take(COMPARED_CHARACTERS));
    let replaces = |new: &Window| {
        new.id != old.id && old.pid.is_some() && new.pid == old.pid && prefix(new) == prefix(old)
    };
    while closed.elapsed() < REPLACEMENT_TIMEOUT && !give_up() {
        if let Some(window) = desktop.windows()?.into_iter().find(replaces) {
            return Ok(Some(window));
        }
        thread::sleep(WINDOW_POLL_INTERVAL);
    }
    Ok(None)
}

/// Matches `query` as an id, or else as a whole title, or else as part of one. Case is ignored.
fn choose_window(windows: Vec<Window>, query: &str) -> Result<Window> {
    let wanted = query.to_lowercase();
    let id = match wanted.strip_prefix("0x") {
        Some(hex) => WindowId::from_str_radix(hex, 16).ok(),
        None => wanted.parse().ok(),
    };
    let tests: [&dyn Fn(&Window) -> bool; 3] = [
        &|window| Some(window.id) == id,
        &|window| window.title.to_lowercase() == wanted,
        // A terminal's title can be the very command that names the game.
        &|window| {
            window.title.to_lowercase().contains(&wanted) && !window.title.contains("--window")
        },
    ];
    for test in tests {
        let matches: Vec<&Window> = windows.iter().filter(|window| test(window)).collect();
        match matches[..] {
            [] => {}
            [only] => return Ok(only.clone()),
            _ => bail!(
                "{query:?} is ambiguous: it matches {} windows; give --window more of the title, or an id:{}",
                matches.len(),
                list_windows(matches)
            ),
        }
    }
    let titled = list_windows(windows.iter().filter(|window| !window.title.is_empty()).collect());
    ensure!(
        !titled.is_empty(),
        "no window matches {query:?}, and none is open; start the game first"
    );
    bail!("no window matches {query:?}; start the game first, or choose one of:{titled}")
}

fn list_windows(windows: Vec<&Window>) -> String {
    windows.iter().map(|window| format!("\n  {:#x}  {:?}", window.id, window.title)).collect()
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::Size;

    use super::*;

    fn chosen(query: &str) -> Result<WindowId> {
        let window = |(id, title): (WindowId, &str)| Window {
            id,
            title: title.into(),
            class: None,
            pid: None,
            size: Size::new(64, 64),
        };
        let titles = ["Doom", "Doom wiki", "Café 2048", "playtrace record --window café"];
        choose_window((26..).zip(titles).map(window).collect(), query).map(|window| window.id)
    }

    #[test]
    fn ids_whole_titles_and_parts_choose_a_window() {
        for (query, id) in [("0x1B", 27), ("26", 26), ("doom", 26), ("CAFÉ", 28), ("2048", 28)] {
            assert_eq!(chosen(query).unwrap(), id, "{query}");
        }
    }

    #[test]
    fn a_miss_or_a_tie_lists_the_windows() {
        let message = |query| chosen(query).unwrap_err().to_string();
        assert!(message("oom").ends_with("0x1a  \"Doom\"\n  0x1b  \"Doom wiki\""));
        assert!(message("Quake").contains("0x1c  \"Café 2048\""));
    }
}
