//! Answers the studio's questions to a world model, until its input ends.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use playtrace_cli::model_args::Device;
use playtrace_model_cli::choose_device;
use playtrace_schemas::protocol::dream::{Frame, Question};
use playtrace_trainer::world::World;
use playtrace_util::progress::Collected;
use serde_json::{Value, to_value};

pub fn serve(run: &Path) -> Result<()> {
    let world = World::open(run, &choose_device(Device::Auto, &Collected::default())?)?;
    for line in io::stdin().lines() {
        let answer = answer(&world, &line?).map_err(|cause| format!("{cause:#}"));
        writeln!(io::stdout(), "{}", serde_json::to_string(&answer)?)?;
    }
    Ok(())
}

fn answer(world: &World, line: &str) -> Result<Value> {
    Ok(match serde_json::from_str(line)? {
        Question::About => to_value(world.about()?),
        Question::Clip { index } => to_value(world.clip(index)?),
        Question::See { frames } => {
            let seen = frames.into_iter().map(|Frame { rgb, input, .. }| world.seen(rgb, input));
            to_value(seen.collect::<Result<Vec<_>>>()?)
        }
        Question::Next(next) => to_value(world.next(next)?),
    }?)
}
