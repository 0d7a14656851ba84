//! The hidden `dream` command, through which the studio plays inside a world model. It answers each
//! line of its input with a line of JSON.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::{Result, bail};
use playtrace_cli::model_args::Device;
use playtrace_model_cli::choose_device;
use playtrace_schemas::protocol::dream::{Frame, Question};
use playtrace_trainer::{
    GameWam,
    idm::InverseDynamics,
    world::{World, WorldModel},
};
use playtrace_util::progress::Collected;
use serde_json::{Value, to_value};

pub trait Dream {
    fn dream(run: &Path) -> Result<()> {
        bail!("{} is no world to play in; train with --model wham or whamm", run.display())
    }
}

impl Dream for GameWam {}

impl Dream for InverseDynamics {}

impl Dream for WorldModel {
    fn dream(run: &Path) -> Result<()> {
        let world = World::open(run, &choose_device(Device::Auto, 0, &Collected::default())?)?;
        for line in io::stdin().lines() {
            let answer = answer(&world, &line?).map_err(|cause| format!("{cause:#}"));
            writeln!(io::stdout(), "{}", serde_json::to_string(&answer)?)?;
        }
        Ok(())
    }
}

fn answer(world: &World, line: &str) -> Result<Value> {
    Ok(match serde_json::from_str(line)? {
        Question::About => to_value(world.about()?),
        Question::Clip { index } => to_value(world.clip(index)?),
        Question::See { frames } => {
            let seen =
                frames.into_iter().map(|Frame { rgb, input, .. }| world.tokenize(rgb, input));
            to_value(seen.collect::<Result<Vec<_>>>()?)
        }
        Question::Next(next) => to_value(world.next(next)?),
    }?)
}
