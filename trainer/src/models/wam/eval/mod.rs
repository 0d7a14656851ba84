//! `eval` for GameWAM: sampled plans against what the player really did, beside trivial baselines.

mod examples;
mod future;
mod lasi;
mod picture;

use std::path::Path;

use anyhow::Result;
use playtrace_schemas::{
    PerMode,
    corpus::Selection,
    run::{PREDICTIONS_FILE, SCORES_FILE},
};
use playtrace_util::progress::Progress;
use serde::Serialize;
use tch::Kind;

use super::{
    held_out::HeldOut,
    window::{BLOCK, PLANS},
};
use crate::{
    ChosenDevice,
    eval::{EvalPlay, hash_frames, held_out_play, save_json},
    models::wam::run::{Run, Trained},
};
use future::Future;
pub use future::Scores;
pub use lasi::{Lasi, Simulator, measure_lasi};

#[derive(Debug, Serialize)]
pub struct Evaluation {
    pub step: u64,
    /// The corpus that was scored, unless it was the run's own held-out windows.
    pub corpus: Option<String>,
    /// The filters that chose the steps to score, if any were given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filters: Option<Selection>,
    /// A hash of the frames that were scored. Only scores with the same one can be compared.
    pub scored_on: String,
    pub windows: usize,
    /// The number of scored steps in each mode. A step counts once for each window that has it.
    pub steps: PerMode<usize>,
    #[serde(flatten)]
    pub model: Scores,
    /// The scores of plans sampled from zero. Like the baselines, these risk nothing unusual.
    pub without_noise: Scores,
    pub baselines: Baselines,
    /// The PSNR of real frames after the autoencoder, which predicted video cannot beat.
    pub autoencoder_psnr: f64,
    pub picture: String,
}

#[derive(Debug, Serialize)]
pub struct Baselines {
    /// This baseline has the commonest key and mode, no motion, and the mean picture.
    pub constant: Scores,
    /// This baseline repeats the last action, mode and picture before each plan. The model never
    /// sees the first two.
    pub repeat_last: Scores,
}

/// Scores a run on the windows that it holds, or on other `play` that it never trained on.
pub fn evaluate(
    run: &Path,
    play: &EvalPlay,
    device: &ChosenDevice,
    progress: &dyn Progress,
) -> Result<Evaluation> {
    let run = Run::open(run)?;
    let trained = run.load_frozen(device)?;
    let layout = &run.manifest.layout;
    let held_out = load_held_out(&run, &trained, play, progress)?;
    let steps = (PLANS - 1) * BLOCK + run.manifest.config.model.plan;
    let for_each_window = |future: &dyn Fn(i64) -> Future| {
        Vec::from_iter((0..held_out.len()).map(|window| future(window).truncate(steps)))
    };

    let real = for_each_window(&|window| Future::real(&held_out, window));
    let [sampled, without_noise] = future::sample(&trained, &run.manifest, &held_out, progress);
    let mean_picture = held_out.frames.mean_dim([0, 1].as_slice(), false, Kind::Float);
    let constant = for_each_window(&|_| Future::constant(&run.manifest, &mean_picture));
    let repeated = for_each_window(&|window| Future::repeat_last(&held_out, window));
    let real_frames = held_out.frames.slice(1, 1, None, 1);
    let latents = trained.autoencoder.encode(&real_frames.flatten(0, 1));
    let decoded = trained.autoencoder.decode(&latents).unflatten(0, [held_out.len(), -1]);
    let reconstructed = for_each_window(&|window| Future {
        frames: decoded.get(window),
        ..Future::real(&held_out, window)
    });

    fs_err::create_dir_all(run.eval_folder())?;
    let first_frames = held_out.frames.select(1, 0);
    let futures = [&*real, &sampled, &without_noise];
    let picture = run.folder.join(PREDICTIONS_FILE);
    picture::draw(&first_frames, futures, layout)?.save(&picture)?;
    examples::save(&run, &first_frames, futures)?;

    let score = |predicted: &[Future]| Scores::new(predicted, &real, layout.continuous());
    let modes = real.iter().flat_map(|future| &future.actions).map(|action| action.mode);
    let evaluation = Evaluation {
        step: trained.updates,
        corpus: play.corpus_name(),
        filters: play.reported_filters(),
        scored_on: hash_frames(&held_out.frames),
        windows: real.len(),
        steps: PerMode::from_fn(|mode| modes.clone().filter(|found| *found == Some(mode)).count()),
        model: score(&sampled),
        without_noise: score(&without_noise),
        baselines: Baselines { constant: score(&constant), repeat_last: score(&repeated) },
        autoencoder_psnr: score(&reconstructed).video_psnr,
        picture: picture.display().to_string(),
    };
    save_json(&run.folder, &run.folder.join(SCORES_FILE), &evaluation)?;
    Ok(evaluation)
}

/// Returns the run's own held-out windows, or those of other `play` that it never trained on.
fn load_held_out(
    run: &Run,
    trained: &Trained,
    play: &EvalPlay,
    progress: &dyn Progress,
) -> Result<HeldOut> {
    let collect = |dataset: &_, spans: &_, limit| {
        HeldOut::collect(run, dataset, spans, limit, &trained.autoencoder, progress)
    };
    held_out_play(run, play, collect, HeldOut::load, progress)
}
