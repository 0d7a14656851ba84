//! Results as text.

use playtrace_cli::output::Facts;
use playtrace_model_cli::{add_speed, gigabytes};
use playtrace_player::{Latency, Rewards, WindowReport};
use playtrace_trainer::{Estimate, Evaluation, Lasi, Scores, TrainReport, world};

const MODES_SHOWN: usize = 6;

pub fn training(report: &TrainReport) -> String {
    let mut facts = Facts::default();
    facts.add("run", &report.run).add("parameters", report.parameters).add("steps", report.steps);
    report.tokenizer.iter().for_each(|fidelity| _ = facts.add("tokenizer", fidelity));
    add_speed(&mut facts, report);
    facts.add_losses(&report.first_metrics, &report.last_metrics);
    if report.bytes_of_play > 0 {
        facts.add(
            "private",
            format_args!(
                "the run holds {:.1} MB of real frames and keys; to share the model without them, \
                 run `playtrace export RUN --out DIR`",
                report.bytes_of_play as f64 / 1e6
            ),
        );
    }
    facts.text()
}

pub fn estimate(estimate: &Estimate) -> String {
    let Estimate { steps, windows_per_step, epochs, flops_per_step, flops, precision, .. } =
        estimate;
    let Estimate { parameters, fixed_bytes, activation_bytes, cache_bytes, .. } = *estimate;
    let all = gigabytes(fixed_bytes.saturating_add(activation_bytes));
    Facts::default()
        .add("parameters", parameters)
        .add("steps", format_args!("{steps} of {windows_per_step} windows, for one process"))
        .add("epochs", format_args!("{epochs:.2}"))
        .add("FLOPs", format_args!("{flops_per_step:.2e} a step, {flops:.2e} in all"))
        .add("memory", format_args!("about {all}, in {precision}"))
        .add(
            "  weights",
            format_args!("{}, with their gradient and optimiser", gigabytes(fixed_bytes)),
        )
        .add("  one pass", gigabytes(activation_bytes))
        .add("disk", format_args!("{}, if latents are cached", gigabytes(cache_bytes)))
        .text()
}

pub fn evaluation(evaluation: &Evaluation) -> String {
    let Evaluation {
        scored_on: _,
        step,
        windows,
        steps,
        model,
        without_noise,
        baselines,
        autoencoder_psnr,
        picture,
        corpus: _,
    } = evaluation;
    let score = |name, decimals: usize, of: fn(&Scores) -> Option<f64>| {
        let scores = [model, without_noise, &baselines.constant, &baselines.repeat_last].map(of);
        row(name, scores.map(|score| figure(score, decimals)), 13)
    };
    [
        format!(
            "step {step}, on {windows} held-out windows: {} gameplay and {} GUI steps\n\n",
            steps.gameplay, steps.gui
        ),
        row("", ["sampled", "no noise", "constant", "repeat last"].map(String::from), 13),
        score("key F1", 3, |scores| scores.key_f1),
        score("motion error (counts)", 2, |scores| scores.motion_error),
        model.pad_error.map_or(String::new(), |_| score("pad error", 3, |scores| scores.pad_error)),
        score("mode accuracy", 3, |scores| scores.mode_accuracy),
        score("video PSNR (dB)", 2, |scores| Some(scores.video_psnr)),
        "\n\"repeat last\" knows the previous action and mode, which the model is never told.\n"
            .into(),
        format!("The autoencoder alone reaches {autoencoder_psnr:.2} dB.\npicture: {picture}"),
    ]
    .concat()
}

pub fn world(evaluation: &world::Evaluation) -> String {
    let world::Evaluation {
        model, step, clips, frames, tokenizer, frames_per_second, picture, ..
    } = evaluation;
    let measures = [
        ("PSNR (dB)", Some(evaluation.psnr), 2, "the tokenizer; the last frame repeated"),
        ("Fréchet distance", evaluation.frechet_distance, 1, "the same"),
        ("FVD", evaluation.fvd, 1, "the same"),
        ("  to tokenized play", evaluation.tokenized_distance, 1, "itself; that frame, tokenized"),
        ("turns followed", evaluation.turns, 2, "real turns; always one way"),
        (
            "Wasserstein distance",
            evaluation.wasserstein_distance,
            3,
            "other players; random actions",
        ),
        ("lasts, from 1 frame", evaluation.persistency_1, 2, "the tokenizer; nothing pasted"),
        ("lasts, from 5 frames", evaluation.persistency_5, 2, "the same"),
    ];
    let mut text =
        format!("{model} at step {step}, on {clips} held-out clips, for {frames} frames each\n\n");
    text += &row("", ["model", "floor", "baseline"].map(String::from), 10);
    for (name, measure, decimals, rivals) in measures {
        let Some(world::Beside { model, floor, baseline }) = measure else { continue };
        let figures =
            [model, floor, baseline].map(|it| figure(it.is_finite().then_some(it), decimals));
        text += &format!("{}   {rivals}\n", row(name, figures, 10).trim_end());
    }
    if [evaluation.turns, evaluation.persistency_5].iter().any(Option::is_none) {
        text += "\nTurns need a camera that turns, and pastes a context of as many frames. Both need clips \
            of gameplay alone.\n";
    }
    let mut facts = Facts::default();
    evaluation.encoder.iter().for_each(|encoder| _ = facts.add("encoder", encoder));
    facts
        .add("tokenizer", tokenizer)
        .add("speed", format_args!("{frames_per_second:.1} frames a second"));
    text + "\n" + &facts.add("picture", picture).text()
}

pub fn lasi(Lasi { conditions, noises, axes, samplers, picture }: &Lasi) -> String {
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
        let reward = played.map_or("-".into(), |it| with_error(it.mean_reward, it.standard_error));
        let drift = figure(played.and_then(|played| played.drift), 1);
        text += &row(&trial.name(), figures.chain([drift, reward]), 14);
    }
    text += match samplers[0].closed_loop {
        Some(_) => {
            "\nDrift is the turn that noise adds, in counts a second. It needs episodes of 128 steps."
        }
        None => "\nDrift and reward need a simulator; add --env NAME.",
    };
    text + &format!("\npicture: {picture}")
}

pub fn rewards(rewards: &Rewards) -> String {
    let Rewards { mean_reward, standard_error, rewards, first_seed, steps, plan_ms } = rewards;
    let mut facts = Facts::default();
    facts.add("mean reward", with_error(*mean_reward, *standard_error));
    facts.add("episodes", format_args!("{}, from seed {first_seed}", rewards.len()));
    facts.add("steps", steps).add("plans", latency(plan_ms)).text()
}

pub fn window(WindowReport { recording, lead, counts, plan_ms }: &WindowReport) -> String {
    let mut facts = Facts::default();
    facts.add("recording", recording).add("steps", counts.steps).add("inputs", counts.inputs);
    facts.add("plans", latency(plan_ms)).add("lead", format_args!("{lead} steps"));
    facts.add("missed", format_args!("{} steps", counts.missed_steps));
    facts.add("late", format_args!("{} steps", counts.late_steps));
    facts.add("no action", format_args!("{} steps", counts.steps_without_action)).text()
}

fn latency(plan_ms: &Option<Latency>) -> String {
    plan_ms.as_ref().map_or("none".into(), |Latency { median, p99, most }| {
        format!("median {median:.0} ms, p99 {p99:.0} ms, longest {most:.0} ms")
    })
}

fn with_error(mean: f64, error: Option<f64>) -> String {
    error.map_or(format!("{mean:.2}"), |error| format!("{mean:.2} ± {error:.2}"))
}

fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

fn row(name: &str, cells: impl IntoIterator<Item = String>, width: usize) -> String {
    cells.into_iter().fold(format!("{name:<22}"), |row, cell| format!("{row}{cell:>width$}")) + "\n"
}
