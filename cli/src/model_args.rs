//! The arguments of the model commands. `playtrace` parses them before it hands over to
//! `playtrace-model`, so that `--help` and usage errors need no libtorch.

use std::{path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use playtrace_schemas::{
    protocol::{dream, embed, infer},
    run::Family,
};

use crate::{parse_seconds, selection_args::TrainingSelectionArgs};

#[derive(Subcommand)]
pub enum ModelCommand {
    /// Train a model that plays the game, that simulates it, or that infers input from its video
    Train(TrainArgs),
    /// Score a run on held-out play, and draw its predictions
    Eval(EvalArgs),
    /// Let a run's model play a real game or a simulator
    Play(PlayArgs),
    #[command(name = dream::COMMAND, hide = true)]
    Dream { run: PathBuf },
    #[command(name = embed::COMMAND, hide = true)]
    Embed { model: String },
    #[command(name = infer::COMMAND, hide = true)]
    Infer {
        run: PathBuf,
        #[arg(long, default_value = "auto")]
        device: Device,
    },
    /// Print, as JSON, what `doctor` reports of a GPU
    #[command(hide = true)]
    Diagnose {
        #[arg(long, default_value = "cuda")]
        device: Device,
    },
}

#[derive(Args)]
pub struct TrainArgs {
    /// The corpora or subsets (CORPUS@NAME) to train on, on a disk or at s3:// [default with --resume: those that the run began with]
    #[arg(value_name = "CORPUS", required_unless_present = "resume")]
    pub corpora: Vec<PathBuf>,
    /// The folder to write the run to
    #[arg(long, value_name = "RUN", required_unless_present = "dry_run")]
    pub out: Option<PathBuf>,
    /// The model family [default: wam]
    #[arg(long)]
    pub model: Option<Model>,
    /// The model's size and schedule: tiny, small or base, or for WHAMM also paper [default: tiny]
    #[arg(long, value_name = "NAME")]
    pub preset: Option<String>,
    /// A TOML file of settings that override the preset
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The total number of optimiser updates of the main model [default: the preset's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub steps: Option<u64>,
    /// The device to compute on; `auto` is CUDA if there is a GPU, and otherwise the CPU
    #[arg(long, default_value = "auto")]
    pub device: Device,
    /// The seed of the initial weights, the order of the data and the noise [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Continue from the run's last checkpoint
    #[arg(long, requires = "out")]
    pub resume: bool,
    /// Fine-tune from this run's weights and settings, even if the new corpus uses other keys
    #[arg(long, value_name = "RUN")]
    pub init: Option<PathBuf>,
    /// Estimate the parameters, FLOPs and memory of the training, and train nothing
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run: estimate for this many processes, each with a device of its own [default: 1]
    #[arg(long, value_name = "N", requires = "dry_run", value_parser = clap::value_parser!(u16).range(1..))]
    pub processes: Option<u16>,
    /// With --dry-run: estimate for GPUs with this many gigabytes each [default: this machine's device]
    #[arg(long, value_name = "GB", requires = "dry_run", value_parser = clap::value_parser!(u16).range(1..))]
    pub gpu_memory: Option<u16>,
    #[command(flatten)]
    pub filters: TrainingSelectionArgs,
}

#[derive(Args)]
pub struct EvalArgs {
    /// A folder made by `playtrace train`; several are compared on the same windows, which none trained on
    #[arg(value_name = "RUN", required = true)]
    pub runs: Vec<PathBuf>,
    /// Score on the steps of this corpus or subset that the run did not train on [default: the run's held-out windows]
    #[arg(long)]
    pub corpus: Option<PathBuf>,
    /// Instead of scoring, measure how far a plan's initial noise steers the camera under each sampler
    #[arg(long)]
    pub lasi: bool,
    /// With --lasi: also play this simulator with each sampler, and report the reward and the camera's drift
    #[arg(long, value_name = "NAME", requires = "lasi")]
    pub env: Option<String>,
    /// With --env: how many episodes each sampler plays [default: 50]
    #[arg(long, value_name = "N", requires = "env", value_parser = clap::value_parser!(u32).range(1..))]
    pub episodes: Option<u32>,
    /// With --env: the first episode's seed [default: 0]
    #[arg(long, value_name = "N", requires = "env")]
    pub seed: Option<u32>,
    /// With --env: how many simulators play at once, which does not change the result [default: 1]
    #[arg(long, value_name = "N", requires = "env", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub jobs: Option<u16>,
    /// For a world model: the DINOv2 encoder that measures Fréchet distance, or `none` to skip that [default: facebook/dinov2-small]
    #[arg(long, value_name = "NAME|DIR", conflicts_with = "lasi")]
    pub encoder: Option<String>,
    /// For a world model: an I3D network as TorchScript, to measure Fréchet video distance (FVD) instead
    #[arg(long, value_name = "FILE", conflicts_with_all = ["lasi", "encoder"])]
    pub i3d: Option<PathBuf>,
    /// For a world model: a run of `--model idm`, which scores how well the frames obey their actions
    #[arg(long, value_name = "RUN", conflicts_with = "lasi")]
    pub with: Option<PathBuf>,
    /// The device to compute on; `auto` is CUDA if there is a GPU, and otherwise the CPU
    #[arg(long, default_value = "auto")]
    pub device: Device,
    #[command(flatten)]
    pub filters: TrainingSelectionArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Model {
    /// GameWAM, a joint video and action model that plays
    Wam,
    /// WHAM, a world model that generates a frame one token at a time
    Wham,
    /// WHAMM, a world model that is fast enough to play inside
    Whamm,
    /// An inverse dynamics model, with which `label` infers the input of plain video
    Idm,
}

impl From<Model> for Family {
    fn from(model: Model) -> Self {
        match model {
            Model::Wam => Self::Wam,
            Model::Wham => Self::Wham,
            Model::Whamm => Self::Whamm,
            Model::Idm => Self::Idm,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Device {
    Auto,
    Cpu,
    Cuda,
}

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["window", "env"])))]
#[command(group(ArgGroup::new("recorded").args(["window", "teach"])))]
pub struct PlayArgs {
    /// A folder made by `playtrace train`
    pub run: PathBuf,
    /// Play the window that has this id, or this text in its title, in real time
    #[arg(long, value_name = "TITLE|ID")]
    pub window: Option<String>,
    /// Play a simulator: vizdoom:SCENARIO, or exec:PROGRAM
    #[arg(long, value_name = "NAME")]
    pub env: Option<String>,
    /// The task to give the model, in words [default: the simulator's own task, or none]
    #[arg(long, value_name = "TEXT")]
    pub task: Option<String>,
    /// With --env: how many episodes to play [default: 10]
    #[arg(long, value_name = "N", conflicts_with = "window", value_parser = clap::value_parser!(u32).range(1..))]
    pub episodes: Option<u32>,
    /// With --env: let the simulator's teacher take over now and then, and record its play in --out (DAgger)
    #[arg(long, conflicts_with = "window", requires = "out")]
    pub teach: bool,
    /// With --window or --teach: a new folder for the recording [default with --window: one under model-play/]
    #[arg(long, value_name = "DIR", requires = "recorded")]
    pub out: Option<PathBuf>,
    /// The seed of the noise and, with --env, of the first episode [default: 0, or with --teach 2000000]
    #[arg(long, value_name = "N")]
    pub seed: Option<u32>,
    /// How each plan's noise is drawn
    #[arg(long, value_name = "NAME", default_value = "steady")]
    pub sampler: Sampler,
    /// The scale of the noise; with 0, the same situation always gives the same plan
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = parse_scale)]
    pub temperature: f64,
    /// Above 1, the model follows the task more strongly, and planning takes twice as long
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = parse_scale)]
    pub guidance: f64,
    /// The device to compute on; `auto` is CUDA if there is a GPU, and otherwise the CPU
    #[arg(long, default_value = "auto")]
    pub device: Device,
    #[command(flatten, next_help_heading = "With --window")]
    pub live: LiveArgs,
}

#[derive(Args)]
#[group(conflicts_with = "env")]
pub struct LiveArgs {
    /// Stop after this many seconds [default: at the stop hotkey, or at Ctrl-C]
    #[arg(long, value_name = "S", value_parser = parse_seconds)]
    pub duration: Option<Duration>,
    /// Start each plan this many steps before it is needed, from 1 to 8 [default: as few as the model's speed allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    pub lead: Option<u8>,
    /// The game's name, or its profile with masks, as for `record`
    #[arg(long, value_name = "NAME|FILE.toml")]
    pub game: Option<String>,
    /// The recorder's settings, which include the hotkeys [default: playtrace.toml, here or beside playtrace]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Sampler {
    /// Draw fresh noise for each plan, as the GameWAM paper does
    Paper,
    /// Use the same noise for a whole episode, which makes the camera drift
    Reuse,
    /// Start every second plan from the previous plan's noise, negated
    Antithetic,
    /// Remove the low frequencies from the noise of the mouse and sticks
    Shrink,
    /// Sample several plans, and choose the one that is most like the others
    Choose,
    /// Choose among several plans, each from noise without the low frequencies
    Steady,
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|scale| (0.0..=100.0).contains(scale))
        .ok_or("give a number from 0 to 100")
}
