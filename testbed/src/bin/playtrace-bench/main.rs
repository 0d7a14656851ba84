//! Benchmarks on real games: the recorder's, on Minetest footage replayed at 720p and 30 fps, the
//! curator's, on films of Minetest and Doom, and the player's, in Minetest.

mod cpu;
mod curating;
mod endurance;
mod errands;
mod flags;
mod footage;
mod kills;
mod modes;
mod offsets;
mod planted;
mod stage;
mod studio;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use playtrace_testbed::{Film, Game};

use modes::with_films;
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
    Modes(Films),
    /// How many steps of sound play are flagged as wrong, or taken for typing
    Flags(Films),
    /// The sync audit against planted offsets
    Offsets(Films),
    /// Curation's time, size and PSNR against ffmpeg's bare transcode, and the time of a rerun
    Curate(Films),
    /// Curation's time and memory with ten times the recordings, and ten times the length
    Scale(Films),
    /// Record the scripted tester at two errands in Minetest, one recording for each run of them
    RecordErrands {
        /// Of each errand
        #[arg(long, default_value_t = 100)]
        runs: u64,
        /// Chooses the scenes
        #[arg(long, default_value_t = 1_000_000)]
        seed: u64,
        /// A folder for the recordings; those that it has already stay
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// How often a model does each errand, when told to and when told to do the other
    Errands {
        /// Trained on what `record-errands` made
        run: PathBuf,
        /// For each instruction
        #[arg(long, default_value_t = 20)]
        trials: u64,
        /// Chooses the scenes
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// Keep each trial's recording in this folder
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// More arguments for `playtrace play`
        #[arg(last = true)]
        play: Vec<String>,
    },
    /// Plan latency, and steps with no action, while a model plays Minetest
    RealTime {
        run: PathBuf,
        #[arg(long, default_value_t = 300)]
        seconds: u64,
    },
    /// Write the made-up recordings of the studio's browser tests
    StudioRecordings { out: PathBuf },
    /// Stretch a small corpus into many hours of step tables, to time the studio on
    StudioHours {
        corpus: PathBuf,
        #[arg(long, default_value_t = 1000)]
        hours: u64,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

#[derive(Args)]
struct Films {
    /// Folders that `film` made [default: fresh films of every game]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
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
        Benchmark::Modes(films) => with_films(&films.folders, modes::run),
        Benchmark::Flags(films) => with_films(&films.folders, flags::run),
        Benchmark::Offsets(films) => with_films(&films.folders, offsets::run),
        Benchmark::Curate(films) => with_films(&films.folders, curating::against_ffmpeg),
        Benchmark::Scale(films) => with_films(&films.folders, curating::at_ten_times),
        Benchmark::RecordErrands { runs, seed, out } => errands::record(seed..seed + runs, &out),
        Benchmark::Errands { run, trials, seed, out, play } => {
            errands::judge(&run, seed..seed + trials, out.as_deref(), &play)
        }
        Benchmark::RealTime { run, seconds } => errands::real_time(&run, seconds),
        Benchmark::StudioRecordings { out } => studio::write_recordings(&out),
        Benchmark::StudioHours { corpus, hours, out } => studio::write_hours(&corpus, hours, &out),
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
