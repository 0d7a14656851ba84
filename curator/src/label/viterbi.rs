//! The Viterbi algorithm for two states, run forward and backward to give each step a margin.

/// A step's transition scores, indexed by `[from][to]`. Gameplay is 0, and GUI is 1.
pub type Transitions = [[f32; 2]; 2];

/// Returns, for each step, the score of the best path with GUI there, less that of the best with
/// gameplay there. The signs are thus the best path, and the sizes say how narrowly it won.
/// `start_in_gui` is the score of beginning in a GUI.
pub fn margins(start_in_gui: f32, emissions: &[f32], transitions: &[Transitions]) -> Vec<f32> {
    let mut margins = Vec::with_capacity(emissions.len());
    for (emission, [from_play, from_gui]) in emissions.iter().zip(transitions) {
        let best = |before: f32, to: usize| from_play[to].max(before + from_gui[to]);
        let forward = margins.last().map(|&before| best(before, 1) - best(before, 0));
        margins.push(emission + forward.unwrap_or(start_in_gui));
    }
    let mut backward = 0.0;
    for ((margin, emission), scores) in margins.iter_mut().zip(emissions).zip(transitions).rev() {
        *margin += backward;
        let best = |from: usize| scores[from][0].max(scores[from][1] + emission + backward);
        backward = best(1) - best(0);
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
        const START_IN_GUI: f32 = -1.5;
        for seed in 0..50 {
            let mut random = StdRng::seed_from_u64(seed);
            let mut score = || random.random_range(-5.0..5.0);
            let emissions = [(); STEPS].map(|()| score());
            let transitions = [(); STEPS].map(|()| [[score(), score()], [score(), score()]]);
            let total = |path: usize| {
                let state = |step: usize| path >> step & 1;
                let emitted = (0..STEPS).map(|step| emissions[step] * state(step) as f32);
                let moved = (1..STEPS).map(|step| transitions[step][state(step - 1)][state(step)]);
                START_IN_GUI * state(0) as f32 + emitted.chain(moved).sum::<f32>()
            };
            for (step, margin) in
                margins(START_IN_GUI, &emissions, &transitions).into_iter().enumerate()
            {
                let paths = |state| (0..1 << STEPS).filter(move |path| path >> step & 1 == state);
                let best = |state| paths(state).map(total).fold(f32::MIN, f32::max);
                assert!((margin - (best(1) - best(0))).abs() < 1e-3, "seed {seed}");
            }
        }
    }
}
