//! `playtrace eval`. Each family has its own scores, and its own table of them.

mod idm;
mod wam;
mod world;

use anyhow::{Result, bail, ensure};
use playtrace_cli::{model_args::EvalArgs, output::Format};
use playtrace_trainer::EvalPlay;

pub trait Eval {
    fn eval(args: &EvalArgs, format: Format) -> Result<()>;

    fn lasi(args: &EvalArgs, _: Format) -> Result<()> {
        let run = args.run.display();
        bail!("{run} is not GameWAM, and has no noise for --lasi to measure; leave that out")
    }
}

fn refuse_world_options(args: &EvalArgs) -> Result<()> {
    ensure!(
        args.encoder.is_none() && args.i3d.is_none() && args.with.is_none(),
        "--encoder, --i3d and --with are for world models, and {} is not one; leave them out",
        args.run.display()
    );
    Ok(())
}

fn play(args: &EvalArgs) -> EvalPlay {
    EvalPlay { corpus: args.corpus.clone(), filters: args.filters.clone().into() }
}

fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

fn row(name: &str, cells: impl IntoIterator<Item = String>, width: usize) -> String {
    cells.into_iter().fold(format!("{name:<22}"), |row, cell| format!("{row}{cell:>width$}")) + "\n"
}
