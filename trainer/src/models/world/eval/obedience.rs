//! Obedience: whether an inverse dynamics model finds, in a rollout, the actions that were asked for.
//!
//! Each rollout is given the actions of another clip, so that it cannot score by carrying on as its
//! prompt did.

use std::array;

use anyhow::{Result, ensure};
use playtrace_schemas::protocol::policy::Input;
use serde::Serialize;
use tch::Tensor;

use super::evaluator::{Comparison, Evaluator};
use crate::{
    models::{
        idm::{AxisScore, Idm, axis_score, f1, mean},
        world::World,
    },
    nn::{cat, tensors},
};

/// In each comparison, the floor is real play through the tokenizer, against its own actions. The
/// baseline is that same play against the other clips' actions, as from a model that ignores them.
#[derive(Debug, Serialize)]
pub struct Obedience {
    /// The correlation of each axis that moved, by its name.
    pub axes: Vec<(String, Comparison)>,
    /// The mean F1 of the keys that were down.
    pub key_f1: Option<Comparison>,
}

pub fn check_judge(world: &World, judge: &Idm) -> Result<()> {
    let rate = world.run.manifest.rate;
    ensure!(
        judge.rate() == rate,
        "the run after --with is at {} Hz and the world model at {rate}; train both on one corpus",
        judge.rate()
    );
    ensure!(judge.knows_gameplay(), "the run after --with saw no gameplay; train it on some");
    Ok(())
}

/// Returns `None` unless two clips are gameplay throughout.
pub fn measure(evaluator: &Evaluator, judge: &Idm) -> Option<Obedience> {
    let clips = evaluator.gameplay_clips(i64::MAX).filter(|clips| clips.count() > 1)?;
    let layout = &evaluator.world.run.manifest.actions.layout;
    let prompts = evaluator.prompts(&clips);
    let own = clips.actions.slice(1, evaluator.context - 1, -1, 1);
    let borrowed = own.roll([clips.count() / 2], [0]);
    let real = evaluator.reconstruct(&clips.frames);
    let generated = evaluator.as_tokenized(&evaluator.roll_out("obedience", &prompts, &borrowed));
    let generated = cat([real.narrow(1, 0, evaluator.context), generated], 1);

    let [in_rollouts, in_real] =
        [generated, real].map(|frames| find_actions(evaluator, judge, &frames));
    let [own, borrowed] = [own, borrowed].map(|actions| tensors::values(&actions));
    let cases = [(&borrowed, &in_rollouts), (&own, &in_real), (&borrowed, &in_real)];
    let pairs = |case: usize, slot: usize| {
        let (asked, found) = cases[case];
        asked.iter().copied().zip(found.iter().copied()).skip(slot).step_by(layout.dimensions())
    };

    let judged = judge.layout().names();
    let slots = layout.names().into_iter().enumerate().filter(|(_, name)| judged.contains(name));
    let (axes, keys): (Vec<_>, Vec<_>) = slots.partition(|(slot, _)| *slot < layout.continuous());
    let correlations = |(slot, name): (usize, String)| {
        let scores = array::from_fn(|case| axis_score(pairs(case, slot)));
        // An axis that never moved has no scale. A judge that finds no motion in it scores 0.
        scores[0]
            .scale
            .map(|_| (name, scores.map(|score: AxisScore| score.r.unwrap_or(0.0)).into()))
    };
    let [model, floor, baseline] =
        array::from_fn(|case| mean(keys.iter().filter_map(|(slot, _)| f1(pairs(case, *slot)))));
    Some(Obedience {
        axes: axes.into_iter().filter_map(correlations).collect(),
        key_f1: (|| Some([model?, floor?, baseline?].into()))(),
    })
}

/// Returns the raw actions that `judge` finds after each frame of the clips, from a prompt's last on.
fn find_actions(evaluator: &Evaluator, judge: &Idm, clips: &Tensor) -> Vec<f32> {
    let actions = &evaluator.world.run.manifest.actions;
    let [judges_axes, own_axes] = [judge.layout(), &actions.layout].map(|own| own.axis_names());
    let as_raw = |input: Input| {
        let axis = |name| judges_axes.iter().position(|own| own == name).map(|at| input.axes[at]);
        let axes = own_axes.iter().map(|name| axis(name).unwrap_or(0.0)).collect();
        actions.layout.raw_of(&Input { axes, ..input })
    };
    let mut found = Vec::new();
    for clip in clips.unbind(0) {
        let steps = judge.infer_between(&clip, actions.stride as i64);
        for frame in steps.chunks(actions.stride).skip(evaluator.context as usize - 1) {
            let inputs = frame.iter().map(|step| step.gameplay.clone().unwrap_or_default().input);
            found.extend(actions.merge(inputs.map(as_raw)));
        }
    }
    found
}
