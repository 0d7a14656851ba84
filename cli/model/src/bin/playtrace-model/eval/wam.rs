//! GameWAM's scores, and the measure of how far noise steers its camera.

use std::path::Path;

use anyhow::Result;
use playtrace_cli::{model_args::EvalArgs, output::Format, terminal::Terminal};
use playtrace_model_cli::choose_device;
use playtrace_player::Environment;
use playtrace_schemas::protocol::policy::Policy;
use playtrace_trainer::{
    EvalPlay, Evaluation, GameWam, Lasi, Method, Planner, Sampler, Scores, Simulator, evaluate,
    leave_half_the_cores, measure_lasi,
};

use super::{Eval, Score, figure, play, refuse_world_options, row};
use crate::play::{seeds, with_error};

/// The GameWAM paper scores over this many episodes.
const LASI_EPISODES: u32 = 50;
const MODES_SHOWN: usize = 6;

/// A measure's name, the decimals to show, and its value among a model's scores.
type Measure = (&'static str, usize, fn(&Scores) -> Option<f64>);
const MEASURES: [Measure; 5] = [
    ("key F1", 3, |scores| scores.key_f1),
    ("motion error (counts)", 2, |scores| scores.motion_error),
    (PAD_ERROR, 3, |scores| scores.pad_error),
    ("mode accuracy", 3, |scores| scores.mode_accuracy),
    ("video PSNR (dB)", 2, |scores| Some(scores.video_psnr)),
];
const PAD_ERROR: &str = "pad error";

impl Eval for GameWam {
    type Evaluation = Evaluation;

    fn evaluate(run: &Path, play: &EvalPlay, args: &EvalArgs) -> Result<Self::Evaluation> {
        let terminal = &Terminal::default();
        let device = choose_device(args.device, 0, terminal)?;
        refuse_world_options(run, args)?;
        evaluate(run, play, &device, terminal)
    }

    fn describe(evaluation: &Self::Evaluation) -> String {
        describe_wam(evaluation)
    }

    fn scores(evaluation: &Self::Evaluation) -> Vec<Score> {
        let Evaluation { step, windows, model, without_noise, .. } = evaluation;
        let counts = [("updates", *step as f64), ("windows", *windows as f64)];
        let mut scores = Vec::from_iter(counts.map(|(name, count)| (name.into(), Some(count), 0)));
        for (name, decimals, pick) in MEASURES {
            scores.push((name.into(), pick(model), decimals));
            scores.push((format!("{name}, no noise"), pick(without_noise), decimals));
        }
        scores
    }

    fn lasi(run: &Path, args: &EvalArgs, format: Format) -> Result<()> {
        let terminal = &Terminal::default();
        let jobs = args.jobs.unwrap_or(1);
        leave_half_the_cores(jobs);
        let device = choose_device(args.device, 0, terminal)?;
        let open = |_| Planner::open(run, Sampler::new(Method::Paper), &device);
        let mut planners = (0..jobs).map(open).collect::<Result<Vec<_>>>()?;
        let mut simulators: Vec<Simulator> = Vec::new();
        for (planner, name) in planners.iter_mut().zip(args.env.iter().cycle()) {
            let mut env = Environment::start(name, &planner.spec(), terminal)?;
            planner.set_task(None, env.task(), terminal)?;
            simulators
                .push(Box::new(move |planner, seed| env.episode_reward(planner, seed, terminal)));
        }
        let seeds = seeds(args.seed.unwrap_or(0), args.episodes.unwrap_or(LASI_EPISODES));
        let lasi = measure_lasi(&mut planners, &play(args), &mut simulators, seeds, terminal)?;
        format.print(&lasi, describe_lasi)
    }
}

fn describe_wam(evaluation: &Evaluation) -> String {
    let Evaluation { step, windows, steps, model, without_noise, baselines, .. } = evaluation;
    let Evaluation { autoencoder_psnr, picture, .. } = evaluation;
    let score = |(name, decimals, pick): Measure| {
        let scores = [model, without_noise, &baselines.constant, &baselines.repeat_last].map(pick);
        row(name, scores.map(|score| figure(score, decimals)), 13)
    };
    [
        format!(
            "update {step}, on {windows} held-out windows: {} gameplay and {} GUI steps\n\n",
            steps.gameplay, steps.gui
        ),
        row("", ["sampled", "no noise", "constant", "repeat last"].map(String::from), 13),
        MEASURES
            .into_iter()
            .filter(|own| own.0 != PAD_ERROR || model.pad_error.is_some())
            .map(score)
            .collect(),
        "\n\"repeat last\" knows the previous action and mode, which the model is never told.\n"
            .into(),
        format!("The autoencoder alone reaches {autoencoder_psnr:.2} dB.\npicture: {picture}"),
    ]
    .concat()
}

fn describe_lasi(Lasi { conditions, noises, axes, samplers, picture }: &Lasi) -> String {
    let mut text =
        format!("{conditions} held-out moments of gameplay, with {noises} noises each\n\n");
    text += &row("cosine mode", (0..MODES_SHOWN).map(|mode| mode.to_string()), 8);
    for axis in axes {
        let lists = [&axis.association, &axis.donor_swap, &axis.zeroing];
        for (name, figures) in ["association", "donor swap", "zeroing"].into_iter().zip(lists) {
            let figures = figures.iter().take(MODES_SHOWN).map(|&value| figure(value, 3));
            text += &row(&format!("{} {name}", axis.axis), figures, 8);
        }
    }
    let heads = ["mode 0 r", "diversity", "of motion", "of keys", "drift", "reward"];
    text += &format!("\n{}", row("sampler", heads.map(String::from), 14));
    for trial in samplers {
        let played = trial.closed_loop.as_ref();
        let spreads = [trial.diversity, trial.motion_diversity, trial.key_diversity].map(Some);
        let figures = [trial.correlation].into_iter().chain(spreads).map(|value| figure(value, 3));
        let reward = played.map(|played| with_error(played.mean_reward, played.standard_error));
        let drift = figure(played.and_then(|played| played.drift), 1);
        text += &row(&trial.name(), figures.chain([drift, reward.unwrap_or("-".into())]), 14);
    }
    text += match samplers[0].closed_loop {
        Some(_) => {
            "\nDrift is the turn that noise adds, in counts a second. It needs episodes of 128 steps."
        }
        None => "\nDrift and reward need a simulator; add --env NAME.",
    };
    text + &format!("\npicture: {picture}")
}
