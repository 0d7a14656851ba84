//! `eval` for the inverse dynamics model: each key's F1, and each axis's correlation and scale.

mod picture;
pub mod scores;
pub mod stretch;

use std::{array, path::Path};

use anyhow::Result;
use playtrace_loader::Dataset;
use playtrace_schemas::{
    Mode, PerMode,
    checksum::sha256_of,
    corpus::Selection,
    run::{PREDICTIONS_FILE, SCORES_FILE},
};
use playtrace_util::progress::Progress;
use serde::Serialize;

use self::{
    picture::Example,
    scores::{AxisScore, ByMethod, axis_score, f1, mean},
    stretch::Stretch,
};
use super::run::Idm;
use crate::{
    eval::{EvalPlay, hash_frames, held_out_play, save_json},
    nn::tensors,
};

/// A key counts toward the macro F1 if it is down in this share of the steps.
const MIN_KEY_SHARE: f64 = 0.01;
const EXAMPLES: usize = 3;

#[derive(Debug, Serialize)]
pub struct Evaluation {
    pub model: String,
    pub step: u64,
    /// The corpus that was scored, unless it was the run's own held-out play.
    pub corpus: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filters: Option<Selection>,
    /// A hash of the frames that were scored. Only scores with the same one can be compared.
    pub scored_on: String,
    pub steps: PerMode<usize>,
    /// The axes that moved and the keys that were down in the scored play, for each mode.
    pub axes: Vec<ScoredAxis>,
    pub keys: Vec<ScoredKey>,
    /// The mean F1 of the keys in gameplay, without the rarest.
    pub macro_f1: ByMethod<Option<f64>>,
    pub picture: String,
}

#[derive(Debug, Serialize)]
pub struct ScoredAxis {
    pub name: String,
    pub mode: Mode,
    #[serde(flatten)]
    pub scores: ByMethod<AxisScore>,
}

#[derive(Debug, Serialize)]
pub struct ScoredKey {
    pub name: String,
    pub mode: Mode,
    pub steps_down: usize,
    #[serde(flatten)]
    pub f1: ByMethod<f64>,
}

/// One step's raw action, as logged and as each method infers it.
struct Answer {
    logged: Vec<f32>,
    inferred: [Vec<f32>; 3],
}

#[derive(Default)]
struct Answers {
    by_mode: PerMode<Vec<Answer>>,
    frame_hashes: String,
    examples: Vec<Example>,
}

impl Idm {
    /// Scores the model on its run's held-out play, or on other `play` that it never trained on.
    pub fn evaluate(&self, play: &EvalPlay, progress: &dyn Progress) -> Result<Evaluation> {
        let manifest = &self.run.manifest;
        let collect = |dataset: &Dataset, spans: &_, limit| {
            let spans = stretch::choose(spans, limit);
            let stretches = spans.iter().map(|span| Stretch::read(manifest, dataset, span));
            (!spans.is_empty()).then(|| self.answer_all(stretches, progress)).transpose()
        };
        let load =
            |path: &Path| self.answer_all(stretch::load(path)?.into_iter().map(Ok), progress);
        let Answers { by_mode, frame_hashes, examples } =
            held_out_play(&self.run, play, collect, load, progress)?;

        let (axes, keys) = self.score(&by_mode);
        let min_steps = MIN_KEY_SHARE * by_mode.gameplay.len() as f64;
        let in_gameplay = keys
            .iter()
            .filter(|key| key.mode == Mode::Gameplay && key.steps_down as f64 >= min_steps);
        let f1s = Vec::from_iter(in_gameplay.map(|key| <[f64; 3]>::from(key.f1)));
        fs_err::create_dir_all(self.run.eval_folder())?;
        let picture = self.run.folder.join(PREDICTIONS_FILE);
        picture::draw(&examples, self.layout())?.save(&picture)?;
        let evaluation = Evaluation {
            model: manifest.header.model.clone(),
            step: self.updates,
            corpus: play.corpus_name(),
            filters: play.reported_filters(),
            scored_on: sha256_of(frame_hashes.as_bytes())[..16].into(),
            steps: PerMode::from_fn(|mode| by_mode[mode].len()),
            axes,
            keys,
            macro_f1: array::from_fn(|method| mean(f1s.iter().map(|f1| f1[method]))).into(),
            picture: picture.display().to_string(),
        };
        save_json(&self.run.folder, &self.run.folder.join(SCORES_FILE), &evaluation)?;
        Ok(evaluation)
    }

    fn answer_all(
        &self,
        stretches: impl ExactSizeIterator<Item = Result<Stretch>>,
        progress: &dyn Progress,
    ) -> Result<Answers> {
        let layout = self.layout();
        let between_examples = stretches.len().div_ceil(EXAMPLES);
        let mut answers = Answers::default();
        progress.stage("inferring", 0, stretches.len() as u64);
        for (index, stretch) in stretches.enumerate() {
            let stretch = stretch?;
            let [model, past_only] = self.infer_with_baseline(&stretch.frames);
            let logged = tensors::values(&stretch.actions);
            let mut shown = Vec::new();
            let steps = stretch.modes().into_iter().zip(logged.chunks(layout.dimensions()));
            // No picture shows what the last step did.
            for (step, (mode, logged)) in steps.enumerate().take(model.len() - 1) {
                let Some(mode) = mode else { continue };
                // In a mode that the model never saw, it infers no input.
                let [model, past_only] = [&model, &past_only].map(|method| {
                    let inference = method[step][mode].as_ref();
                    inference.map_or(layout.idle(), |inference| layout.raw_of(&inference.input))
                });
                let learned = self.run.manifest.actions.modes[mode].as_ref();
                let commonest = learned.map_or(layout.idle(), |mode| mode.commonest.clone());
                shown.push((step, [logged.to_vec(), model.clone()]));
                let inferred = [model, commonest, past_only];
                answers.by_mode[mode].push(Answer { logged: logged.into(), inferred });
            }
            answers.frame_hashes += &hash_frames(&stretch.frames);
            if index % between_examples == 0 {
                answers.examples.push(Example { frames: stretch.frames, steps: shown });
            }
            progress.advance("");
        }
        Ok(answers)
    }

    fn score(&self, answers: &PerMode<Vec<Answer>>) -> (Vec<ScoredAxis>, Vec<ScoredKey>) {
        let (mut axes, mut keys) = (Vec::new(), Vec::new());
        for mode in Mode::ALL {
            let answers = &answers[mode];
            for (slot, name) in self.layout().names().into_iter().enumerate() {
                let pairs = |method: usize| {
                    answers.iter().map(move |own| (own.logged[slot], own.inferred[method][slot]))
                };
                if slot < self.layout().continuous() {
                    let scores = ByMethod::from(array::from_fn(|method| axis_score(pairs(method))));
                    axes.extend(scores.model.scale.map(|_| ScoredAxis { name, mode, scores }));
                } else if let [Some(model), Some(commonest), Some(past_only)] =
                    array::from_fn(|method| f1(pairs(method)))
                {
                    let steps_down = answers.iter().filter(|own| own.logged[slot] > 0.0).count();
                    let f1 = ByMethod { model, commonest, past_only };
                    keys.push(ScoredKey { name, mode, steps_down, f1 });
                }
            }
        }
        (axes, keys)
    }
}
