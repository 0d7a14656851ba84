//! The executable behind `scripts/gpu-check`. It checks that a device computes the right numbers, and
//! measures its speed beside the PyTorch twin's.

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
use playtrace_loader::{Dataset, LoadOptions};
use playtrace_model_cli::choose_device;
use playtrace_schemas::protocol::policy::{BLOCK, Observation, Policy, STEPS_PER_FRAME};
use playtrace_trainer::{
    ChosenDevice, Config, DEFAULT_PRESET, Difference, GameWam, Method, Planner, ProcessGroup,
    Sampler, Settings, TrainContext, TrainOptions, TrainReport, write_case,
};
use playtrace_util::progress::Progress;
use serde::Serialize;
use twin::Twin;

const TWIN_TOLERANCE: f64 = 1e-4;
/// This limit is for a GPU. Compiling the twin comes last, and is given up when the time is over.
const TIME_LIMIT: Duration = Duration::from_secs(465);
/// The pictures do not matter to the speed, so the autoencoder is hardly trained.
const BRIEF: &str = "autoencoder = { frames = 256, training.steps = 5 }\ncompute.cache = 'always'";
const TIMED_PLANS: usize = 21;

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
    /// This is `None` if timing failed.
    speed: Option<Speeds>,
}

#[derive(Serialize)]
struct Speeds {
    preset: String,
    training: TrainReport,
    /// The twin's speeds are in windows a second.
    eager_twin: Option<f64>,
    compiled_twin: Option<f64>,
    /// The median time of a plan, with the default sampler.
    plan_ms: f64,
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
    let device = choose_device(device, 0, &terminal)?;
    let is_gpu = device.name() == "cuda";
    let twin = Twin::in_folder(&twin, device.name());
    if twin.is_none() {
        terminal.warn(&format!(
            "the twin is left out, since python3, or PLAYTRACE_PYTHON, has no PyTorch for {}",
            device.name()
        ));
    }
    let deadline = Instant::now() + TIME_LIMIT * if is_gpu { 1 } else { 100 };
    let scratch = tempfile::tempdir()?;
    let check = Check { corpus, device, twin, deadline, scratch, stop: stop_flag()?, terminal };
    let (training, differences) = check.compare(steps)?;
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
    fn compare(&self, steps: u64) -> Result<(TrainReport, Vec<Difference>)> {
        let changes = format!("autoencoder.training.steps = {steps}");
        let (run, training) = self.train("numbers", DEFAULT_PRESET, &changes, steps)?;
        playtrace_trainer::evaluate(&run, &Default::default(), &self.device, &self.terminal)?;
        let mut differences = playtrace_trainer::compare_with_cpu(&run, &self.device)?;
        if let Some(twin) = &self.twin {
            let case = run.join("case.safetensors");
            write_case(&run, &self.device, &case, true)?;
            for (name, relative) in twin.differences(&run, &case)? {
                let of = format!("twin's {name}");
                differences.push(Difference { of, relative, tolerance: TWIN_TOLERANCE });
            }
        }
        Ok((training, differences))
    }

    fn speeds(&self, preset: &str, updates: u64, compiles: bool) -> Result<Speeds> {
        let Self { corpus, device, terminal, .. } = self;
        let size = |preset| Config::preset(preset).map(|config| config.picture_size());
        let sizes = [size(DEFAULT_PRESET)?, size(preset)?];
        let dataset =
            Dataset::open(std::slice::from_ref(corpus), &LoadOptions::default(), terminal)?;
        dataset.videos.iter().try_for_each(|video| video.store_stretched(sizes))?;
        let (run, training) = self.train("speed", preset, BRIEF, updates)?;
        let case = run.join("case.safetensors");
        // Writing the case also turns off training's TF32, which `play` does not use.
        write_case(&run, device, &case, false)?;
        let plan_ms = plan_ms(Planner::open(&run, Sampler::new(Method::Choose), device)?)?;
        device.release_memory()?;

        let time_twin = |compiles| {
            terminal.note(if compiles { "timing the compiled twin" } else { "timing the twin" });
            let timeout = self.deadline.saturating_duration_since(Instant::now());
            let speed = self.twin.as_ref()?.speed(&run, &case, updates, compiles, timeout);
            speed.inspect_err(|error| terminal.warn(&format!("{error:#}"))).ok()
        };
        let eager_twin = time_twin(false);
        let compiled_twin = if compiles { time_twin(true) } else { None };
        Ok(Speeds { preset: preset.into(), training, eager_twin, compiled_twin, plan_ms })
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
        let Self { device, stop, terminal, .. } = self;
        let context =
            TrainContext { device, group: &ProcessGroup::single(), stop, progress: terminal };
        let report = playtrace_trainer::train::<GameWam>(&options, context)?;
        Ok((options.out, report))
    }
}

fn plan_ms(mut planner: Planner) -> Result<f64> {
    let frame = vec![128; planner.spec().picture.pixels() * 3];
    let mut times = Vec::new();
    for step in 0..TIMED_PLANS * BLOCK {
        let rgb = step.is_multiple_of(STEPS_PER_FRAME).then(|| frame.clone());
        planner.observe(Observation { rgb, ..Observation::default() });
        if step.is_multiple_of(BLOCK) {
            let began = Instant::now();
            planner.plan(&[])?;
            times.push(began.elapsed());
        }
    }
    times.sort();
    Ok(times[TIMED_PLANS / 2].as_secs_f64() * 1e3)
}

fn losses(training: &TrainReport) -> [f64; 2] {
    [&training.first_metrics, &training.last_metrics]
        .map(|metrics| metrics.as_ref().map_or(f64::NAN, |metrics| metrics.values["loss"]))
}

fn describe(Report { training, differences, speed }: &Report) -> String {
    let TrainReport { device, steps, .. } = training;
    let [first, last] = losses(training);
    let difference = |Difference { of, relative, tolerance }: &Difference| {
        format!("  {of:<26}{relative:.1e}, of at most {tolerance:.0e}\n")
    };
    format!(
        "loss over {steps} updates: {first:.3} → {last:.3}\n\
         relative difference of {device} from cpu in f32, or of the twin from {device}:\n{}{}",
        differences.iter().map(difference).collect::<String>(),
        speed.as_ref().map(describe_speed).unwrap_or_default()
    )
}

fn describe_speed(speeds: &Speeds) -> String {
    let Speeds { preset, training, eager_twin, compiled_twin, plan_ms } = speeds;
    let ours = training.windows_per_second.unwrap_or(0.0);
    let mut facts = Facts::default();
    facts.add("preset", format_args!("{preset}, with {} parameters", training.parameters));
    playtrace_model_cli::add_speed(&mut facts, training);
    for (label, theirs) in [("eager twin", eager_twin), ("compiled twin", compiled_twin)] {
        let compared = |theirs| {
            format!("{theirs:.1} windows a second; ours takes {:.2} of its time", theirs / ours)
        };
        facts.add(label, theirs.map_or("not run".into(), compared));
    }
    facts.add("plan", format_args!("{plan_ms:.0} ms")).text()
}
