//! Converts steps at one rate into steps at another, for sources that come in steps.

use playtrace_schemas::{
    Rate,
    corpus::{Step, flag},
};

use super::combine::{add_held, add_motion, unite, without_input};

pub struct Resampled {
    /// Each new step comes with the index of the old step whose picture it has.
    pub steps: Vec<(usize, Step)>,
    /// How often a mode that lay within one new step had motion, which then has no step to go to.
    pub lost_motions: usize,
}

/// Resamples one episode. Motion is shared out by overlap, so its sum stays the same.
///
/// A new step has the mode of its picture. Motion from after a change of mode goes to the next
/// step, so that a pointer's travel never becomes a turn of the camera, nor the reverse.
pub fn resample(steps: &[Step], from: Rate, to: Rate) -> Resampled {
    // In units of 1 / (from × to) seconds, both kinds of step have whole lengths.
    let old_length = to.per_second() as usize;
    let new_length = from.per_second() as usize;
    let total = steps.len() * old_length;
    let mut resampled = Resampled { steps: Vec::new(), lost_motions: 0 };
    // Old steps of another mode than the last new step's, each with its share of that step.
    let mut deferred: Vec<(&Step, f64)> = Vec::new();
    for index in 0..total.div_ceil(new_length) {
        let span = index * new_length..(index + 1) * new_length;
        let shown = span.start / old_length;
        let mut step = without_input(&steps[shown]);
        step.t_ns = steps[0].t_ns + to.start_ns(index as i64);
        step.frame_t_ns = step.frame_t_ns.map(|frame_ns| frame_ns.min(step.t_ns));
        for (source, share) in deferred.drain(..) {
            match source.mode == step.mode {
                true => add_motion(&mut step, source, share),
                false => resampled.lost_motions += 1,
            }
        }
        let overlapping = shown..steps.len().min(span.end.div_ceil(old_length));
        for (old, source) in overlapping.clone().zip(&steps[overlapping]) {
            let start = old * old_length;
            let end = (old + 1) * old_length;
            let overlap = end.min(span.end) - start.max(span.start);
            let share_of = |length: usize| overlap as f64 / length as f64;
            add_held(&mut step, source, share_of(new_length));
            step.wheel += source.wheel * share_of(old_length);
            if source.mode == step.mode {
                add_motion(&mut step, source, share_of(old_length));
            } else if has_motion(source) {
                deferred.push((source, share_of(old_length)));
            }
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
        resampled.steps.push((shown, step));
    }
    resampled.lost_motions += deferred.len();
    resampled
}

fn has_motion(step: &Step) -> bool {
    let optional = [step.yaw_deg, step.pitch_deg, step.cursor_dx, step.cursor_dy];
    optional.into_iter().flatten().chain([step.mouse_dx, step.mouse_dy]).any(|moved| moved != 0.0)
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::Mode;

    use super::*;

    /// Resamples seven steps at 20 Hz, with a tap in the fourth.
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
        resample(&(0..7).map(step).collect::<Vec<_>>(), Rate::hz(20), Rate::hz(to)).steps
    }

    #[test]
    fn motion_and_taps_survive_any_rate_and_never_show_in_their_own_picture() {
        for rate in [1, 7, 10, 20, 30, 35, 60] {
            let steps = resampled(rate);
            let total =
                |value: fn(&Step) -> f64| steps.iter().map(|(_, step)| value(step)).sum::<f64>();
            assert!((total(|step| step.mouse_dx) - 21.0).abs() < 1e-9, "{rate}");
            assert_eq!(total(|step| step.pressed.len() as f64), 1.0, "{rate}");
            assert_eq!(total(|step| step.released.len() as f64), 1.0, "{rate}");
            assert!(steps.iter().all(|(old, step)| step.keys.is_empty() || *old <= 3), "{rate}");
        }
    }

    #[test]
    fn motion_stays_in_its_own_mode_at_any_rate() {
        // The camera turns along x, and the pointer travels along y.
        let step = |index: i64| {
            let is_gui = (21..43).contains(&index);
            Step {
                t_ns: Rate::hz(20).start_ns(index),
                mode: Some(Mode::gui_if(is_gui)),
                mouse_dx: f64::from(!is_gui),
                mouse_dy: f64::from(is_gui),
                ..Step::default()
            }
        };
        let steps: Vec<Step> = (0..70).map(step).collect();
        for rate in [1, 3, 7, 10, 20, 30, 35] {
            let resampled = resample(&steps, Rate::hz(20), Rate::hz(rate));
            for (mode, expected) in [(Mode::Gameplay, [48.0, 0.0]), (Mode::Gui, [0.0, 22.0])] {
                let own = || resampled.steps.iter().filter(|(_, step)| step.mode == Some(mode));
                let dx: f64 = own().map(|(_, step)| step.mouse_dx).sum();
                let dy: f64 = own().map(|(_, step)| step.mouse_dy).sum();
                assert_eq!([dx.round(), dy.round()], expected, "{mode:?} at {rate} Hz");
            }
            assert_eq!(resampled.lost_motions, 0);
        }
        let brief = resample(&steps[10..30], Rate::hz(20), Rate::hz(1));
        assert_eq!((brief.steps[0].1.mouse_dy, brief.lost_motions), (0.0, 9));
    }

    #[test]
    fn halving_the_rate_merges_pairs() {
        let steps = resampled(10);
        let merged: Vec<_> = steps.iter().map(|(shown, step)| (*shown, step.mouse_dx)).collect();
        assert_eq!(merged, [(0, 1.0), (2, 5.0), (4, 9.0), (6, 6.0)]);
        assert_eq!(steps[3].1.flags, [flag::PARTIAL]);
    }
}
