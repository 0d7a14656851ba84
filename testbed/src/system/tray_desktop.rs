//! A private desktop for the tray app: Openbox, Xfce's panel as the tray, and Dunst for notifications.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result};
use playtrace_desktop::{Grab, Target};
use playtrace_schemas::{Size, recording::Button};
use tempfile::TempDir;

use super::{
    display::Display,
    page::Page,
    process::{ChildGuard, run, wait_for},
    window::TestWindow,
};

const SIZE: Size = Size::new(1100, 700);
const PANEL_HEIGHT: usize = 32;
const MIN_MENU_HEIGHT: u16 = 180;
/// This stands in for the browser, and notes each address.
const BROWSER: &str = "#!/bin/sh\necho \"$1\" >>\"$HOME/addresses\"\n";

/// The icon's states, each with its colour.
#[derive(Clone, Copy, Debug)]
pub enum Icon {
    Waiting = 0x6b_75_85,
    Recording = 0xd9_2b_2b,
    Paused = 0x1f_6c_bd,
    Trouble = 0xe0_8a_00,
}

/// The fields drop in this order: the programs go before their bus and their display.
pub struct TrayDesktop {
    programs: Vec<ChildGuard>,
    /// A window of another program, to which the tester turns from a game.
    notes: TestWindow,
    bus_address: String,
    pub display: Display,
    home: TempDir,
}

impl TrayDesktop {
    pub fn start() -> Result<Self> {
        let display = Display::start(SIZE)?.with_window_manager()?;
        let notes = TestWindow::open(&display, "Notes", [900, 500], Size::new(160, 120))?;
        let home = tempfile::Builder::new().prefix("Zoé's home ").tempdir()?;
        let mut desktop =
            Self { programs: Vec::new(), notes, bus_address: "disabled:".into(), display, home };
        let panel_config = desktop.path(".config/xfce4/xfconf/xfce-perchannel-xml");
        fs_err::create_dir_all(&panel_config)?;
        fs_err::write(panel_config.join("xfce4-panel.xml"), include_str!("../../panel.xml"))?;
        fs_err::write(desktop.path("xdg-open"), BROWSER)?;
        fs_err::set_permissions(desktop.path("xdg-open"), PermissionsExt::from_mode(0o755))?;

        let mut bus = desktop.command("dbus-daemon");
        bus.args(["--session", "--nofork", "--print-address"]).stdout(Stdio::piped());
        desktop.start_program(&mut bus)?;
        let printed = desktop.programs[0].0.stdout.as_mut().context("stdout is piped")?;
        desktop.bus_address =
            BufReader::new(printed).lines().next().context("D-Bus did not start")??;
        let notifications = std::fs::File::create(desktop.path("notifications"))?;
        desktop.start_program(desktop.command("dunst").arg("-print").stdout(notifications))?;
        desktop.start_program(
            desktop.command("xfce4-panel").args(["--disable-wm-check", "--sm-client-disable"]),
        )?;
        for name in ["org.kde.StatusNotifierWatcher", "org.freedesktop.Notifications"] {
            let mut ask = desktop.command("dbus-send");
            ask.args([
                "--print-reply",
                "--dest=org.freedesktop.DBus",
                "/",
                "org.freedesktop.DBus.GetNameOwner",
            ]);
            ask.arg(format!("string:{name}"));
            wait_for(name, || Ok(run(&mut ask).is_ok()))?;
        }
        Ok(desktop)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Returns a command that runs as the tester on this desktop, which has no sound server.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let home = self.home.path();
        let mut command = Command::new(program);
        command.env_clear().current_dir(home).stdin(Stdio::null());
        command.env("HOME", home).env("XDG_RUNTIME_DIR", home).env("DISPLAY", &self.display.name);
        command.env(
            "PATH",
            format!("{}:{}", home.display(), std::env::var("PATH").unwrap_or_default()),
        );
        command
            .env("DBUS_SESSION_BUS_ADDRESS", &self.bus_address)
            .env("DBUS_SYSTEM_BUS_ADDRESS", "disabled:");
        command.envs([("LC_ALL", "C.UTF-8"), ("NO_AT_BRIDGE", "1"), ("GIO_USE_VFS", "local")]);
        command
    }

    /// Waits until the tray shows this icon, and returns a point on it.
    pub fn await_icon(&self, icon: Icon) -> Result<[i16; 2]> {
        let mut screen = self.display.connect()?.frames(Target { area: None, focus: None })?;
        let is_icon = |pixel: &[u8]| {
            pixel.iter().zip(&(icon as u32).to_le_bytes()[..3]).all(|(a, b)| a.abs_diff(*b) < 6)
        };
        let mut point = None;
        wait_for(&format!("the icon {icon:?}"), || {
            sleep(Duration::from_millis(50));
            let Grab::Frame(frame) = screen.grab()? else { return Ok(false) };
            let width = frame.size.width as usize;
            let panel = frame.bgra.chunks(4).take(width * PANEL_HEIGHT).enumerate();
            let found: Vec<usize> =
                panel.filter(|(_, pixel)| is_icon(pixel)).map(|(at, _)| at).collect();
            point = (found.len() > 30)
                .then(|| found[found.len() / 2])
                .map(|at| [at % width, at / width]);
            Ok(point.is_some())
        })?;
        Ok(point.context("it was found")?.map(|pixels| pixels as i16))
    }

    /// Leaves the game, and opens the menu of the icon by a right click.
    pub fn open_menu(&self, icon: Icon) -> Result<()> {
        let point = self.await_icon(icon)?;
        self.notes.focus()?;
        let stacked = self.notes.visible_windows()?;
        self.click(point, Button::Right)?;
        // A tooltip or a notification may open too, and is lower than the menu.
        let mut menu = None;
        wait_for("the menu", || {
            let is_menu = |own: &(u32, u16)| own.1 > MIN_MENU_HEIGHT && !stacked.contains(own);
            menu = self.notes.visible_windows()?.into_iter().find(is_menu);
            Ok(menu.is_some())
        })?;
        sleep(Duration::from_millis(500));
        // Wine's menus do not take the keyboard by themselves.
        self.notes.give_focus_to(menu.context("it was found")?.0)
    }

    pub fn click(&self, point: [i16; 2], button: Button) -> Result<()> {
        self.notes.move_pointer_on_screen(point)?;
        let mut mouse = self.display.connect()?.injector()?;
        [true, false].into_iter().try_for_each(|down| mouse.button(button, down))
    }

    /// Taps a key, such as the one that is underlined in an item of the open menu.
    pub fn tap(&self, code: &str) -> Result<()> {
        let mut keyboard = self.display.connect()?.injector()?;
        keyboard.key(code, true)?;
        sleep(Duration::from_millis(70));
        keyboard.key(code, false)
    }

    /// Gives the focus to the window that has `text` in its title, once there is one.
    pub fn focus(&self, text: &str) -> Result<()> {
        let desktop = self.display.connect()?;
        wait_for(text, || {
            let found = desktop.windows()?.into_iter().find(|window| window.title.contains(text));
            let Some(window) = found else { return Ok(false) };
            self.notes.activate(window.id as u32)?;
            sleep(Duration::from_millis(100));
            Ok(desktop.focused_window()? == Some(window.id))
        })
    }

    /// Waits until the browser is asked to open a page.
    pub fn await_page(&self) -> Result<Page> {
        let file = self.path("addresses");
        wait_for("a page", || {
            Ok(fs_err::read_to_string(&file).is_ok_and(|text| text.ends_with('\n')))
        })?;
        let address = fs_err::read_to_string(&file)?.trim().into();
        fs_err::remove_file(file)?;
        Ok(Page { address })
    }

    pub fn await_notification(&self, text: &str) -> Result<()> {
        wait_for(text, || Ok(fs_err::read_to_string(self.path("notifications"))?.contains(text)))
    }

    pub fn screenshot(&self, path: &Path) -> Result<()> {
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.args(["-y", "-f", "x11grab", "-i", &self.display.name, "-frames:v", "1"]);
        run(ffmpeg.arg(path).stdin(Stdio::null())).map(drop)
    }

    fn start_program(&mut self, command: &mut Command) -> Result<()> {
        let program = command.stderr(Stdio::null()).spawn();
        let name = command.get_program().display();
        let program = program
            .with_context(|| format!("cannot start {name}; scripts/test-tray installs it"))?;
        self.programs.insert(0, ChildGuard(program));
        Ok(())
    }
}
