//! Diversity: whether a model that runs freely does what players do, as often as they do.

use anyhow::{Result, anyhow};
use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};

use super::evaluator::{Comparison, Evaluator};

const DRAWS: usize = 10;
const ACTIONS_PER_DRAW: usize = 400;

type Action = Vec<f32>;

/// Each draw halves the clips. The players' actions in one half are compared with the other half's
/// actions from the model and from players, and with uniformly random actions.
pub fn measure(evaluator: &Evaluator) -> Result<Option<Comparison>> {
    let Evaluator { clips, context, .. } = evaluator;
    let count = clips.count() as usize;
    if count < 2 {
        return Ok(None);
    }
    let frames = clips.frames.size()[1] - context;
    let prompts = evaluator.prompts(clips);
    let sampled = evaluator.free_actions("diversity", &prompts, frames);
    let real = evaluator.action_tokens(&clips.actions.narrow(1, context - 1, frames));
    // Tokens are `[clips][frames][slots]`.
    let sampled = Vec::<Vec<Vec<i64>>>::try_from(sampled)?;
    let real = Vec::<Vec<Vec<i64>>>::try_from(real)?;
    let values = evaluator.world.run.manifest.actions.values();
    let to_action = |tokens: &&Vec<i64>| -> Action {
        tokens.iter().zip(&values).map(|(&token, slot)| slot[token as usize]).collect()
    };

    let mut random = evaluator.random(0);
    let size = ACTIONS_PER_DRAW.min(count / 2 * frames as usize);
    let mut means = [0.0; 3];
    for _ in 0..DRAWS {
        let mut order: Vec<usize> = (0..count).collect();
        order.shuffle(&mut random);
        let (first_half, second_half) = order.split_at(count / 2);
        let mut draw = |tokens: &[Vec<Vec<i64>>], half: &[usize]| {
            let pool = Vec::from_iter(half.iter().flat_map(|&clip| &tokens[clip]));
            Vec::from_iter(pool.sample(&mut random, size).map(to_action))
        };
        let reference = draw(&real, second_half);
        let model = draw(&sampled, first_half);
        let players = draw(&real, first_half);
        let any_action =
            |_| values.iter().map(|slot| slot[random.random_range(0..slot.len())]).collect();
        let uniform = (0..size).map(any_action).collect();
        for (mean, actions) in means.iter_mut().zip([model, players, uniform]) {
            *mean += wasserstein(&actions, &reference)? / DRAWS as f64;
        }
    }
    Ok(Some(means.into()))
}

/// Returns the exact distance between two sets of equal size: the least mean Euclidean distance of
/// any pairing.
fn wasserstein(first: &[Action], second: &[Action]) -> Result<f64> {
    let euclidean = |a: &Action, b: &Action| {
        a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt()
    };
    let costs: Vec<f64> =
        first.iter().flat_map(|a| second.iter().map(move |b| euclidean(a, b))).collect();
    let (rows, columns) = lsap::solve(first.len(), second.len(), &costs, false)
        .map_err(|cause| anyhow!("actions cannot be paired: {cause:?}"))?;
    let paired = rows.iter().zip(columns).map(|(row, column)| costs[row * second.len() + column]);
    Ok(paired.sum::<f64>() / first.len() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_is_free_a_shift_costs_its_length_and_the_nearest_pair_is_not_always_right() {
        let actions = |points: &[[f32; 2]]| Vec::from_iter(points.iter().map(Vec::from));
        let distance =
            |a: &[[f32; 2]], b: &[[f32; 2]]| wasserstein(&actions(a), &actions(b)).unwrap();
        assert_eq!(distance(&[[0.0, 1.0], [2.0, 0.0]], &[[2.0, 0.0], [0.0, 1.0]]), 0.0);
        assert_eq!(distance(&[[0.0, 0.0], [9.0, 1.0]], &[[12.0, 5.0], [3.0, 4.0]]), 5.0);
        assert_eq!(distance(&[[0.0, 0.0], [3.0, 0.0]], &[[2.0, 0.0], [5.0, 0.0]]), 2.0);
        // A key that is down in a quarter of the steps, against three quarters.
        let held = |count| [0, 1, 2, 3].map(|step| [f32::from(step < count), 0.0]);
        assert_eq!(distance(&held(1), &held(3)), 0.5);
    }
}
