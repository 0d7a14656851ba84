//! The executable behind `scripts/gpu-check`. It checks that every model trains and plays on a device,
//! with the right numbers, and measures the speed beside the PyTorch twin's.
//!
//! Each of the [`parts`] runs in a process of its own, so that a crash, a hang or a broken CUDA
//! context costs no other part's results. A part works in a [`Lab`], and writes what it finds to a
//! [`log`], from which the first process makes the [`Report`].

mod lab;
mod log;
mod parts;
mod report;
mod twin;

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Parser, builder::PossibleValuesParser};
use playtrace_cli::{
    child::{limit_spinning, output_within},
    finding::Finding,
    model_args::Device,
    output::{Format, say},
    stop_flag,
};
use playtrace_trainer::{Config, DEFAULT_PRESET, Settings};
use playtrace_util::progress::Collected;

use crate::{
    lab::Lab,
    parts::{PARTS, Part},
    report::Report,
};

/// This limit is for a GPU. Compiling the twin comes last, and is given up when the time is over.
const TIME_LIMIT: Duration = Duration::from_secs(465);
/// On the CPU, every limit is this many times as long.
const CPU_TIMEOUT_FACTOR: u32 = 100;

/// Check that every model trains and plays on a device; compare the numbers with the CPU's and the
/// PyTorch twin's, and the speed with the twin's.
#[derive(Parser)]
#[command(name = "gpu-check", bin_name = "gpu-check")]
struct Cli {
    /// A corpus with decoded frames
    #[arg(long, hide = true)]
    corpus: PathBuf,
    /// The folder of compare_twin.py
    #[arg(long, hide = true)]
    twin: PathBuf,
    /// The device to check
    #[arg(long, default_value = "cuda")]
    device: Device,
    /// Updates of each tiny model that is checked, and of its autoencoder
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u64).range(20..))]
    steps: u64,
    /// The size that is timed, for a fifth as many updates [default: base, or on the CPU tiny]
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// Also train the tiny preset in earnest, for N updates, and score it against the baselines
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "2000", value_parser = clap::value_parser!(u64).range(20..))]
    train: Option<u64>,
    /// Run only these parts
    #[arg(long, value_name = "PART", num_args = 1.., value_parser = PossibleValuesParser::new(PARTS.map(|part| part.name)))]
    only: Vec<String>,
    /// Keep the runs, with their pictures, in this new folder
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    #[command(flatten)]
    child: ChildArgs,
    #[command(flatten)]
    format: Format,
}

/// The first process gives these to the process of a part.
#[derive(clap::Args)]
struct ChildArgs {
    #[arg(long, hide = true)]
    part: Option<String>,
    #[arg(long, hide = true, default_value = ".")]
    scratch: PathBuf,
    #[arg(long, hide = true, default_value_t = 0)]
    seconds: u64,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let part = PARTS.iter().find(|part| Some(part.name) == cli.child.part.as_deref());
    playtrace_model_cli::run(move || part.map_or_else(|| check(&cli), |part| run_part(part, &cli)))
}

fn check(cli: &Cli) -> Result<()> {
    cli.preset.iter().try_for_each(|preset| Config::preset(preset).map(drop))?;
    ensure!(
        cli.train.is_some() || !cli.only.iter().any(|name| name == parts::TRAINING),
        "the part {} needs --train",
        parts::TRAINING
    );
    let temporary = tempfile::tempdir()?;
    if let Some(keep) = &cli.keep {
        let remedy = || format!("{} cannot be made; give --keep a new folder", keep.display());
        std::fs::create_dir(keep).with_context(remedy)?;
    }
    let scratch = std::path::absolute(cli.keep.as_deref().unwrap_or(temporary.path()))?;
    let stop = stop_flag()?;
    let began = Instant::now();

    let mut report = Report::default();
    // Until the first part has found the device, its limit is that of a GPU.
    let mut is_gpu = true;
    for (index, part) in PARTS.iter().enumerate() {
        let is_asked_for = cli.only.is_empty() || cli.only.iter().any(|name| part.serves(name));
        let applies =
            (is_gpu || !part.needs_gpu) && (part.name != parts::TRAINING || cli.train.is_some());
        if index > 0 && !(is_asked_for && applies) {
            continue;
        }
        let timeout_factor = if is_gpu { 1 } else { CPU_TIMEOUT_FACTOR };
        let time_left = (TIME_LIMIT * timeout_factor).saturating_sub(began.elapsed());
        let timeout = time_left.min(Duration::from_secs(part.max_seconds) * timeout_factor);
        say(&format!("checking: {}", part.name));
        let part_began = Instant::now();
        let ending = spawn_part(part, &scratch, timeout);
        let mut entries = log::read(&scratch, part.name);
        if let Err(cause) = ending {
            // That the twin is slow is no fault of the trainer.
            let outcome =
                if part.times_twin() { Ok(format!("not timed, as {cause:#}")) } else { Err(cause) };
            entries.push(Finding::new("process", outcome).into());
        }
        report.add(part.name, part_began.elapsed(), entries);

        is_gpu = report.device() == Some("cuda");
        if report.device().is_none() || stop.load(Ordering::Relaxed) {
            break;
        }
    }
    report.judge_targets();
    cli.format.print(&report, Report::describe)?;
    ensure!(!stop.load(Ordering::Relaxed), "the check was stopped");
    let failed = report.failed_parts();
    ensure!(failed.is_empty(), "parts that failed: {}; --only runs some again", failed.join(", "));
    Ok(())
}

fn spawn_part(part: &Part, scratch: &Path, timeout: Duration) -> Result<()> {
    ensure!(timeout.as_secs() > 0, "no time was left for it");
    let mut command = Command::new(env::current_exe()?);
    command.args(["--part", part.name, "--seconds", &timeout.as_secs().to_string()]);
    command.arg("--scratch").arg(scratch).args(env::args_os().skip(1));
    output_within(limit_spinning(&mut command), timeout).map(drop)
}

/// A failure becomes a finding, so the process itself fails only if it crashes.
fn run_part(part: &Part, cli: &Cli) -> Result<()> {
    let began = Instant::now();
    log::open(&cli.child.scratch, part.name)?;
    playtrace_trainer::on_fallback(|message| log::check("fallback", || Err(anyhow!("{message}"))));
    let device = match playtrace_model_cli::choose_device(cli.device, 0, &Collected::default()) {
        Ok(device) => device,
        // The diagnosis says why, and tries what needs no device.
        Err(_) => {
            playtrace_model_cli::diagnose(cli.device, log::add);
            return Ok(());
        }
    };
    let default_preset = if device.name() == "cuda" { "base" } else { DEFAULT_PRESET };
    let lab = Lab {
        corpus: cli.corpus.clone(),
        scratch: cli.child.scratch.clone(),
        twin_folder: cli.twin.clone(),
        steps: cli.steps,
        real_steps: cli.train.unwrap_or(0),
        preset: cli.preset.as_deref().unwrap_or(default_preset).into(),
        deadline: began + Duration::from_secs(cli.child.seconds),
        device,
    };
    if let Err(cause) = playtrace_torch::attempt(|| (part.run)(&lab)).flatten() {
        log::check("stopped by", || Err(cause));
    }
    if let Some(kernels) = playtrace_trainer::attention_kernels_used() {
        log::check("attention", || Ok(kernels));
    }
    Ok(())
}
