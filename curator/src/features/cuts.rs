//! Finds the hard cuts in a video that someone has edited.
//!
//! A jump is a step at which the picture is replaced: its edges are not found again at any shift, and
//! it changes more than the steps near it do. A flick of the camera only shifts the edges, and a flash
//! or a tint keeps them. A jump is a cut unless the old picture comes back, as it does after a menu.

use std::{array::from_fn, ops::Range};

use anyhow::Result;
use playtrace_media::{Picture, halve_plane};
use playtrace_schemas::{Rate, Size};

use super::motion::MotionFeatures;

/// Pictures are compared at the size of this thumbnail's chroma.
pub const THUMBNAIL: Size = Size::new(2 * SIDE as u32, 2 * SIDE as u32);
const SIDE: usize = 32;
/// The other rows tend to hold the HUD, whose edges stay across a cut within one game.
const ROWS: Range<usize> = 3..26;
const WIDTH: usize = SIDE - 2;
const HEIGHT: usize = ROWS.end - ROWS.start;
const MAX_SHIFT: [isize; 2] = [14, 5];
/// This is added to a picture's energy, so that two plain pictures do not match by their noise.
const NOISE_ENERGY: f32 = 40.0;
/// A histogram's bins are so many levels wide in luma and in the two planes of chroma.
const BIN_WIDTHS: [usize; 3] = [8, 4, 4];

/// A jump changes luma by this many levels on average, and by more than any step this near to it.
const MIN_JUMP_CHANGE: f32 = 4.0;
const NEAR_SECONDS: f32 = 0.15;
/// A picture has come back if its edges are this similar, and its colours are this close.
const MIN_RESUMED_SIMILARITY: f32 = 0.5;
const MAX_RESUMED_COLOUR_DISTANCE: f32 = 0.3;
/// An interruption lasts at most this long, and its picture moves for only a little of that time.
const MAX_INTERRUPTION_SECONDS: f32 = 120.0;
const MAX_MOVING_SECONDS: f32 = 2.0;
const MIN_MOVING_CHANGE: f32 = 1.5;

/// Returns the steps of an episode that follow a cut. `motions` has an item for each step, and
/// `thumbnail` is called for some of them.
pub fn find(
    motions: &[MotionFeatures],
    rate: Rate,
    mut thumbnail: impl FnMut(usize) -> Result<Picture>,
) -> Result<Vec<usize>> {
    let steps_in = |seconds: f32| (seconds * rate.per_second() as f32).round().max(1.0) as usize;
    let around = |step: usize, seconds: f32| {
        let reach = steps_in(seconds);
        [step.saturating_sub(reach).max(1)..step, step + 1..motions.len().min(step + reach + 1)]
    };
    let change = |step: usize| motions[step].change;
    let mut signature = |step: usize| thumbnail(step).map(|picture| Signature::new(&picture));
    let mut jumps = Vec::new();
    let mut interruptions = Vec::new();
    for step in (1..motions.len()).filter(|&step| change(step) >= MIN_JUMP_CHANGE) {
        let near = around(step, NEAR_SECONDS).into_iter().flatten();
        let busiest = near.max_by(|&a, &b| change(a).total_cmp(&change(b)));
        let Some(busiest) = busiest.filter(|&own| change(own) <= change(step)) else { continue };
        let (before, after) = (signature(step - 1)?, signature(step)?);
        let usual = signature(busiest - 1)?.compare(&signature(busiest)?);
        if !is_jump(before.compare(&after), usual, (change(step) + 1.0) / (change(busiest) + 1.0)) {
            continue;
        }
        jumps.push(step);

        // A menu that opens or closes gradually has a jump at only one end, so look both ways.
        let [earlier, later] = around(step, MAX_INTERRUPTION_SECONDS);
        let is_moving = |other: &usize| change(*other) >= MIN_MOVING_CHANGE;
        for end in later.filter(is_moving).take(steps_in(MAX_MOVING_SECONDS)) {
            if before.compare(&signature(end)?).is_resumed() {
                interruptions.push(step..=end);
                break;
            }
        }
        for start in earlier.rev().filter(is_moving).take(steps_in(MAX_MOVING_SECONDS)) {
            if signature(start - 1)?.compare(&after).is_resumed() {
                interruptions.push(start..=step);
                break;
            }
        }
    }
    jumps.retain(|step| !interruptions.iter().any(|steps| steps.contains(step)));
    Ok(jumps)
}

/// Weighs a step against the busiest step near it, whose comparison is `usual`. The weights come from
/// a logistic regression on spliced and unspliced play, with the bias moved to make false cuts rarer.
fn is_jump(own: Comparison, usual: Comparison, change_ratio: f32) -> bool {
    let edges = 6.0 * usual.similarity - 35.0 * own.similarity;
    let colours = 10.0 * own.colour_distance - 3.0 * usual.colour_distance;
    // A plain picture that fades has no edges and new colours at every step.
    let stands_out = change_ratio > 1.5 || own.similarity + 0.05 < usual.similarity;
    stands_out && edges + colours + 4.5 * change_ratio.ln() > 1.0
}

#[derive(Clone, Copy)]
struct Comparison {
    /// The highest correlation of the two pictures' edges at any shift, from 0 to 1.
    similarity: f32,
    /// The share of the histograms that the two pictures do not have in common.
    colour_distance: f32,
}

impl Comparison {
    fn is_resumed(self) -> bool {
        self.similarity > MIN_RESUMED_SIMILARITY
            && self.colour_distance < MAX_RESUMED_COLOUR_DISTANCE
    }
}

struct Signature {
    /// Each row's horizontal and vertical gradients of luma.
    edges: [[[f32; WIDTH]; 2]; HEIGHT],
    /// A histogram of each plane's upper half and of its lower half. Together they sum to 1.
    colours: [[f32; 65]; 6],
}

impl Signature {
    fn new(thumbnail: &Picture) -> Self {
        let [(full, _), (blue, _), (red, _)] = thumbnail.planes();
        let mut luma = [0; SIDE * SIDE];
        halve_plane(full, &mut luma, SIDE);
        let rows = luma.as_chunks::<SIDE>().0;
        // The square root keeps one strong edge from outweighing all the others.
        let edge = |from: u8, to: u8| {
            let gradient = f32::from(to) - f32::from(from);
            (gradient.abs() - 1.0).max(0.0).sqrt().copysign(gradient)
        };
        let edges = from_fn(|row| {
            let y = ROWS.start + row;
            let down: [f32; WIDTH] = from_fn(|x| edge(rows[y - 1][x + 1], rows[y + 1][x + 1]));
            // Every view has a horizon, so an edge that runs right across says little.
            let mean = down.iter().sum::<f32>() / WIDTH as f32;
            [from_fn(|x| edge(rows[y][x], rows[y][x + 2])), down.map(|edge| edge - mean)]
        });

        let mut colours = [[0.0; 65]; 6];
        let halves =
            [&luma[..], blue, red].into_iter().flat_map(|plane| plane.chunks(luma.len() / 2));
        for (index, half) in halves.enumerate() {
            let width = BIN_WIDTHS[index / 2];
            let unit = 1.0 / (3 * luma.len() * width) as f32;
            // A level is shared between two bins, so that a slight change of it moves little.
            for level in half.iter().map(|&level| usize::from(level)) {
                colours[index][level / width] += unit * (width - level % width) as f32;
                colours[index][level / width + 1] += unit * (level % width) as f32;
            }
        }
        Self { edges, colours }
    }

    fn compare(&self, other: &Self) -> Comparison {
        let [across, down] = MAX_SHIFT;
        let shifts = (-down..=down).flat_map(|dy| (-across..=across).map(move |dx| [dx, dy]));
        let bins = self.colours.as_flattened().iter().zip(other.colours.as_flattened());
        Comparison {
            similarity: shifts.map(|shift| self.correlation(other, shift)).fold(0.0, f32::max),
            colour_distance: bins.map(|(a, b)| (a - b).abs()).sum::<f32>() / 2.0,
        }
    }

    /// Returns the normalised cross-correlation, scaled down as a small overlap can match by chance.
    fn correlation(&self, other: &Self, [dx, dy]: [isize; 2]) -> f32 {
        let skipped = |shift: isize| shift.max(0) as usize;
        let mut product = 0.0;
        let mut energies = [NOISE_ENERGY; 2];
        let rows = self.edges[skipped(dy)..].as_flattened().iter();
        for (ours, theirs) in rows.zip(other.edges[skipped(-dy)..].as_flattened()) {
            for (a, b) in ours[skipped(dx)..].iter().zip(&theirs[skipped(-dx)..]) {
                product += a * b;
                energies = [energies[0] + a * a, energies[1] + b * b];
            }
        }
        let overlap = (WIDTH - dx.unsigned_abs()) * (HEIGHT - dy.unsigned_abs());
        product * (overlap as f32 / (WIDTH * HEIGHT) as f32 / (energies[0] * energies[1])).sqrt()
    }
}
