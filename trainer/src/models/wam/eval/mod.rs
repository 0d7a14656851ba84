//! `eval`: sampled plans against what the player really did, beside trivial baselines.

pub mod canvas;
mod examples;
mod lasi;
mod picture;
mod scores;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use playtrace_loader::{ActionLayout, Dataset, Filter};
use playtrace_schemas::{
    PerMode, Rate,
    corpus::sha256_of,
    document::write_atomically,
    run::{PREDICTIONS_FILE, SCORES_FILE, paths},
};
use playtrace_util::progress::Progress;
use serde::Serialize;
use serde_json::Value;
use tch::{Kind, Tensor};

use crate::{
    ChosenDevice,
    data::{Data, Lineage},
    models::wam::{
        Denoising, Plans,
        held_out::{Action, HeldOut},
        window::{self, ACTIONS, BLOCK, FRAMES, FRAMES_PER_LATENT, PLANS, STEPS_PER_FRAME},
    },
    nn::{
        random::{self, Purpose, stream},
        tensors,
    },
    run::{Manifest, Run, Trained},
};
pub use lasi::{Lasi, Simulator, measure_lasi};
pub use scores::Scores;

const WINDOWS_AT_A_TIME: i64 = 16;

#[derive(Debug, Serialize)]
pub struct Evaluation {
    pub step: u64,
    /// What was scored, if not the run's own held-out windows.
    pub corpus: Option<String>,
    /// A hash of the frames that were scored. Only scores with the same one can be compared.
    pub scored_on: String,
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

impl Future {
    fn cut_to(mut self, steps: usize) -> Self {
        self.actions.truncate(steps);
        Self { frames: self.frames.narrow(0, 0, (steps / STEPS_PER_FRAME) as i64), ..self }
    }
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
    let held_out = held_out(&run, &trained, corpus, progress)?;
    let steps = (PLANS - 1) * BLOCK + run.manifest.config.model.plan;
    let each = |future: &dyn Fn(i64) -> Future| {
        (0..held_out.len()).map(|window| future(window).cut_to(steps)).collect::<Vec<_>>()
    };
    let score = |predicted: &[Future], real: &[Future]| {
        Scores::of(predicted, real, run.manifest.layout.continuous())
    };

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
    let (first_frames, futures) = (held_out.frames.select(1, 0), [&*real, &predicted, &central]);
    let picture = run.folder.join(PREDICTIONS_FILE);
    picture::draw(&first_frames, futures, &run.manifest.layout).save(&picture)?;
    examples::save(&run, &first_frames, futures)?;
    let modes = real.iter().flat_map(|future| &future.actions).map(|action| action.mode);
    let evaluation = Evaluation {
        step: trained.step,
        corpus: corpus.map(|corpus| corpus.display().to_string()),
        scored_on: digest_of_frames(&held_out.frames),
        windows: real.len(),
        steps: PerMode::from_fn(|mode| modes.clone().filter(|found| *found == Some(mode)).count()),
        model: score(&predicted, &real),
        without_noise: score(&central, &real),
        baselines: Baselines {
            constant: score(&constant, &real),
            repeat_last: score(&repeated, &real),
        },
        autoencoder_psnr: score(&reconstructed, &real).video_psnr,
        picture: picture.display().to_string(),
    };
    save_json(&run.folder, &run.folder.join(SCORES_FILE), &evaluation)?;
    Ok(evaluation)
}

pub(crate) fn digest_of_frames(frames: &Tensor) -> String {
    sha256_of(&tensors::bytes(frames))[..16].into()
}

/// Stores a result in a run, with the paths in it as the run stores them.
pub(crate) fn save_json(run: &Path, path: &Path, result: &impl Serialize) -> Result<()> {
    let mut result = serde_json::to_value(result)?;
    for (field, value) in result.as_object_mut().into_iter().flatten() {
        let Value::String(name) = value else { continue };
        if ["corpus", "picture"].contains(&field.as_str()) {
            *name = paths::resolved(name.as_ref())?.display().to_string();
        }
        *name = paths::stored(name, run)?;
    }
    let json = serde_json::to_string_pretty(&result)? + "\n";
    write_atomically(path, |partial| Ok(fs_err::write(partial, json)?))
}

fn held_out(
    run: &Run,
    trained: &Trained,
    corpus: Option<&Path>,
    progress: &dyn Progress,
) -> Result<HeldOut> {
    let Manifest { header, config, data_fingerprint, rate, layout, trained_on, .. } = &run.manifest;
    let Some(corpus) = corpus else {
        let folder = run.folder.display();
        let lineage = Lineage::Begun { record: trained_on, run: &run.folder };
        let open = |corpora: &[PathBuf]| Data::for_wam(corpora, &config.data, lineage, progress);
        if let Some(data) = Data::after_exclusions(header, data_fingerprint, open, progress)? {
            let (dataset, spans) = data.held_out();
            return HeldOut::collect(run, dataset, spans, &trained.autoencoder, progress)?
                .with_context(|| format!("{folder} has no held-out play left; give --corpus"));
        }
        ensure!(
            run.held_out().exists(),
            "{folder} has no held-out windows; give --corpus with other play"
        );
        return HeldOut::load(&run.held_out());
    };
    let (dataset, name) =
        (other_play(corpus, &Filter::default(), *rate, layout, progress)?, corpus.display());
    let unseen = trained_on.unseen_in(&dataset);
    HeldOut::collect(run, &dataset, &unseen, &trained.autoencoder, progress)?.with_context(|| {
        format!(
            "{name} has no {} consecutive steps that the run did not train on; give other play",
            window::STEPS
        )
    })
}

/// A corpus to judge a run by.
pub(crate) fn other_play(
    corpus: &Path,
    filter: &Filter,
    rate: Rate,
    layout: &ActionLayout,
    progress: &dyn Progress,
) -> Result<Dataset> {
    let dataset = Dataset::open(&[PathBuf::from(corpus)], filter, progress)?;
    dataset.describe_left_out().iter().for_each(|sentence| progress.note(sentence));
    let name = corpus.display();
    ensure!(
        dataset.rate == rate,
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
    Ok(dataset)
}

/// Every window's future, sampled from noise and from zero.
fn predict(
    trained: &Trained,
    manifest: &Manifest,
    held_out: &HeldOut,
    progress: &dyn Progress,
) -> [Vec<Future>; 2] {
    let _no_gradient = tch::no_grad_guard();
    let (model, firsts) = (&trained.model, (0..held_out.len()).step_by(WINDOWS_AT_A_TIME as usize));
    progress.stage("sampling", 0, firsts.clone().count() as u64);
    let mut all = [Vec::new(), Vec::new()];
    for (first, index) in firsts.zip(0..) {
        let windows = first..held_out.len().min(first + WINDOWS_AT_A_TIME);
        let batch = held_out.batch(windows, trained, &manifest.layout);
        let mut random = stream(manifest.header.seed, Purpose::Evaluation, index);
        let [video, action] = [&batch.tokens, &batch.actions].map(|like| {
            let mut shape = like.size();
            shape[1] = (PLANS * model.blocks_per_plan()) as i64;
            random::normal(&mut random, &shape).chunk(PLANS as i64, 1)
        });
        for (futures, temperature) in all.iter_mut().zip([1.0, 0.0]) {
            let plans = model.each_plan(&batch, |plan, cycle| {
                let (action, video) =
                    (&action[plan] * temperature, Some(&video[plan] * temperature));
                model.denoise(cycle, &Denoising { action, video, guidance: None, settled: None })
            });
            futures.extend(joined(&plans, trained, &manifest.layout));
        }
        progress.advance("");
    }
    all
}

fn joined(plans: &[Plans], trained: &Trained, layout: &ActionLayout) -> Vec<Future> {
    let join = |part: fn(&Plans) -> Option<&Tensor>| {
        window::joined(
            &plans.iter().filter_map(part).map(Tensor::shallow_clone).collect::<Vec<_>>(),
        )
    };
    let (actions, is_gui) = (join(|plan| Some(&plan.action)), join(|plan| Some(&plan.is_gui)));
    let video = trained.autoencoder.decode(&window::to_frames(&join(|plan| plan.video.as_ref())));
    let future = |(frames, window)| Future {
        actions: Action::decoded(&actions.get(window), &is_gui.get(window), layout),
        frames,
    };
    video.chunk(actions.size()[0], 0).into_iter().zip(0..).map(future).collect()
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
        values[layout.continuous() + index] = 1.0;
    }
    Future {
        actions: vec![Action { values, has_motion: true, mode: Some(commonest.mode) }; ACTIONS],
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
