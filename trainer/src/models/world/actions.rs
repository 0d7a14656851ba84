//! The action tokenizer. What is done between two frames becomes one token for each slot: each axis
//! of the mouse and the pad, and each key.

use playtrace_loader::{ActionLayout, Dataset, MOTION_AXES, Position, Span, Windows};
use playtrace_schemas::{Mode, protocol::policy::Input};
use serde::{Deserialize, Serialize};

/// Bins are fitted to at most this many frames, evenly spread.
const MAX_FRAMES: usize = 1 << 18;
/// A stick that is left alone stays within this, and its drift deserves no bins.
const RESTING_STICK: f32 = 0.1;
const UP_AND_DOWN: [f32; 2] = [-1.0, 1.0];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActionTokenizer {
    /// The number of steps from one frame to the next.
    pub stride: usize,
    pub layout: ActionLayout,
    /// For each axis, the value of each of its tokens in ascending order. A value takes the
    /// nearest.
    bins: Vec<Vec<f32>>,
    /// The sideways axis of the mouse or of the right stick, whichever moves more often in
    /// gameplay.
    turning_axis: usize,
}

impl ActionTokenizer {
    pub fn fit(dataset: &Dataset, spans: &[Span], stride: usize, bins: usize) -> Self {
        let layout = ActionLayout::fit(dataset, spans, false);
        let mut actions = Self { stride, layout, bins: Vec::new(), turning_axis: 0 };
        let frame =
            |start| (actions.raw(dataset, start), dataset.row(start).mode != Some(Mode::Gui));
        let starts = Windows::within(spans, stride).spread(MAX_FRAMES);
        let frames: Vec<_> = starts.into_iter().map(frame).collect();
        (actions.bins, actions.turning_axis) =
            fit_axes(&frames, &actions.layout.axis_names(), bins);
        actions
    }

    pub fn slots(&self) -> usize {
        self.layout.dimensions()
    }

    /// Returns the raw action of the frame that begins at `start`.
    pub fn raw(&self, dataset: &Dataset, start: Position) -> Vec<f32> {
        self.merge(start.onward(self.stride).map(|step| self.layout.raw(dataset, step)))
    }

    /// Merges some steps' raw actions: the sum of the motion, the mean of each axis of the pad, and
    /// every key that was down.
    pub fn merge(&self, steps: impl Iterator<Item = Vec<f32>>) -> Vec<f32> {
        let mut all = self.layout.idle();
        let mut count = 0.0;
        let first_key = self.layout.continuous();
        for step in steps {
            for (slot, (all, own)) in all.iter_mut().zip(step).enumerate() {
                *all = if slot < first_key { *all + own } else { all.max(own) };
            }
            count += 1.0;
        }
        all[MOTION_AXES..first_key].iter_mut().for_each(|axis| *axis /= f32::max(count, 1.0));
        all
    }

    pub fn tokens(&self, raw: &[f32]) -> Vec<i64> {
        let nearest = |(slot, value): (usize, &f32)| {
            let distances = self.bins_of_slot(slot).iter().map(|bin| (bin - value).abs());
            distances.zip(0..).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, token)| token)
        };
        raw.iter().enumerate().map(nearest).collect()
    }

    /// Turns tokens back into input, which has the mouse motion of a whole frame.
    pub fn input(&self, tokens: &[i64]) -> Input {
        let value = |(slot, &token): (usize, &i64)| self.bins_of_slot(slot)[token as usize];
        self.layout.input_of(&tokens.iter().enumerate().map(value).collect::<Vec<_>>())
    }

    /// Returns each slot's tokens as numbers from −1 to 1. A key that is up is 0.
    pub fn values(&self) -> Vec<Vec<f32>> {
        let scaled = |bins: &Vec<f32>| {
            let largest = bins.iter().fold(f32::MIN_POSITIVE, |most, bin| most.max(bin.abs()));
            bins.iter().map(|bin| bin / largest).collect()
        };
        let keys = self.layout.keys.iter().map(|_| vec![0.0, 1.0]);
        self.bins.iter().map(scaled).chain(keys).collect()
    }

    /// Returns the slot that turns the camera, and the size of a middling turn.
    pub fn turning(&self) -> Option<(usize, f32)> {
        let bins = self.bins.get(self.turning_axis)?;
        let sizes = &bins[bins.partition_point(|bin| *bin <= 0.0)..];
        Some((self.turning_axis, *sizes.get(sizes.len() / 2)?))
    }

    fn bins_of_slot(&self, slot: usize) -> &[f32] {
        self.bins.get(slot).map_or(&UP_AND_DOWN, Vec::as_slice)
    }
}

/// Fits each axis's bins and finds the axis that turns, from raw actions and whether each is
/// gameplay.
fn fit_axes(frames: &[(Vec<f32>, bool)], pad: &[String], bins: usize) -> (Vec<Vec<f32>>, usize) {
    let moves = |axis: usize| {
        let threshold = if axis < MOTION_AXES { 0.0 } else { RESTING_STICK };
        let all = frames.iter().map(move |(raw, is_gameplay)| (raw[axis], *is_gameplay));
        all.filter(move |(value, _)| value.abs() > threshold)
    };
    let in_gameplay = |axis| moves(axis).filter(|(_, is_gameplay)| *is_gameplay).count();
    let stick = pad.iter().position(|name| name == "right_x").map(|at| MOTION_AXES + at);
    let axis_bins = |axis| quantiles(moves(axis).map(|(value, _)| value), bins);
    let turning_axis = stick.filter(|&stick| in_gameplay(stick) > in_gameplay(0)).unwrap_or(0);
    ((0..MOTION_AXES + pad.len()).map(axis_bins).collect(), turning_axis)
}

/// Returns zero, and with both signs the middles of equal shares of the other sizes.
fn quantiles(values: impl Iterator<Item = f32>, bins: usize) -> Vec<f32> {
    let mut sizes: Vec<f32> = values.map(f32::abs).filter(|size| *size > 0.0).collect();
    sizes.sort_by(f32::total_cmp);
    let shares = bins / 2;
    let middles =
        (0..shares).filter_map(|share| sizes.get((2 * share + 1) * sizes.len() / (2 * shares)));
    let mut bins: Vec<f32> = middles.flat_map(|&size| [-size, size]).chain([0.0]).collect();
    bins.sort_by(f32::total_cmp);
    bins.dedup();
    bins
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bins_follow_the_sizes_that_there_are_and_rest_has_its_own() {
        let moves = (1..=100).map(|size| size as f32).chain([0.0; 500]);
        assert_eq!(quantiles(moves, 5), [-76.0, -26.0, 0.0, 26.0, 76.0]);
        assert_eq!(quantiles([-4.0; 9].into_iter(), 11), [-4.0, 0.0, 4.0]);
        assert_eq!(quantiles([0.0; 9].into_iter(), 11), [0.0]);
    }

    #[test]
    fn neither_a_drifting_stick_nor_a_mouse_in_menus_is_taken_for_turning() {
        let fit = |play: &[([f32; 3], bool, usize)]| {
            let frames =
                play.iter().flat_map(|&(raw, mode, count)| vec![(raw.to_vec(), mode); count]);
            fit_axes(&frames.collect::<Vec<_>>(), &["right_x".into()], 3)
        };
        let [drift, bump] = [([0.0, 0.0, 0.02], true, 60), ([7.0, 0.0, 0.0], true, 1)];
        let (bins, axis) =
            fit(&[drift, bump, ([9.0, 0.0, 0.0], false, 30), ([0.0, 0.0, -0.6], true, 9)]);
        assert_eq!((&bins[2][..], axis), (&[-0.6, 0.0, 0.6][..], 2));
        assert_eq!(fit(&[drift, bump]).1, 0);
    }
}
