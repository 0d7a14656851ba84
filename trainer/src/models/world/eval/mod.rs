//! `eval` for world models. WHAM's three measures are consistency, which is here, diversity and
//! persistency. A fourth checks that the picture turns as the mouse says, and a fifth that it obeys
//! every action.

mod diversity;
mod evaluator;
mod frechet;
mod obedience;
mod persistency;
mod picture;
mod turning;

use crate::train::report::Fidelity;
use anyhow::Result;
use playtrace_schemas::{
    corpus::Selection,
    run::{PREDICTIONS_FILE, SCORES_FILE},
};
use playtrace_util::progress::Progress;
use serde::Serialize;
use tch::Tensor;

use super::{World, clips::Clips};
use crate::{
    eval::{EvalPlay, hash_frames, held_out_play, save_json},
    models::idm::Idm,
    nn::{batch_size, psnr},
};
pub use evaluator::Comparison;
use evaluator::Evaluator;
pub use frechet::FeatureEncoder;
use frechet::FeatureExtractor;
pub use obedience::Obedience;

#[derive(Debug, Serialize)]
pub struct Evaluation {
    pub model: String,
    pub step: u64,
    /// The corpus that was scored, unless it was the run's own held-out clips.
    pub corpus: Option<String>,
    /// The filters that chose the steps to score, if any were given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filters: Option<Selection>,
    /// A hash of the frames that were scored. Only scores with the same one can be compared.
    pub scored_on: String,
    pub clips: i64,
    /// The number of frames in each rollout, after its context.
    pub frames: i64,
    pub tokenizer: Fidelity,
    pub psnr: Comparison,
    /// The name of the encoder. With I3D the distance is `fvd`, and else `frechet_distance`.
    pub encoder: Option<String>,
    pub frechet_distance: Option<Comparison>,
    pub fvd: Option<Comparison>,
    /// The distance with every clip through the tokenizer, whose blur then counts against none.
    pub tokenized_distance: Option<Comparison>,
    /// The share of forced turns that the picture follows, or `None` if nothing in the play turns.
    pub turns: Option<Comparison>,
    /// This is measured only if an inverse dynamics model is given to judge it.
    pub obedience: Option<Obedience>,
    pub wasserstein_distance: Option<Comparison>,
    /// The share of objects that last a second, when pasted into one frame and into five.
    pub persistency_1: Option<Comparison>,
    pub persistency_5: Option<Comparison>,
    /// The speed of a single rollout with a full context, decoding included.
    pub frames_per_second: f64,
    pub picture: String,
}

impl World {
    /// Scores the model on its run's held-out clips, or on other `play` that it never trained on.
    pub fn evaluate(
        &self,
        play: &EvalPlay,
        encoder: &FeatureEncoder,
        judge: Option<&Idm>,
        progress: &dyn Progress,
    ) -> Result<Evaluation> {
        let _no_gradient = tch::no_grad_guard();
        judge.iter().try_for_each(|judge| obedience::check_judge(self, judge))?;
        let context = self.run.manifest.config.model.context as i64;
        let clips = self.load_held_out(play, progress)?;
        let batch_size = batch_size(self.model.params.device, self.model.rollout_activations());
        let evaluator = Evaluator { world: self, clips, context, batch_size, progress };
        let clips = &evaluator.clips;
        let extractor = FeatureExtractor::open(encoder, self.model.params.device, progress)?;

        // Consistency: given the player's actions, how near the real frames do the model's stay?
        let prompts = evaluator.prompts(clips);
        let real = clips.frames.slice(1, context, None, 1);
        let forced = clips.actions.slice(1, context - 1, -1, 1);
        let generated = evaluator.roll_out("consistency", &prompts, &forced);
        let repeated = prompts.frames.narrow(1, -1, 1).expand_as(&real);
        let candidates = [&generated, &evaluator.reconstruct(&real), &repeated];
        let distances = (extractor.as_ref().filter(|_| clips.count() > 1))
            .map(|extractor| frechet_distances(&evaluator, extractor, candidates, &real));
        let (distance, tokenized_distance) = distances.transpose()?.unzip();
        let is_i3d = matches!(encoder, FeatureEncoder::I3d(_));

        let turns = turning::measure(&evaluator);
        let [pasted_1, pasted_5] = persistency::measure(&evaluator, [1, 5]);

        fs_err::create_dir_all(self.run.eval_folder())?;
        let picture = self.run.folder.join(PREDICTIONS_FILE);
        picture::draw(&prompts.frames, [&real, &generated], turns.as_ref(), pasted_5.as_ref())?
            .save(&picture)?;
        let evaluation = Evaluation {
            model: self.run.manifest.header.model.clone(),
            step: self.updates,
            corpus: play.corpus_name(),
            filters: play.reported_filters(),
            scored_on: hash_frames(&clips.frames),
            clips: clips.count(),
            frames: real.size()[1],
            tokenizer: self.model.tokenizer.fidelity(&clips.frames),
            psnr: candidates.map(|frames| psnr(frames, &real)).into(),
            encoder: extractor.map(|extractor| extractor.name),
            frechet_distance: distance.filter(|_| !is_i3d),
            fvd: distance.filter(|_| is_i3d),
            tokenized_distance,
            turns: turns.map(|turns| turns.score),
            obedience: judge.and_then(|judge| obedience::measure(&evaluator, judge)),
            wasserstein_distance: diversity::measure(&evaluator)?,
            persistency_1: pasted_1.map(|pasted| pasted.score),
            persistency_5: pasted_5.map(|pasted| pasted.score),
            frames_per_second: evaluator.frames_per_second(),
            picture: picture.display().to_string(),
        };
        save_json(&self.run.folder, &self.run.folder.join(SCORES_FILE), &evaluation)?;
        Ok(evaluation)
    }

    fn load_held_out(&self, play: &EvalPlay, progress: &dyn Progress) -> Result<Clips> {
        let collect = |dataset: &_, spans: &_, limit| {
            Clips::collect(&self.run.manifest, dataset, spans, limit)
        };
        held_out_play(&self.run, play, collect, Clips::load, progress)
    }
}

/// Returns the distances of the model's, the tokenizer's and the repeated frames from the `real`
/// ones, and then the same with all of them passed through the tokenizer.
fn frechet_distances(
    evaluator: &Evaluator,
    extractor: &FeatureExtractor,
    candidates: [&Tensor; 3],
    real: &Tensor,
) -> Result<(Comparison, Comparison)> {
    evaluator.progress.stage("describing", 0, 6);
    let extract =
        |clips: &Tensor| extractor.extract(clips).inspect(|_| evaluator.progress.advance(""));
    let [model, tokenized, repeated] = candidates.map(extract);
    let [model, tokenized, repeated, real] = [model?, tokenized?, repeated?, extract(real)?];
    let model_tokenized = extract(&evaluator.as_tokenized(candidates[0]))?;
    let repeated_tokenized = extract(&evaluator.reconstruct(candidates[2]))?;
    let from = |reference, [model, baseline]: [&Tensor; 2]| {
        [model, &tokenized, baseline].map(|features| frechet::distance(features, reference)).into()
    };
    Ok((
        from(&real, [&model, &repeated]),
        from(&tokenized, [&model_tokenized, &repeated_tokenized]),
    ))
}
