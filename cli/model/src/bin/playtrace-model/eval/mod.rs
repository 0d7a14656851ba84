//! `playtrace eval`. Each family has its own scores, and its own table of them.

mod idm;
mod wam;
mod world;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use playtrace_cli::{model_args::EvalArgs, output::Format};
use playtrace_trainer::{EvalPlay, Model, SharedPlay};
use serde::Serialize;

/// A score's name, its value if it was measured, and the decimals to show.
type Score = (String, Option<f64>, usize);

pub trait Eval {
    type Evaluation: Serialize;

    fn evaluate(run: &Path, play: &EvalPlay, args: &EvalArgs) -> Result<Self::Evaluation>;

    /// Describes one run's scores, beside their baselines.
    fn describe(evaluation: &Self::Evaluation) -> String;

    /// Returns the model's own scores, by which runs are compared.
    fn scores(evaluation: &Self::Evaluation) -> Vec<Score>;

    fn lasi(run: &Path, _: &EvalArgs, _: Format) -> Result<()> {
        let run = run.display();
        bail!("{run} is not GameWAM, and has no noise for --lasi to measure; leave that out")
    }
}

#[derive(Serialize)]
struct Comparison<E> {
    runs: Vec<Scored<E>>,
}

#[derive(Serialize)]
struct Scored<E> {
    run: String,
    #[serde(flatten)]
    evaluation: E,
}

pub fn run<M: Model + Eval>(args: &EvalArgs, format: Format) -> Result<()> {
    match &args.runs[..] {
        [run] if args.lasi => M::lasi(run, args, format),
        [run] => format.print(&M::evaluate(run, &play(args), args)?, <M as Eval>::describe),
        runs => {
            ensure!(!args.lasi, "--lasi measures one run at a time; name only one");
            let play = EvalPlay { shared: Some(SharedPlay::new::<M>(runs)?), ..play(args) };
            let score = |run: &Path| {
                let evaluation = M::evaluate(run, &play, args)?;
                Ok(Scored { run: run.display().to_string(), evaluation })
            };
            let runs = runs.iter().map(|run| score(run)).collect::<Result<_>>()?;
            format.print(&Comparison { runs }, describe_comparison::<M>)
        }
    }
}

/// Each run has a column, and each score that any run has a row.
fn describe_comparison<M: Eval>(Comparison { runs }: &Comparison<M::Evaluation>) -> String {
    let columns = Vec::from_iter(runs.iter().map(|scored| M::scores(&scored.evaluation)));
    let width = 2 + runs.iter().map(|scored| scored.run.chars().count()).fold(8, usize::max);
    let name_width = columns.iter().flatten().map(|own| own.0.chars().count()).fold(0, usize::max);
    let pad = |name: &str| format!("{name:<name_width$}");
    let mut text = row(&pad(""), runs.iter().map(|scored| scored.run.clone()), width);
    let mut shown = Vec::new();
    for (name, value, decimals) in columns.iter().flatten() {
        if value.is_some() && !shown.contains(&name) {
            let value = |scores: &Vec<Score>| scores.iter().find(|own| own.0 == *name)?.1;
            text +=
                &row(&pad(name), columns.iter().map(|own| figure(value(own), *decimals)), width);
            shown.push(name);
        }
    }
    text + "\nAll were scored on the same held-out play. Each run's pictures are in its eval folder."
}

fn refuse_world_options(run: &Path, args: &EvalArgs) -> Result<()> {
    ensure!(
        args.encoder.is_none() && args.i3d.is_none() && args.with.is_none(),
        "--encoder, --i3d and --with are for world models, and {} is not one; leave them out",
        run.display()
    );
    Ok(())
}

fn play(args: &EvalArgs) -> EvalPlay {
    EvalPlay { corpus: args.corpus.clone(), filters: args.filters.clone().into(), shared: None }
}

fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

fn row(name: &str, cells: impl IntoIterator<Item = String>, width: usize) -> String {
    cells.into_iter().fold(format!("{name:<22}"), |row, cell| format!("{row}{cell:>width$}")) + "\n"
}
