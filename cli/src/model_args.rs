//! The model commands. `playtrace` parses them too, so that help and mistakes need no libtorch.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use playtrace_schemas::{protocol::dream, run::Family};

use crate::play_args::PlayArgs;

#[derive(Subcommand)]
pub enum ModelCommand {
    /// Train a model that plays, or a model of the game, on corpora
    Train(TrainArgs),
    /// Score a run on held-out play, and draw its predictions
    Eval(EvalArgs),
    /// Let a run play a real game or a simulator
    Play(PlayArgs),
    #[command(name = dream::COMMAND, hide = true)]
    Dream { run: PathBuf },
}

#[derive(Args)]
pub struct TrainArgs {
    /// Corpora to learn from, on a disk or at s3://; with --resume, the run's own by default
    #[arg(value_name = "CORPUS", required_unless_present = "resume")]
    pub corpora: Vec<PathBuf>,
    /// The run's folder
    #[arg(long, value_name = "RUN", required_unless_present = "dry_run")]
    pub out: Option<PathBuf>,
    /// The kind of model [default: wam]
    #[arg(long)]
    pub model: Option<Model>,
    /// The model's size and schedule: tiny, small or base [default: tiny]
    #[arg(long, value_name = "NAME")]
    pub preset: Option<String>,
    /// A TOML file of changes to the preset
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Updates of the main model, in all [default: the preset's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub steps: Option<u64>,
    /// Where to compute
    #[arg(long, default_value = "auto")]
    pub device: Device,
    /// Fixes the weights, the order of data and the noise [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Go on from the run's last checkpoint
    #[arg(long, requires = "out")]
    pub resume: bool,
    /// Fine-tune: begin with this run's weights and settings, even for other keys
    #[arg(long, value_name = "RUN")]
    pub init: Option<PathBuf>,
    /// Only say how many parameters, FLOPs and bytes it would take
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct EvalArgs {
    /// A folder made by `playtrace train`
    pub run: PathBuf,
    /// Score on whatever in this corpus the run did not train on [default: its held-out windows]
    #[arg(long)]
    pub corpus: Option<PathBuf>,
    /// Measure instead how far the starting noise steers the camera, and what each sampler does to that
    #[arg(long)]
    pub lasi: bool,
    /// With --lasi: also play this simulator with each sampler, for its reward and drift
    #[arg(long, value_name = "NAME", requires = "lasi")]
    pub env: Option<String>,
    /// With --env: episodes for each sampler [default: 50]
    #[arg(long, value_name = "N", requires = "env", value_parser = clap::value_parser!(u32).range(1..))]
    pub episodes: Option<u32>,
    /// With --env: the first episode's seed [default: 0]
    #[arg(long, value_name = "N", requires = "env")]
    pub seed: Option<u32>,
    /// With --env: simulators that play at once, for the same result [default: 1]
    #[arg(long, value_name = "N", requires = "env", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub jobs: Option<u16>,
    /// For a world model: the DINOv2 of its Fréchet distance, or none [default: facebook/dinov2-small]
    #[arg(long, value_name = "NAME|DIR", conflicts_with = "lasi")]
    pub encoder: Option<String>,
    /// For a world model: I3D as TorchScript, which makes that distance FVD
    #[arg(long, value_name = "FILE", conflicts_with_all = ["lasi", "encoder"])]
    pub i3d: Option<PathBuf>,
    /// Where to compute
    #[arg(long, default_value = "auto")]
    pub device: Device,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Model {
    /// GameWAM, a joint video and action model that plays
    Wam,
    /// A world model that draws a token at a time
    Wham,
    /// A world model that is fast enough to play in
    Whamm,
}

impl From<Model> for Family {
    fn from(model: Model) -> Self {
        match model {
            Model::Wam => Self::Wam,
            Model::Wham => Self::Wham,
            Model::Whamm => Self::Whamm,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Device {
    Auto,
    Cpu,
    Cuda,
}
