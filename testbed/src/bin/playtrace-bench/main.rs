//! Benchmarks on real games: the recorder's, on Minetest footage replayed at 720p and 30 fps, the
//! curator's, on films of Minetest and Doom, and the player's, in Minetest.

mod curator {
    pub mod footage;
    pub mod labels;
    pub mod many;
    pub mod planted;
    pub mod review;
    pub mod speed;
}
mod inverse_dynamics {
    pub mod audit;
    pub mod roaming;
}
mod player;
mod recorder {
    pub mod audio;
    pub mod cpu;
    pub mod endurance;
    pub mod kills;
    pub mod quality;
    pub mod replay;
    pub mod waiting;
}
mod search {
    pub mod precision;
    pub mod speed;
}
mod studio;
mod support;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Parser, Subcommand, ValueEnum};
use playtrace_desktop::clock;
use playtrace_testbed::{Film, Game, SoundSystem};

use curator::{labels, many, planted, review, speed};
use recorder::{audio, cpu, endurance, kills, quality, replay::Replay, waiting};
use support::playtrace_executable;

/// Neighbouring seeds are filmed, so that Doom is played both with monsters and without.
const FILMS_PER_GAME: u64 = 2;
const TRANSITIONS_PER_FILM: usize = 24;

/// Benchmarks of playtrace. Run them on a quiet machine, after `cargo build --release`.
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Compare the recorder's CPU time with that of ffmpeg's x11grab, including the X server's
    Cpu {
        /// Record the game's sound too, from this sound server
        #[arg(long)]
        audio: Option<SoundSystem>,
    },
    /// Measure Doom's sound against its picture, another program's tone in it, and its loss at a kill
    Audio {
        system: SoundSystem,
        #[arg(long, default_value_t = 30)]
        minutes: u64,
    },
    /// Measure the recorder's bit rate and PSNR from 360p30 to 1080p60
    Quality,
    /// Measure the tray app's CPU time and memory while it waits for a game
    Waiting,
    /// Measure the recorder's dropped frames, lost events, size and PSNR, with an 8 kHz mouse
    Load,
    /// Measure the recorder's memory over a long recording, with an 8 kHz mouse
    Memory {
        #[arg(long, default_value_t = 30)]
        minutes: u64,
    },
    /// Measure how much play is lost when the recorder is killed, or the disk fills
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
    /// Score the curator's gameplay and GUI labels against the truth
    Modes(Films),
    /// Score each game's labels before and after answers and corrections, and their confidence
    Review(Films),
    /// Count the good steps that are flagged or taken for typing, and the planted faults found
    Flags(Films),
    /// Measure the sync audit's error on planted offsets
    Offsets(Films),
    /// Compare curation's time, size and PSNR with a bare ffmpeg transcode, and time a rerun
    Curate(Films),
    /// Measure curation's time and memory with ten times the recordings, and ten times the length
    Scale(Films),
    /// Count the right hits among the first ten, for a screenshot of each screen and for its name
    Search {
        /// A folder for each game, named after it, with the takes `tour` and `screenshots`
        #[arg(value_name = "DIR", required = true)]
        games: Vec<PathBuf>,
        /// Also search by words, which needs the image-text model
        #[arg(long)]
        words: bool,
        /// The corpus to curate the tours into
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Time searches in many hours, which are generated from the corpus that `search` made
    SearchSpeed {
        corpus: PathBuf,
        #[arg(long, default_value_t = 1000)]
        hours: u64,
        /// The folder for the generated corpus; one that exists is used again
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Write short made-up recordings of five games, to time a corpus of many on
    ManyRecordings {
        /// The number of the first recording
        #[arg(long, default_value_t = 0)]
        first: u64,
        #[arg(long, default_value_t = 20_000)]
        count: u64,
        /// The length of each; above ten, it is rounded up to tens
        #[arg(long, default_value_t = 2)]
        seconds: usize,
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Record the scripted tester at two errands in Minetest, one recording for each run of them
    RecordErrands {
        /// How many times to record each errand
        #[arg(long, default_value_t = 100)]
        runs: u64,
        /// Chooses the scenes
        #[arg(long, default_value_t = 1_000_000)]
        seed: u64,
        /// A folder for the recordings; those that it has already stay
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Record varied scripted play in Minetest, each recording on a map of its own
    RecordRoaming {
        /// How many maps to play
        #[arg(long, default_value_t = 20)]
        maps: u64,
        /// How long to play each map
        #[arg(long, default_value_t = 75)]
        seconds: u64,
        /// Chooses the first map
        #[arg(long, default_value_t = 1000)]
        seed: u64,
        /// A folder for the recordings; those that it has already stay
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Count the planted faults that the audit of `label` finds, and its false alarms
    Audit {
        /// A run of `--model idm`
        run: PathBuf,
        /// Recordings from `record-roaming` that the run did not train on
        #[arg(value_name = "DIR", required = true)]
        recordings: Vec<PathBuf>,
    },
    /// Count how often a model does each errand, when told to and when told to do the other
    Errands {
        /// A run that was trained on what `record-errands` made
        run: PathBuf,
        /// How many trials to run for each instruction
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
    /// Measure plan latency, and steps with no action, while a model plays Minetest
    RealTime {
        run: PathBuf,
        #[arg(long, default_value_t = 300)]
        seconds: u64,
    },
    /// Write the made-up recordings of the studio's browser tests
    StudioRecordings { out: PathBuf },
    /// Write a made-up play test with marks, for the browser tests of the studio's lists and search
    StudioPlaytest { out: PathBuf },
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

impl Films {
    fn run(&self, benchmark: fn(&[Film]) -> Result<()>) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let mut films =
            self.folders.iter().map(|path| Film::open(path)).collect::<Result<Vec<_>>>()?;
        // Fresh films take their seeds from the clock, so that no labeller was tuned on them.
        let first_seed = clock::now_ns() as u64 / 1000 % 100_000;
        let games = if films.is_empty() { Game::value_variants() } else { &[] };
        let playtrace = playtrace_executable()?;
        for &game in games {
            for seed in first_seed..first_seed + FILMS_PER_GAME {
                let name = format!("{}-{seed}", game.name());
                eprintln!("filming {name}");
                let folder = scratch.path().join(name);
                films.push(Film::record(&playtrace, game, seed, TRANSITIONS_PER_FILM, &folder)?);
            }
        }
        benchmark(&films)
    }
}

fn main() -> Result<()> {
    match Cli::parse().benchmark {
        Benchmark::Cpu { audio } => cpu::run(&Replay::start()?, audio),
        Benchmark::Audio { system, minutes } => audio::run(system, minutes),
        Benchmark::Quality => quality::run(),
        Benchmark::Waiting => waiting::run(),
        Benchmark::Load => endurance::load(&Replay::start()?),
        Benchmark::Memory { minutes } => endurance::memory(&Replay::start()?, minutes),
        Benchmark::Kills => kills::run(&Replay::start()?),
        Benchmark::Film { game, seed, transitions, out } => {
            Film::record(&playtrace_executable()?, game, seed, transitions.into(), &out).map(drop)
        }
        Benchmark::Modes(films) => films.run(labels::modes),
        Benchmark::Review(films) => films.run(review::review),
        Benchmark::Flags(films) => films.run(labels::flags),
        Benchmark::Offsets(films) => films.run(planted::offsets),
        Benchmark::Curate(films) => films.run(speed::against_ffmpeg),
        Benchmark::Scale(films) => films.run(speed::at_ten_times),
        Benchmark::Search { games, words, out } => search::precision::measure(&games, &out, words),
        Benchmark::SearchSpeed { corpus, hours, out } => {
            search::speed::measure(&corpus, hours, &out)
        }
        Benchmark::ManyRecordings { first, count, seconds, out } => {
            many::write_recordings(first..first + count, seconds, &out)
        }
        Benchmark::RecordErrands { runs, seed, out } => player::record(seed..seed + runs, &out),
        Benchmark::RecordRoaming { maps, seconds, seed, out } => {
            inverse_dynamics::roaming::record(seed..seed + maps, seconds, &out)
        }
        Benchmark::Audit { run, recordings } => inverse_dynamics::audit::measure(&run, &recordings),
        Benchmark::Errands { run, trials, seed, out, play } => {
            player::evaluate(&run, seed..seed + trials, out.as_deref(), &play)
        }
        Benchmark::RealTime { run, seconds } => player::real_time(&run, seconds),
        Benchmark::StudioRecordings { out } => studio::write_recordings(&out),
        Benchmark::StudioPlaytest { out } => studio::write_playtest(&out),
        Benchmark::StudioHours { corpus, hours, out } => studio::write_hours(&corpus, hours, &out),
    }
}
