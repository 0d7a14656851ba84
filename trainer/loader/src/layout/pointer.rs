//! Tells from the steps whether a game is played with a pointer, and how fast that pointer is.

use playtrace_schemas::{
    Mode,
    corpus::InputSource,
    limits::SIDE,
    protocol::pointer::{MIN_COUNTS, is_pointer_game},
};

use crate::{Dataset, Span};

/// Speed is measured over this many steps, because the position lags the mouse.
const BLOCK_STEPS: usize = 8;
/// A pointer that needs more counts than this to cross the picture is being held in place.
const MAX_COUNTS_ACROSS: f32 = 2.0 * SIDE as f32;

/// Returns the mouse counts that take the pointer across the picture and down it, or `None` if
/// `spans` are not played with a pointer.
pub fn counts_across(dataset: &Dataset, spans: &[Span]) -> Option<[f32; 2]> {
    let mut gameplay = 0;
    let mut moving = 0;
    let mut ratios = [Vec::new(), Vec::new()];
    for span in spans {
        let episode = &dataset.episodes[span.episode];
        let is_logged = |step: &usize| episode.rows[*step].input == InputSource::Logged;
        let logged = span.steps.clone().filter(is_logged);
        for step in logged.filter(|&step| episode.rows[step].mode != Some(Mode::Gui)) {
            gameplay += 1;
            let ends = episode.pointer(step).zip(episode.pointer(step + 1));
            moving += u64::from(ends.is_some_and(|(from, to)| from != to));
        }
        let starts = span.steps.clone().step_by(BLOCK_STEPS);
        for (start, end) in starts.clone().zip(starts.skip(1)).filter(|(start, _)| is_logged(start))
        {
            let Some((from, to)) = episode.pointer(start).zip(episode.pointer(end)) else {
                continue;
            };
            for (axis, ratios) in ratios.iter_mut().enumerate() {
                let counts: f32 = episode.rows[start..end].iter().map(|row| row.motion[axis]).sum();
                if counts.abs() >= MIN_COUNTS {
                    ratios.push((counts / (to[axis] - from[axis])).abs());
                }
            }
        }
    }
    if !is_pointer_game(moving, gameplay) {
        return None;
    }
    let [across, down] = ratios.map(|mut ratios| {
        ratios.sort_by(f32::total_cmp);
        ratios.get(ratios.len() / 2).copied().filter(|&counts| counts <= MAX_COUNTS_ACROSS)
    });
    // A paddle moves along one axis only.
    Some([across.or(down)?, down.or(across)?])
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::corpus::Split;

    use super::*;
    use crate::StateLayout;

    /// The mouse goes 4 counts to the right in each step, and `x` places a step's pointer.
    fn dataset(modes: &str, x: impl Fn(usize) -> Option<f64>) -> Dataset {
        let mut dataset = Dataset::sketched(&[(Split::Train, modes)]);
        let episode = &mut dataset.episodes[0];
        for step in 0..modes.len() {
            episode.rows[step].motion[0] = 4.0;
            episode.set_pointer(step, x(step).map(|x| [x, 0.5]));
        }
        dataset
    }

    fn fit(dataset: &Dataset) -> Option<[f32; 2]> {
        counts_across(dataset, &Vec::from_iter(dataset.spans()))
    }

    #[test]
    fn only_a_pointer_that_moves_in_gameplay_makes_a_pointer_game() {
        let modes = ".".repeat(40) + &"G".repeat(24);
        let moving = |step: usize| Some(step as f64 / 128.0);
        assert_eq!(fit(&dataset(&modes, moving)), Some([512.0; 2]));
        assert_eq!(fit(&dataset(&"G".repeat(64), moving)), Some([512.0; 2]));
        assert_eq!(fit(&dataset(&modes, |step| moving(step).filter(|_| step >= 39))), None);
        assert_eq!(fit(&dataset(&modes, |step| moving(step.max(40)))), None);
        assert_eq!(fit(&dataset(&modes, |step| Some(0.5 + (step % 2) as f64 / 128.0))), None);
    }

    #[test]
    fn the_state_has_the_position_where_it_is_known() {
        let dataset = dataset("..", |step| (step == 0).then_some(0.75));
        let layout = StateLayout::default().with_pointer();
        let state = |step| layout.of_step(&dataset, crate::Position { episode: 0, step });
        assert_eq!(state(0), layout.encode([].into_iter(), Some([0.75, 0.5])));
        assert_eq!((&state(0)[..2], state(0).len()), (&[1.0, 0.5][..], layout.features().len()));
        assert!(state(1).iter().all(|&value| value == 0.0) && layout.slots().is_empty());
    }
}
