//! The best path through two states.

/// Scores by the state before and the state after. Gameplay is 0, and GUI is 1.
pub type Switch = [[f32; 2]; 2];

/// Most episodes begin in play.
const START_IN_GUI: f32 = -1.5;

/// For each step, the best path with GUI there less the best with gameplay there. The signs are
/// thus the best path, and the sizes say how narrowly it won.
pub fn margins(votes: &[f32], switches: &[Switch]) -> Vec<f32> {
    let mut margins = Vec::with_capacity(votes.len());
    for (vote, [from_play, from_gui]) in votes.iter().zip(switches) {
        let best = |before: f32, to: usize| from_play[to].max(before + from_gui[to]);
        margins.push(
            vote + margins.last().map_or(START_IN_GUI, |&before| best(before, 1) - best(before, 0)),
        );
    }
    let mut ahead = 0.0;
    for ((margin, vote), switch) in margins.iter_mut().zip(votes).zip(switches).rev() {
        *margin += ahead;
        let best = |from: usize| switch[from][0].max(switch[from][1] + vote + ahead);
        ahead = best(1) - best(0);
    }
    margins
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn margins_are_those_that_trying_every_path_gives() {
        const STEPS: usize = 7;
        for seed in 0..50 {
            let mut random = StdRng::seed_from_u64(seed);
            let mut score = || random.random_range(-5.0..5.0);
            let votes = [(); STEPS].map(|()| score());
            let switches = [(); STEPS].map(|()| [[score(), score()], [score(), score()]]);
            let state = |path: usize, step: usize| path >> step & 1;
            let total = |path| {
                let voted: f32 =
                    (0..STEPS).map(|step| votes[step] * state(path, step) as f32).sum();
                let switched: f32 = (1..STEPS)
                    .map(|step| switches[step][state(path, step - 1)][state(path, step)])
                    .sum();
                START_IN_GUI * state(path, 0) as f32 + voted + switched
            };
            for (step, margin) in margins(&votes, &switches).into_iter().enumerate() {
                let best = |wanted| {
                    (0..1 << STEPS)
                        .filter(|&path| state(path, step) == wanted)
                        .map(total)
                        .fold(f32::MIN, f32::max)
                };
                assert!((margin - (best(1) - best(0))).abs() < 1e-3, "seed {seed}");
            }
        }
    }
}
