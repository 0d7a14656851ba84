//! Whether a model that runs freely does what players do, as often as they do.

use anyhow::{Result, anyhow};
use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};

use super::{Beside, Told, Trial};

const DRAWS: usize = 10;
const ACTIONS_IN_A_DRAW: usize = 400;

type Action = Vec<f32>;

impl Trial<'_> {
    /// Each draw halves the clips. Players' actions in one half are set against those of the model, of
    /// players, and of chance, in the other.
    pub(super) fn diversity(&self) -> Result<Option<Beside>> {
        let (count, frames) =
            (self.clips.count() as usize, self.clips.frames.size()[1] - self.context);
        if count < 2 {
            return Ok(None);
        }
        let (prompts, done) = self.prompts(&self.clips);
        let [_, drawn] = self.roll("diversity", (&prompts, &done), Told::Nothing(frames));
        let real = self.tokens(&self.clips.actions.narrow(1, self.context - 1, frames));
        let values = self.world.run.manifest.actions.values();
        let by_clip = |tokens: tch::Tensor| {
            let value = |(token, slot): (i64, &Vec<f32>)| slot[token as usize];
            let of_clip = |clip: Vec<Vec<i64>>| {
                clip.into_iter()
                    .map(|it| it.into_iter().zip(&values).map(value).collect())
                    .collect()
            };
            anyhow::Ok(
                Vec::<Vec<Vec<i64>>>::try_from(tokens)?
                    .into_iter()
                    .map(of_clip)
                    .collect::<Vec<Vec<Action>>>(),
            )
        };
        let (drawn, real, mut random) = (by_clip(drawn)?, by_clip(real)?, self.dice(2, 1.0).random);
        let (mut sums, size) = ([0.0; 3], ACTIONS_IN_A_DRAW.min(count / 2 * frames as usize));
        for _ in 0..DRAWS {
            let mut order: Vec<usize> = (0..count).collect();
            order.shuffle(&mut random);
            let (ours, theirs) = order.split_at(count / 2);
            let mut sample = |all: &[Vec<Action>], clips: &[usize]| {
                let pool: Vec<&Action> = clips.iter().flat_map(|&clip| &all[clip]).collect();
                pool.sample(&mut random, size).map(|&action| action.clone()).collect::<Vec<_>>()
            };
            let (players, model, others) =
                (sample(&real, theirs), sample(&drawn, ours), sample(&real, ours));
            let by_chance =
                |_| values.iter().map(|slot| slot[random.random_range(0..slot.len())]).collect();
            for (sum, rival) in
                sums.iter_mut().zip([model, others, (0..size).map(by_chance).collect()])
            {
                *sum += wasserstein(&rival, &players)? / DRAWS as f64;
            }
        }
        Ok(Some(Beside::of(sums)))
    }
}

/// Exactly, for as many of each: the least mean Euclidean distance of any pairing.
fn wasserstein(first: &[Action], second: &[Action]) -> Result<f64> {
    let apart = |a: &Action, b: &Action| {
        a.iter().zip(b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>().sqrt()
    };
    let costs: Vec<f64> =
        first.iter().flat_map(|a| second.iter().map(move |b| apart(a, b))).collect();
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
        let of =
            |points: &[[f32; 2]]| points.iter().map(|point| point.to_vec()).collect::<Vec<_>>();
        let distance = |a: &[[f32; 2]], b: &[[f32; 2]]| wasserstein(&of(a), &of(b)).unwrap();
        assert_eq!(distance(&[[0.0, 1.0], [2.0, 0.0]], &[[2.0, 0.0], [0.0, 1.0]]), 0.0);
        assert_eq!(distance(&[[0.0, 0.0], [9.0, 1.0]], &[[12.0, 5.0], [3.0, 4.0]]), 5.0);
        assert_eq!(distance(&[[0.0, 0.0], [3.0, 0.0]], &[[2.0, 0.0], [5.0, 0.0]]), 2.0);
        // A key that is down in a quarter of the steps, against three quarters.
        let held = |count| [0, 1, 2, 3].map(|step| [f32::from(step < count), 0.0]);
        assert_eq!(distance(&held(1), &held(3)), 0.5);
    }
}
