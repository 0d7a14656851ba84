//! The arguments of `play`.

use std::{path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, ValueEnum};

use crate::{model_args::Device, seconds};

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["window", "env"])))]
pub struct PlayArgs {
    /// A folder made by `playtrace train`
    pub run: PathBuf,
    /// Play the window with this id, or with this in its title, in real time
    #[arg(long, value_name = "TITLE|ID")]
    pub window: Option<String>,
    /// Play a simulator: vizdoom:SCENARIO, or exec:PROGRAM
    #[arg(long, value_name = "NAME")]
    pub env: Option<String>,
    /// What to do [default: the simulator's own task, or none]
    #[arg(long, value_name = "TEXT")]
    pub task: Option<String>,
    /// With --env: how many episodes to play [default: 10]
    #[arg(long, value_name = "N", conflicts_with = "window", value_parser = clap::value_parser!(u32).range(1..))]
    pub episodes: Option<u32>,
    /// Fixes the noise, and with --env is the first episode's seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u32,
    /// How each plan's noise is drawn
    #[arg(long, value_name = "NAME", default_value = "choose")]
    pub sampler: Sampler,
    /// Scales the noise; 0 gives one central plan, and no variety
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = scale)]
    pub temperature: f64,
    /// Above 1, follows the task more strongly, and takes twice as long to plan
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = scale)]
    pub guidance: f64,
    /// Where to compute
    #[arg(long, default_value = "auto")]
    pub device: Device,
    #[command(flatten, next_help_heading = "With --window")]
    pub live: LiveArgs,
}

#[derive(Args)]
#[group(conflicts_with = "env")]
pub struct LiveArgs {
    /// A new folder for the recording of the play [default: one under model-play/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Stop after this many seconds [default: at the stop hotkey, or at Ctrl-C]
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub duration: Option<Duration>,
    /// Plan this many steps early, from 1 to 8 [default: as few as the model's speed allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    pub lead: Option<u8>,
    /// The game's name, or its profile with masks, as for `record`
    #[arg(long, value_name = "NAME|FILE.toml")]
    pub game: Option<String>,
    /// The recorder's settings, hotkeys among them [default: playtrace.toml, here or beside playtrace]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Sampler {
    /// GameWAM's own: fresh noise for each plan
    Paper,
    /// One noise for a whole episode, which makes the camera drift
    Reuse,
    /// Every second plan starts from the opposite of the noise before it
    Antithetic,
    /// No slow modes in the noise of the mouse and sticks
    Shrink,
    /// Of several plans, the one most like the others
    Choose,
}

fn scale(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|scale| (0.0..=100.0).contains(scale))
        .ok_or("give a number from 0 to 100")
}
