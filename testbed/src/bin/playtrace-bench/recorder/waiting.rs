//! Measures what the tray app costs while it waits, before a game and after one.

use std::{thread::sleep, time::Duration};

use anyhow::Result;
use playtrace_schemas::Size;
use playtrace_testbed::{ChildGuard, Doom, Icon, TestWindow, TrayDesktop};
use serde_json::json;

use crate::support::{cpu_ms, megabytes, playtrace_executable};

/// The app looks through the windows for a game, so the desktop has as many as a busy one.
const OTHER_WINDOWS: i16 = 30;
const MEASURED: Duration = Duration::from_secs(60);

pub fn run() -> Result<()> {
    let desktop = TrayDesktop::start()?;
    let open = |index: i16| {
        TestWindow::open(&desktop.display, "Document", [20 * index, 400], Size::new(64, 64))
    };
    let _windows = (0..OTHER_WINDOWS).map(open).collect::<Result<Vec<_>>>()?;
    let program = playtrace_executable()?.with_file_name("playtrace-tray");
    let first_run = ChildGuard(desktop.command(&program).spawn()?);
    let page = desktop.await_page()?;
    let consent = json!({
        "terms": page.get("setup")?["terms"], "tester": "bench", "games": [],
        "allows_audio": false, "allows_automatic_uploads": false, "starts_at_login": false,
    });
    page.post("consent", &consent)?;
    drop(first_run);

    let app = ChildGuard(desktop.command(&program).spawn()?);
    println!("                 % of a core  MB resident  child processes");
    measure("before a game", &desktop, app.0.id())?;
    let game = ChildGuard(Doom::windowed(|program| desktop.command(program))?.spawn()?);
    desktop.await_icon(Icon::Recording)?;
    sleep(Duration::from_secs(10));
    drop(game);
    measure("after a game", &desktop, app.0.id())
}

/// The time includes all of the X server's, which has nothing else to do.
fn measure(name: &str, desktop: &TrayDesktop, pid: u32) -> Result<()> {
    desktop.await_icon(Icon::Waiting)?;
    sleep(Duration::from_secs(8));
    let spent_ms = || anyhow::Ok(cpu_ms(pid)? + cpu_ms(desktop.display.pid())?);
    let before_ms = spent_ms()?;
    sleep(MEASURED);
    let percent = (spent_ms()? - before_ms) / MEASURED.as_millis() as f64 * 100.0;
    let children = playtrace_testbed::children_of(pid)?.len();
    println!("{name:<16}{percent:>12.2}{:>13.1}{children:>17}", megabytes(pid, "VmRSS:")?);
    Ok(())
}
