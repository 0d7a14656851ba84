//! The scores of an inverse dynamics model.

use std::path::Path;

use anyhow::Result;
use playtrace_cli::{model_args::EvalArgs, terminal::Terminal};
use playtrace_model_cli::choose_device;
use playtrace_schemas::Mode;
use playtrace_trainer::{
    EvalPlay,
    idm::{AxisScore, Evaluation, Idm, InverseDynamics},
};

use super::{Eval, Score, figure, refuse_world_options, row};

const WIDTH: usize = 12;

impl Eval for InverseDynamics {
    type Evaluation = Evaluation;

    fn evaluate(run: &Path, play: &EvalPlay, args: &EvalArgs) -> Result<Self::Evaluation> {
        refuse_world_options(run, args)?;
        let terminal = &Terminal::default();
        let model = Idm::open(run, &choose_device(args.device, 0, terminal)?)?;
        model.evaluate(play, terminal)
    }

    fn describe(evaluation: &Self::Evaluation) -> String {
        describe_idm(evaluation)
    }

    fn scores(evaluation: &Self::Evaluation) -> Vec<Score> {
        let Evaluation { step, axes, keys, macro_f1, .. } = evaluation;
        let mut scores = vec![("updates".into(), Some(*step as f64), 0)];
        for axis in axes {
            scores.push((format!("{} {} r", axis.mode.name(), axis.name), axis.scores.model.r, 3));
        }
        for key in keys {
            scores.push((format!("{} {} F1", key.mode.name(), key.name), Some(key.f1.model), 3));
        }
        scores.push(("macro F1".into(), macro_f1.model, 3));
        scores
    }
}

fn describe_idm(
    Evaluation { step, steps, axes, keys, macro_f1, picture, .. }: &Evaluation,
) -> String {
    let figures = |values: [Option<f64>; 3]| values.map(|value| figure(value, 3));
    let mut text = format!(
        "update {step}, on {} gameplay and {} GUI steps that the model never saw\n",
        steps.gameplay, steps.gui
    );
    for mode in Mode::ALL.into_iter().filter(|&mode| steps[mode] > 0) {
        let heads = ["model", "commonest", "past only", "steps down"].map(String::from);
        text += &format!("\n{}", row(mode.name(), heads, WIDTH));
        for axis in axes.iter().filter(|axis| axis.mode == mode) {
            let scores: [AxisScore; 3] = axis.scores.into();
            text += &row(&format!("  {} r", axis.name), figures(scores.map(|own| own.r)), WIDTH);
            text += &row("    scale", figures(scores.map(|own| own.scale)), WIDTH);
        }
        for key in keys.iter().filter(|key| key.mode == mode) {
            let scores = figures(<[f64; 3]>::from(key.f1).map(Some));
            let cells = scores.into_iter().chain([key.steps_down.to_string()]);
            text += &row(&format!("  {} F1", key.name), cells, WIDTH);
        }
        if mode == Mode::Gameplay && macro_f1.model.is_some() {
            text += &row("  macro F1", figures((*macro_f1).into()), WIDTH);
        }
    }
    text += "\n\"commonest\" always gives the commonest action, and \"past only\" sees no later picture.\n";
    text += "Scale is the inferred distance over the logged one.\n";
    text + &format!("picture: {picture}")
}
