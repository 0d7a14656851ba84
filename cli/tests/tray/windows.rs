//! The same evening under wine, from the installer to the uninstaller, with wine's Minesweeper.
//!
//! `scripts/test-tray` names the installer in `PLAYTRACE_INSTALLER`, and sets up wine.

use std::{ffi::OsStr, path::PathBuf, process::Command};

use playtrace_schemas::recording::Button;
use playtrace_testbed::{ChildGuard, TrayDesktop, run, snapshot, wait_for};

use crate::{bucket_server, evening::Evening};

const LOGIN_ENTRIES: &str = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Run";

/// Ends the prefix's processes before the display goes.
struct Wine(TrayDesktop);

impl Wine {
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut wine = self.0.command("wine");
        wine.envs(std::env::vars().filter(|(name, _)| name.starts_with("WINE") || name == "USER"))
            .arg(program);
        wine
    }

    fn starts_at_login(&self) -> bool {
        run(self.command("reg").args(["query", LOGIN_ENTRIES, "/v", "playtrace"])).is_ok()
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        let _ = Command::new("wineserver").arg("--kill").status();
    }
}

#[test]
fn an_evening_of_minesweeper_under_wine() {
    let (server, wine) = (&*bucket_server(), Wine(TrayDesktop::start().unwrap()));
    let install = || {
        wine.command(std::env::var_os("PLAYTRACE_INSTALLER").unwrap()).arg("/S").status().unwrap()
    };
    assert!(install().success());
    let user = PathBuf::from(std::env::var_os("WINEPREFIX").unwrap()).join("drive_c/users");
    let mut folders = user
        .read_dir()
        .unwrap()
        .map(|user| user.unwrap().path().join("AppData/Local/Programs/playtrace"));
    let folder = folders.find(|folder| folder.exists()).expect("it installs for the one user");

    let evening = Evening {
        platform: "windows",
        desktop: &wine.0,
        server,
        folder: folder.clone(),
        game_title: "WineMine",
    };
    evening.write_settings();
    let game = ChildGuard(wine.command("winemine").spawn().unwrap());
    wine.0.focus("WineMine").unwrap();
    // The first click starts the game's clock, so that the picture changes.
    wine.0.click([80, 180], Button::Left).unwrap();
    let mut app = ChildGuard(wine.command(folder.join("playtrace-tray.exe")).spawn().unwrap());
    evening.play(|| {
        assert!(!install().success(), "a running app is not replaced");
        drop(game);
    });
    assert!(app.0.wait().unwrap().success() && wine.starts_at_login());

    let recordings = snapshot(&folder.join("recordings")).unwrap();
    assert!(wine.command(folder.join("Uninstall.exe")).arg("/S").status().unwrap().success());
    // The uninstaller goes on from a copy of itself.
    wait_for("only the recordings to be left", || Ok(folder.read_dir()?.count() == 1)).unwrap();
    assert!(snapshot(&folder.join("recordings")).unwrap() == recordings && !wine.starts_at_login());
}
