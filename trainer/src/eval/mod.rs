//! `eval`: sampled plans against what the player really did, beside trivial baselines.

mod canvas;
mod picture;
mod scores;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use playtrace_loader::{ActionLayout, Dataset, MOTION_AXES};
use playtrace_schemas::{Mode, PerMode, document::write_atomically, progress::Progress};
use serde::Serialize;
use tch::{Kind, Tensor};

use crate::{
    ChosenDevice,
    held_out::{Action, HeldOut},
    random::{Purpose, Random, stream},
    run::{Manifest, Run, Trained},
    tensors,
    wam::{
        Plans,
        window::{self, ACTIONS, BLOCK, FRAMES, FRAMES_PER_LATENT},
    },
};
pub use scores::Scores;

const WINDOWS_AT_A_TIME: i64 = 16;

#[derive(Debug, Serialize)]
pub struct Evaluation {
    pub step: u64,
    /// What was scored, if not the run's own held-out windows.
    pub corpus: Option<String>,
    pub windows: usize,
    /// The scored steps of each mode. Windows may overlap, and each counts.
    pub steps: PerMode<usize>,
    #[serde(flatten)]
    pub model: Scores,
    /// Sampled from zero instead of noise. Like the baselines, it risks no unusual plan.
    pub without_noise: Scores,
    pub baselines: Baselines,
    /// Of real frames passed through the autoencoder: the best that predicted video could be.
    pub autoencoder_psnr: f64,
    pub picture: String,
}

#[derive(Debug, Serialize)]
pub struct Baselines {
    /// The commonest key held, no motion, the commonest mode, and the mean picture.
    pub constant: Scores,
    /// The last action, mode and picture before each plan. The model is never told the first two.
    pub repeat_last: Scores,
}

/// One window's future, real or predicted.
struct Future {
    actions: Vec<Action>,
    /// Bytes, `[FRAMES − 1, side, side, 3]`.
    frames: Tensor,
}

/// Scores a run on the windows that it holds, or on what it never trained on in `corpus`.
pub fn evaluate(
    run: &Path,
    corpus: Option<&Path>,
    device: &ChosenDevice,
    progress: &dyn Progress,
) -> Result<Evaluation> {
    let run = Run::open(run)?;
    let trained = run.load(device.device)?;
    let held_out = held_out(&run, corpus, progress)?;
    let each = |future: &dyn Fn(i64) -> Future| (0..held_out.len()).map(future).collect::<Vec<_>>();

    let real = each(&|window| real_future(&held_out, window));
    let [predicted, central] = predict(&trained, &run.manifest, &held_out, progress);
    let mean_picture = held_out.frames.mean_dim([0, 1].as_slice(), false, Kind::Float);
    let constant = each(&|_| constant_future(&run.manifest, &mean_picture));
    let repeated = each(&|window| repeated_future(&held_out, window));
    let reconstructed = each(&|window| {
        let real = real_future(&held_out, window);
        Future {
            frames: trained.autoencoder.decode(&trained.autoencoder.encode(&real.frames)),
            ..real
        }
    });

    fs_err::create_dir_all(run.eval_folder())?;
    let picture = run.folder.join(playtrace_schemas::run::PREDICTIONS_FILE);
    picture::draw(
        &held_out.frames.select(1, 0),
        [&real, &predicted, &central],
        &run.manifest.layout,
    )
    .save(&picture)?;
    let modes = real.iter().flat_map(|future| &future.actions).map(|action| action.mode);
    let evaluation = Evaluation {
        step: trained.step,
        corpus: corpus.map(|corpus| corpus.display().to_string()),
        windows: real.len(),
        steps: PerMode::from_fn(|mode| modes.clone().filter(|found| *found == Some(mode)).count()),
        model: Scores::of(&predicted, &real),
        without_noise: Scores::of(&central, &real),
        baselines: Baselines {
            constant: Scores::of(&constant, &real),
            repeat_last: Scores::of(&repeated, &real),
        },
        autoencoder_psnr: Scores::of(&reconstructed, &real).video_psnr,
        picture: picture.display().to_string(),
    };
    let json = serde_json::to_string_pretty(&evaluation)? + "\n";
    write_atomically(&run.eval_folder().join("scores.json"), |partial| {
        Ok(fs_err::write(partial, json)?)
    })?;
    Ok(evaluation)
}

fn held_out(run: &Run, corpus: Option<&Path>, progress: &dyn Progress) -> Result<HeldOut> {
    let Manifest { config, rate, layout, trained_on, .. } = &run.manifest;
    let Some(corpus) = corpus else {
        let folder = run.folder.display();
        ensure!(
            run.held_out().exists(),
            "{folder} has no held-out windows; give --corpus with other play"
        );
        return HeldOut::load(&run.held_out());
    };
    let dataset = Dataset::open(&[PathBuf::from(corpus)], progress)?;
    let name = corpus.display();
    ensure!(
        dataset.rate == *rate,
        "{name} is at {} Hz and the run at {rate}; curate it with --rate {rate}",
        dataset.rate
    );
    let unknown: Vec<&str> = dataset
        .all_keys()
        .into_iter()
        .filter(|key| !layout.keys.contains(key))
        .map(String::as_str)
        .collect();
    if !unknown.is_empty() {
        progress.warn(&format!(
            "the run has no action for these, which go unscored: {}",
            unknown.join(", ")
        ));
    }
    HeldOut::collect(&dataset, &trained_on.unseen_in(&dataset), layout, config)?.with_context(
        || {
            format!(
                "{name} has no {} consecutive steps that the run did not train on; give other play",
                window::STEPS
            )
        },
    )
}

/// Every window's future, sampled from noise and from zero.
fn predict(
    trained: &Trained,
    manifest: &Manifest,
    held_out: &HeldOut,
    progress: &dyn Progress,
) -> [Vec<Future>; 2] {
    let chunks = held_out.frames.split(WINDOWS_AT_A_TIME, 0);
    progress.stage("sampling", 0, chunks.len() as u64);
    let (mut from_noise, mut from_zero) = (Vec::new(), Vec::new());
    for (frames, index) in chunks.iter().zip(0..) {
        let tokens = window::to_tokens(&trained.autoencoder.encode(&frames.flatten(0, 1)));
        let sample = |random: Option<&mut Random>| {
            futures(&trained.model.sample(&tokens, random), trained, &manifest.layout)
        };
        from_noise.extend(sample(Some(&mut stream(
            manifest.header.seed,
            Purpose::Evaluation,
            index,
        ))));
        from_zero.extend(sample(None));
        progress.advance("");
    }
    [from_noise, from_zero]
}

fn futures(plans: &Plans, trained: &Trained, layout: &ActionLayout) -> Vec<Future> {
    let video = trained.autoencoder.decode(&window::to_frames(&window::to_blocks(&plans.video)));
    let (actions, is_gui) = (window::to_blocks(&plans.action), window::to_blocks(&plans.is_gui));
    let future = |(frames, window)| Future {
        actions: decode(&actions.get(window), &is_gui.get(window), layout),
        frames,
    };
    video.split(FRAMES as i64 - 1, 0).into_iter().zip(0..).map(future).collect()
}

fn decode(actions: &Tensor, is_gui: &Tensor, layout: &ActionLayout) -> Vec<Action> {
    let decode = |(values, is_gui): (&[f32], f32)| {
        let (mut values, mode) = (values.to_vec(), Mode::gui_if(is_gui > 0.0));
        layout.denormalise(&mut values, mode);
        Action { values, mode: Some(mode) }
    };
    tensors::values(actions)
        .chunks(layout.dimensions())
        .zip(tensors::values(is_gui))
        .map(decode)
        .collect()
}

fn real_future(held_out: &HeldOut, window: i64) -> Future {
    Future {
        actions: held_out.steps(window).split_off(1),
        frames: held_out.frames.get(window).slice(0, 1, None, 1),
    }
}

fn constant_future(Manifest { layout, commonest, .. }: &Manifest, picture: &Tensor) -> Future {
    let mut values = layout.idle();
    if let Some(index) = layout.keys.iter().position(|key| Some(key) == commonest.key.as_ref()) {
        values[MOTION_AXES + index] = 1.0;
    }
    Future {
        actions: vec![Action { values, mode: Some(commonest.mode) }; ACTIONS],
        frames: picture.expand([FRAMES as i64 - 1, -1, -1, -1], false),
    }
}

fn repeated_future(held_out: &HeldOut, window: i64) -> Future {
    // These begin one step early, so that index 8k is the last action before plan k.
    let steps = held_out.steps(window);
    let last_seen =
        |frame: usize| (window::plan_for(frame / FRAMES_PER_LATENT) * FRAMES_PER_LATENT) as i64;
    let frames: Vec<i64> = (0..FRAMES - 1).map(last_seen).collect();
    Future {
        actions: (0..ACTIONS)
            .map(|step| steps[window::plan_for(step / BLOCK) * BLOCK].clone())
            .collect(),
        frames: held_out.frames.get(window).index_select(0, &Tensor::from_slice(&frames)),
    }
}
