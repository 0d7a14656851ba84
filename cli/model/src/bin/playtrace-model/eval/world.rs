//! The scores of WHAM and WHAMM.

use anyhow::Result;
use playtrace_cli::{
    model_args::EvalArgs,
    output::{Facts, Format},
    terminal::Terminal,
};
use playtrace_model_cli::choose_device;
use playtrace_trainer::{
    idm::Idm,
    world::{self, FeatureEncoder, World, WorldModel},
};
use playtrace_util::progress::Progress;

use super::{Eval, figure, play, row};

impl Eval for WorldModel {
    fn eval(args: &EvalArgs, format: Format) -> Result<()> {
        let terminal = &Terminal::default();
        let encoder = match (&args.i3d, args.encoder.as_deref()) {
            (Some(file), _) => FeatureEncoder::I3d(file.clone()),
            (None, Some("none")) => FeatureEncoder::None,
            (None, name) => FeatureEncoder::Dino(name.map(String::from)),
        };
        let device = &choose_device(args.device, 0, terminal)?;
        let world = World::open(&args.run, device)?;
        let judge = args.with.as_ref().map(|run| Idm::open(run, device)).transpose()?;
        let evaluation = world.evaluate(&play(args), &encoder, judge.as_ref(), terminal)?;
        if judge.is_some() && evaluation.obedience.is_none() {
            terminal
                .warn("obedience needs two clips of gameplay alone; give --corpus with more play");
        }
        format.print(&evaluation, describe_world)
    }
}

fn describe_world(evaluation: &world::Evaluation) -> String {
    let world::Evaluation { model, step, clips, frames, frames_per_second, .. } = evaluation;
    let wasserstein = evaluation.wasserstein_distance;
    let mut measures = vec![
        ("PSNR (dB)", Some(evaluation.psnr), 2, "the tokenizer; the last frame repeated"),
        ("Fréchet distance", evaluation.frechet_distance, 1, "the same"),
        ("FVD", evaluation.fvd, 1, "the same"),
        ("  to tokenized play", evaluation.tokenized_distance, 1, "itself; that frame, tokenized"),
        ("turns followed", evaluation.turns, 2, "real turns; always one way"),
        ("Wasserstein distance", wasserstein, 3, "other players; random actions"),
        ("persistency, 1 frame", evaluation.persistency_1, 2, "the tokenizer; nothing pasted"),
        ("persistency, 5 frames", evaluation.persistency_5, 2, "the same"),
    ];
    let obeyed = Vec::from_iter(evaluation.obedience.iter().flat_map(|obedience| {
        let axes = obedience.axes.iter().map(|(name, r)| (format!("obeys {name}, r"), Some(*r)));
        axes.chain([("obeys keys, F1".into(), obedience.key_f1)])
    }));
    let meaning = "real play; play under other actions";
    measures.extend(obeyed.iter().map(|(name, measure)| (name.as_str(), *measure, 2, meaning)));
    let mut text = format!(
        "{model} at update {step}, on {clips} held-out clips, for {frames} frames each\n\n"
    );
    text += &row("", ["model", "floor", "baseline"].map(String::from), 10);
    for (name, measure, decimals, meaning) in measures {
        let Some(world::Comparison { model, floor, baseline }) = measure else { continue };
        let figures = [model, floor, baseline]
            .map(|value| figure(value.is_finite().then_some(value), decimals));
        text += &format!("{}   {meaning}\n", row(name, figures, 10).trim_end());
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
