//! The scores of WHAM and WHAMM.

use std::path::Path;

use anyhow::Result;
use playtrace_cli::{model_args::EvalArgs, output::Facts, terminal::Terminal};
use playtrace_model_cli::choose_device;
use playtrace_trainer::{
    EvalPlay,
    idm::Idm,
    world::{self, FeatureEncoder, World, WorldModel},
};
use playtrace_util::progress::Progress;

use super::{Eval, Score, figure, row};

impl Eval for WorldModel {
    type Evaluation = world::Evaluation;

    fn evaluate(run: &Path, play: &EvalPlay, args: &EvalArgs) -> Result<Self::Evaluation> {
        let terminal = &Terminal::default();
        let encoder = match (&args.i3d, args.encoder.as_deref()) {
            (Some(file), _) => FeatureEncoder::I3d(file.clone()),
            (None, Some("none")) => FeatureEncoder::None,
            (None, name) => FeatureEncoder::Dino(name.map(String::from)),
        };
        let device = &choose_device(args.device, 0, terminal)?;
        let world = World::open(run, device)?;
        let judge = args.with.as_ref().map(|run| Idm::open(run, device)).transpose()?;
        let evaluation = world.evaluate(play, &encoder, judge.as_ref(), terminal)?;
        if judge.is_some() && evaluation.obedience.is_none() {
            terminal
                .warn("obedience needs two clips of gameplay alone; give --corpus with more play");
        }
        Ok(evaluation)
    }

    fn describe(evaluation: &Self::Evaluation) -> String {
        describe_world(evaluation)
    }

    fn scores(evaluation: &Self::Evaluation) -> Vec<Score> {
        let counts = [("updates", evaluation.step as f64), ("clips", evaluation.clips as f64)];
        let mut scores = Vec::from_iter(counts.map(|(name, count)| (name.into(), Some(count), 0)));
        for (name, measure, decimals, _) in measures(evaluation) {
            scores.push((name, measure.map(|measure| measure.model), decimals));
        }
        scores.push(("tokenizer PSNR (dB)".into(), Some(evaluation.tokenizer.psnr), 2));
        scores.push(("frames a second".into(), Some(evaluation.frames_per_second), 1));
        scores
    }
}

/// A measure's name, its scores, the decimals to show, and what its floor and baseline are.
type Measure = (String, Option<world::Comparison>, usize, &'static str);

fn measures(evaluation: &world::Evaluation) -> Vec<Measure> {
    let wasserstein = evaluation.wasserstein_distance;
    let always = [
        ("PSNR (dB)", Some(evaluation.psnr), 2, "the tokenizer; the last frame repeated"),
        ("Fréchet distance", evaluation.frechet_distance, 1, "the same"),
        ("FVD", evaluation.fvd, 1, "the same"),
        ("  to tokenized play", evaluation.tokenized_distance, 1, "itself; that frame, tokenized"),
        ("turns followed", evaluation.turns, 2, "real turns; always one way"),
        ("Wasserstein distance", wasserstein, 3, "other players; random actions"),
        ("persistency, 1 frame", evaluation.persistency_1, 2, "the tokenizer; nothing pasted"),
        ("persistency, 5 frames", evaluation.persistency_5, 2, "the same"),
    ];
    let obeyed = evaluation.obedience.iter().flat_map(|obedience| {
        let axes = obedience.axes.iter().map(|(name, r)| (format!("obeys {name}, r"), Some(*r)));
        axes.chain([("obeys keys, F1".into(), obedience.key_f1)])
    });
    let meaning = "real play; play under other actions";
    let always =
        always.map(|(name, scores, decimals, meaning)| (name.into(), scores, decimals, meaning));
    always.into_iter().chain(obeyed.map(|(name, scores)| (name, scores, 2, meaning))).collect()
}

fn describe_world(evaluation: &world::Evaluation) -> String {
    let world::Evaluation { model, step, clips, frames, frames_per_second, .. } = evaluation;
    let mut text = format!(
        "{model} at update {step}, on {clips} held-out clips, for {frames} frames each\n\n"
    );
    text += &row("", ["model", "floor", "baseline"].map(String::from), 10);
    for (name, measure, decimals, meaning) in measures(evaluation) {
        let Some(world::Comparison { model, floor, baseline }) = measure else { continue };
        let figures = [model, floor, baseline]
            .map(|value| figure(value.is_finite().then_some(value), decimals));
        text += &format!("{}   {meaning}\n", row(&name, figures, 10).trim_end());
    }
    if [evaluation.turns, evaluation.persistency_5].iter().any(Option::is_none) {
        text += "\nScoring turns needs a camera that turns, and scoring a paste into 5 frames needs a \
            context of 5. Both need clips of gameplay alone.\n";
    }
    let mut facts = Facts::default();
    evaluation.encoder.iter().for_each(|encoder| _ = facts.add("encoder", encoder));
    facts.add("tokenizer", evaluation.tokenizer);
    facts.add("speed", format_args!("{frames_per_second:.1} frames a second"));
    text + "\n" + &facts.add("picture", &evaluation.picture).text()
}
