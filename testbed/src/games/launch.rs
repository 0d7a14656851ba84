//! Finds and starts the real games.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use playtrace_desktop::Desktop;

use crate::system::{
    display::Display,
    process::{ChildGuard, wait_for},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Game {
    Doom,
    Minetest,
}

impl Game {
    /// The game's name, which is also a part of its window's title.
    pub fn name(self) -> &'static str {
        match self {
            Self::Doom => "doom",
            Self::Minetest => "minetest",
        }
    }
}

/// Finds an executable with any of `names`. Debian puts games outside root's PATH.
pub fn find_executable(names: &[&str]) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/games".into()]);
    folders
        .flat_map(|folder| names.iter().map(move |name| folder.join(name)))
        .find(|path| path.is_file())
        .with_context(|| format!("{} is not installed; scripts/setup installs it", names[0]))
}

/// Runs a game on `display` with its files in `home`, and returns once it `is_ready`.
pub fn launch(
    mut command: Command,
    display: &Display,
    home: &Path,
    is_ready: impl Fn(&dyn Desktop) -> Result<bool>,
) -> Result<ChildGuard> {
    let log = home.join("log");
    let game = command
        .env("DISPLAY", &display.name)
        .env("HOME", home)
        .env("LANG", "C.UTF-8")
        .env_remove("WAYLAND_DISPLAY")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(std::fs::File::create(&log)?)
        .spawn();
    let mut game = ChildGuard(game.with_context(|| format!("cannot start {command:?}"))?);
    let desktop = display.connect()?;
    wait_for("the game to load", || {
        if game.0.try_wait()?.is_some() {
            bail!("the game quit at once: {}", fs_err::read_to_string(&log)?.trim());
        }
        is_ready(&*desktop)
    })?;
    Ok(game)
}
