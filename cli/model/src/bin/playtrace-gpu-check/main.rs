//! The working part of `scripts/gpu-check`: whether a device gets the right numbers, and how fast.

mod speed;
mod twin;

use std::{
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use playtrace_cli::{
    model_args::Device,
    output::{Facts, Format},
    stop_flag,
    terminal::Terminal,
};
use playtrace_model_cli::choose_device;
use playtrace_trainer::{
    ChosenDevice, DEFAULT_PRESET, Difference, Team, TrainOptions, TrainReport,
};
use playtrace_util::progress::Progress;
use serde::Serialize;
use speed::Speeds;
use twin::Twin;

const TWIN_TOLERANCE: f64 = 1e-4;
/// On a GPU. Compiling the twin comes last, and is given up when this is over.
const ALL_THE_TIME: Duration = Duration::from_secs(465);

/// Train briefly on a device; compare its numbers with the CPU's and the PyTorch twin's, and its
/// speed with the twin's.
#[derive(Parser)]
#[command(name = "gpu-check", bin_name = "gpu-check")]
struct Cli {
    /// A corpus with decoded frames
    #[arg(long, hide = true)]
    corpus: PathBuf,
    /// The folder of compare.py
    #[arg(long, hide = true)]
    twin: PathBuf,
    /// The device to check
    #[arg(long, default_value = "cuda")]
    device: Device,
    /// Updates of the tiny model that is compared, and of its autoencoder
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u64).range(20..))]
    steps: u64,
    /// The size that is timed, for a fifth as many updates [default: base, or on the CPU tiny]
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    training: TrainReport,
    differences: Vec<Difference>,
    /// `None` if timing failed.
    speed: Option<Speeds>,
}

struct Check {
    corpus: PathBuf,
    device: ChosenDevice,
    twin: Option<Twin>,
    deadline: Instant,
    scratch: tempfile::TempDir,
    stop: Arc<AtomicBool>,
    terminal: Terminal,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    playtrace_model_cli::run(move || check(cli))
}

fn check(Cli { corpus, twin, device, steps, preset, format }: Cli) -> Result<()> {
    let terminal = Terminal::default();
    let device = choose_device(device, &terminal)?;
    let (twin, is_gpu) = (Twin::in_folder(&twin, device.name()), device.name() == "cuda");
    if twin.is_none() {
        terminal.warn(&format!(
            "the twin is left out, since python3, or PLAYTRACE_PYTHON, has no PyTorch for {}",
            device.name()
        ));
    }
    let deadline = Instant::now() + ALL_THE_TIME * if is_gpu { 1 } else { 100 };
    let (scratch, stop) = (tempfile::tempdir()?, stop_flag()?);
    let check = Check { corpus, device, twin, deadline, scratch, stop, terminal };
    let (training, differences) = check.numbers(steps)?;
    let preset = preset.as_deref().unwrap_or(if is_gpu { "base" } else { DEFAULT_PRESET });
    // libtorch panics when it is out of memory, and the differences are worth printing even so.
    let timed = panic::catch_unwind(AssertUnwindSafe(|| check.speeds(preset, steps / 5, is_gpu)));
    let (speed, failure) = match timed.unwrap_or_else(|_| Err(anyhow!("its reason is above"))) {
        Ok(speed) => (Some(speed), Ok(())),
        Err(error) => (None, Err(error.context(format!("{preset} was not timed")))),
    };
    let report = Report { training, differences, speed };
    format.print(&report, describe)?;

    let [first, last] = losses(&report.training);
    ensure!(last < first, "the loss did not fall");
    for Difference { of, relative, tolerance } in &report.differences {
        ensure!(relative <= tolerance, "the {of} differ by more than {tolerance}");
    }
    failure
}

impl Check {
    fn numbers(&self, steps: u64) -> Result<(TrainReport, Vec<Difference>)> {
        let changes = format!("autoencoder.training.steps = {steps}");
        let (run, training) = self.train("numbers", DEFAULT_PRESET, &changes, steps)?;
        playtrace_trainer::evaluate(&run, None, &self.device, &self.terminal)?;
        let mut differences = playtrace_trainer::compare_with_cpu(&run, &self.device)?;
        if let Some(twin) = &self.twin {
            let case = run.join("case.safetensors");
            playtrace_trainer::write_case(&run, &self.device, &case, true)?;
            differences.extend(twin.differences([&run, &case])?.into_iter().map(
                |(of, relative)| Difference {
                    of: format!("twin's {of}"),
                    relative,
                    tolerance: TWIN_TOLERANCE,
                },
            ));
        }
        Ok((training, differences))
    }

    fn train(
        &self,
        name: &str,
        preset: &str,
        changes: &str,
        steps: u64,
    ) -> Result<(PathBuf, TrainReport)> {
        let out = self.scratch.path().join(name);
        let config = out.with_extension("toml");
        std::fs::write(&config, changes)?;
        let options = TrainOptions {
            corpora: vec![self.corpus.clone()],
            out,
            preset: Some(preset.into()),
            config: Some(config),
            steps: Some(steps),
            ..Default::default()
        };
        let on = (&self.device, &Team::alone());
        let report = playtrace_trainer::train(&options, on, &self.stop, &self.terminal)?;
        Ok((options.out, report))
    }
}

fn losses(training: &TrainReport) -> [f64; 2] {
    [&training.first_metrics, &training.last_metrics]
        .map(|metrics| metrics.as_ref().map_or(f64::NAN, |metrics| metrics.values["loss"]))
}

fn describe(Report { training, differences, speed }: &Report) -> String {
    let ([first, last], TrainReport { device, steps, .. }) = (losses(training), training);
    let difference = |Difference { of, relative, tolerance }: &Difference| {
        format!("  {of:<26}{relative:.1e}, of at most {tolerance:.0e}\n")
    };
    format!(
        "loss over {steps} steps: {first:.3} → {last:.3}\n\
         relative difference of {device} from cpu in f32, or of the twin from {device}:\n{}{}",
        differences.iter().map(difference).collect::<String>(),
        speed.as_ref().map(describe_speed).unwrap_or_default()
    )
}

fn describe_speed(
    Speeds { preset, training, eager_twin, compiled_twin, plan_ms }: &Speeds,
) -> String {
    let (mut facts, ours) = (Facts::default(), training.windows_per_second.unwrap_or(0.0));
    facts.add("preset", format_args!("{preset}, with {} parameters", training.parameters));
    playtrace_model_cli::add_speed(&mut facts, training);
    for (label, theirs) in [("eager twin", eager_twin), ("compiled twin", compiled_twin)] {
        let compared = |theirs| {
            format!("{theirs:.1} windows a second; our step takes {:.2} of its time", theirs / ours)
        };
        facts.add(label, theirs.map_or("not run".into(), compared));
    }
    facts.add("plan", format_args!("{plan_ms:.0} ms")).text()
}
