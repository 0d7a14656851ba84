//! Benchmarks on real games: the recorder's, on Minetest footage replayed at 720p and 30 fps, and
//! that of the curator's gameplay and GUI labels.

mod cpu;
mod endurance;
mod kills;
mod modes;
mod stage;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use playtrace_testbed::{Film, Game};

use stage::Stage;

/// Run these on a quiet machine, after `cargo build --release`.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// CPU against ffmpeg's x11grab, the X server's included
    Cpu,
    /// Dropped frames, lost events, size and PSNR, with an 8 kHz mouse
    Load,
    /// Memory over a long recording, with an 8 kHz mouse
    Memory {
        #[arg(long, default_value_t = 30)]
        minutes: u64,
    },
    /// What is lost to kills at random moments, and to full disks
    Kills,
    /// Record a scripted tester, with the true mode of every frame
    Film {
        game: Game,
        /// Chooses the map, and what the tester does
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// How often to enter or leave a menu, rounded up to an even number
        #[arg(long, default_value_t = 24, value_parser = clap::value_parser!(u16).range(1..))]
        transitions: u16,
        /// A new folder, for `recording` and `truth.json`
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// The curator's gameplay and GUI labels against the truth
    Modes {
        /// Folders that `film` made [default: fresh films of every game]
        #[arg(value_name = "DIR")]
        films: Vec<PathBuf>,
    },
}

/// Each figure is the median of this many runs.
const RUNS: usize = 5;

fn main() -> Result<()> {
    match Cli::parse().benchmark {
        Benchmark::Cpu => cpu::run(&Stage::set()?),
        Benchmark::Load => endurance::load(&Stage::set()?),
        Benchmark::Memory { minutes } => endurance::memory(&Stage::set()?, minutes),
        Benchmark::Kills => kills::run(&Stage::set()?),
        Benchmark::Film { game, seed, transitions, out } => {
            Film::shoot(&playtrace_executable()?, game, seed, transitions.into(), &out).map(drop)
        }
        Benchmark::Modes { films } => modes::run(&films),
    }
}

fn playtrace_executable() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("playtrace"))
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
