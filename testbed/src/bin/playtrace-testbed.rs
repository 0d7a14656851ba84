//! Plays Minetest on a private display while a command, such as the recorder, watches.

use std::{ffi::OsString, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use playtrace_testbed::{ChildGuard, Minetest, play_routine};

/// Start Minetest on a private display, run COMMAND there, play, then stop COMMAND.
#[derive(Parser)]
struct Cli {
    /// How long the scripted tester plays
    #[arg(long)]
    seconds: u64,
    /// The random seed, which varies what the scripted tester does
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Put a magenta square in the picture's corner on every menu
    #[arg(long)]
    marker: bool,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn main() -> std::process::ExitCode {
    let Err(error) = run(Cli::parse()) else { return std::process::ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    std::process::ExitCode::FAILURE
}

fn run(Cli { seconds, seed, marker, command }: Cli) -> Result<()> {
    let game = Minetest::start(marker)?;
    let name = command[0].display();
    let watcher =
        Command::new(&command[0]).args(&command[1..]).env("DISPLAY", &game.display.name).spawn();
    let mut watcher = ChildGuard(watcher.with_context(|| format!("cannot start {name}"))?);
    std::thread::sleep(Duration::from_millis(500));
    if watcher.0.try_wait()?.is_none() {
        let mut input = game.display.connect()?.injector()?;
        play_routine(&mut *input, Duration::from_secs(seconds), seed)?;
    }
    playtrace_desktop::process::ask_to_quit(&mut watcher.0);
    ensure!(watcher.0.wait()?.success(), "{name} failed");
    Ok(())
}
