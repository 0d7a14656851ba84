//! Steps at one rate into steps at another, for sources that come in steps.

use playtrace_schemas::{
    Rate,
    corpus::{Step, flag},
};

use crate::step_parts::{add_input, unite, without_input};

/// Resamples one episode. Each new step comes with the index of the old one whose picture it has.
///
/// Motion is shared out by overlap, so its sum stays the same.
pub fn resample(steps: &[Step], from: Rate, to: Rate) -> impl Iterator<Item = (usize, Step)> {
    // In units of 1 / (from × to) seconds, both kinds of step have whole lengths.
    let (old_length, new_length) = (to.per_second() as usize, from.per_second() as usize);
    let total = steps.len() * old_length;
    (0..total.div_ceil(new_length)).map(move |index| {
        let span = index * new_length..(index + 1) * new_length;
        let shown = span.start / old_length;
        let mut step = without_input(&steps[shown]);
        step.t_ns = steps[0].t_ns + to.start_ns(index as i64);
        for (old, source) in
            steps.iter().enumerate().take(span.end.div_ceil(old_length)).skip(shown)
        {
            let (start, end) = (old * old_length, (old + 1) * old_length);
            let overlap = end.min(span.end) - start.max(span.start);
            let share_of = |length: usize| overlap as f64 / length as f64;
            add_input(&mut step, source, share_of(old_length), share_of(new_length));
            unite(&mut step.flags, &source.flags);
            if span.contains(&start) {
                unite(&mut step.pressed, &source.pressed);
                unite(&mut step.marks, &source.marks);
            }
            if span.contains(&(end - 1)) {
                unite(&mut step.released, &source.released);
            }
        }
        if span.end > total {
            step.flags.push(flag::PARTIAL.into());
        }
        (shown, step)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Seven steps at 20 Hz, with a tap in the fourth.
    fn resampled(to: u16) -> Vec<(usize, Step)> {
        let step = |index: i64| {
            let tap = if index == 3 { vec!["KeyE".to_owned()] } else { Vec::new() };
            Step {
                t_ns: Rate::hz(20).start_ns(index),
                mouse_dx: index as f64,
                keys: tap.clone(),
                pressed: tap.clone(),
                released: tap,
                ..Step::default()
            }
        };
        resample(&(0..7).map(step).collect::<Vec<_>>(), Rate::hz(20), Rate::hz(to)).collect()
    }

    #[test]
    fn motion_and_taps_survive_any_rate_and_never_show_in_their_own_picture() {
        for rate in [1, 7, 10, 20, 30, 35, 60] {
            let steps = resampled(rate);
            let total = |of: fn(&Step) -> f64| steps.iter().map(|(_, step)| of(step)).sum::<f64>();
            assert!((total(|step| step.mouse_dx) - 21.0).abs() < 1e-9, "{rate}");
            assert_eq!(total(|step| step.pressed.len() as f64), 1.0, "{rate}");
            assert_eq!(total(|step| step.released.len() as f64), 1.0, "{rate}");
            assert!(
                steps.iter().all(|(shown, step)| step.keys.is_empty() || *shown <= 3),
                "{rate}"
            );
        }
    }

    #[test]
    fn halving_the_rate_merges_pairs() {
        let steps = resampled(10);
        let merged: Vec<_> = steps.iter().map(|(shown, step)| (*shown, step.mouse_dx)).collect();
        assert_eq!(merged, [(0, 1.0), (2, 5.0), (4, 9.0), (6, 6.0)]);
        assert_eq!(steps[3].1.flags, [flag::PARTIAL]);
    }
}
