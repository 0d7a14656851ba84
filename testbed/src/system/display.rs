//! A private X display, on which tests open windows and games.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use playtrace_desktop::Desktop;
use playtrace_schemas::Size;

use super::process::{ChildGuard, wait_for};

/// An Xvfb server, which has no network socket, and at first no window manager.
pub struct Display {
    /// The value for `DISPLAY`.
    pub name: String,
    pub size: Size,
    window_manager: Option<ChildGuard>,
    server: ChildGuard,
}

impl Display {
    pub fn start(size: Size) -> Result<Self> {
        Self::start_with(size, &[])
    }

    pub fn start_with(size: Size, options: &[&str]) -> Result<Self> {
        let server = Command::new("Xvfb")
            .args(["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0"])
            .arg(format!("{size}x24"))
            .args(options)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        let mut server =
            ChildGuard(server.context("cannot start Xvfb; scripts/setup installs it")?);
        let stdout = BufReader::new(server.0.stdout.as_mut().context("stdout is piped")?);
        let number = stdout.lines().next().context("Xvfb quit without opening a display")??;
        Ok(Self { name: format!(":{}", number.trim()), size, window_manager: None, server })
    }

    /// Starts Openbox, and returns once it is in charge.
    pub fn with_window_manager(mut self) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut openbox = Command::new("openbox");
        openbox.args(["--sm-disable", "--startup", "touch ready"]).current_dir(folder.path());
        openbox.env("DISPLAY", &self.name).env("HOME", folder.path());
        let openbox = openbox.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let openbox = openbox.context("cannot start openbox; scripts/setup installs it")?;
        self.window_manager = Some(ChildGuard(openbox));
        wait_for("Openbox", || Ok(folder.path().join("ready").exists()))?;
        Ok(self)
    }

    pub fn pid(&self) -> u32 {
        self.server.0.id()
    }

    pub fn connect(&self) -> Result<Box<dyn Desktop>> {
        playtrace_desktop::connect_to_display(&self.name)
    }
}
