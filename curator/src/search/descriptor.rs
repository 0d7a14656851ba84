//! Describes a picture in few enough bytes to compare a million of them, and compares two.

use std::array::from_fn;

use crate::features::descriptor::{CELLS, FrameDescriptor, Plane};

const GRID: usize = 8;
const GRID_CELLS: usize = GRID * GRID;
const CHROMA_GRID: usize = 4;
const CHROMA_CELLS: usize = CHROMA_GRID * CHROMA_GRID;
pub const BYTES: usize = 2 * GRID_CELLS + 2 * CHROMA_CELLS;
/// A larger difference in one byte counts as no more than this. A panel thus matches itself,
/// whatever the world beside it shows.
const MAX_DIFFERENCE: u8 = 32;
/// A byte that counts in full has this weight.
const FULL_WEIGHT: f32 = 200.0;

/// The luma and the edges of 8 by 8 cells, and then the U and the V of 4 by 4 cells. It uses only
/// what the evidence of every version of a corpus has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CompactDescriptor(pub [u8; BYTES]);

impl CompactDescriptor {
    pub fn new(descriptor: &FrameDescriptor) -> Self {
        let picture = descriptor.appearance();
        // The root keeps faint text on a plain panel from being drowned by a busy world.
        let edges = means::<GRID_CELLS>(&picture.edges[0]).map(|mean| 8.0 * mean.sqrt());
        let chroma = |plane| means::<CHROMA_CELLS>(plane).map(|mean| 2.0 * mean - 128.0);
        let values = means::<GRID_CELLS>(&picture.luma).into_iter().chain(edges);
        let mut values = values.chain(chroma(&picture.u)).chain(chroma(&picture.v));
        Self(from_fn(|_| values.next().unwrap_or_default().round() as u8))
    }

    /// Returns the sum of the bytes' differences, in which a glaring patch counts in full.
    pub fn distance(&self, other: &Self) -> u32 {
        self.0.iter().zip(&other.0).map(|(a, b)| u32::from(a.abs_diff(*b))).sum()
    }
}

/// A picture to look for.
#[derive(Clone)]
pub struct Template {
    descriptor: CompactDescriptor,
    /// How much each byte's difference counts. A byte with 0 is ignored.
    weights: [u8; BYTES],
    total: f32,
}

impl Template {
    pub fn new(descriptor: CompactDescriptor) -> Self {
        Self::with_weights(descriptor, [1; BYTES])
    }

    /// Ignores the edges, which a very small picture has lost.
    pub fn blurred(descriptor: CompactDescriptor) -> Self {
        let mut weights = [1; BYTES];
        weights[GRID_CELLS..2 * GRID_CELLS].fill(0);
        Self::with_weights(descriptor, weights)
    }

    /// Lets each byte that is not ignored count by its `importance`, which is about 0 to 1.
    pub fn focused(&self, importance: &[f32; BYTES]) -> Self {
        let weight = |at: usize| self.weights[at].min(1) * (FULL_WEIGHT * importance[at]) as u8;
        Self::with_weights(self.descriptor, from_fn(weight))
    }

    fn with_weights(descriptor: CompactDescriptor, weights: [u8; BYTES]) -> Self {
        let total = weights.iter().map(|&weight| f32::from(weight)).sum::<f32>();
        Self { descriptor, weights, total: total * f32::from(MAX_DIFFERENCE) }
    }

    /// Returns the share of the picture that matches, from 0 to 1.
    pub fn similarity(&self, other: &CompactDescriptor) -> f32 {
        let differences = self.differences(other);
        let weighted = differences.iter().zip(&self.weights);
        let sum: i32 = weighted.map(|(&own, &weight)| i32::from(own) * i32::from(weight)).sum();
        1.0 - sum as f32 / self.total
    }

    /// Returns how well each byte matches, from 0 to 1.
    pub fn matches(&self, other: &CompactDescriptor) -> [f32; BYTES] {
        self.differences(other).map(|own| 1.0 - f32::from(own) / f32::from(MAX_DIFFERENCE))
    }

    fn differences(&self, other: &CompactDescriptor) -> [u8; BYTES] {
        let mut differences = other.0;
        for (byte, own) in differences.iter_mut().zip(&self.descriptor.0) {
            *byte = byte.abs_diff(*own).min(MAX_DIFFERENCE);
        }
        differences
    }
}

/// Averages a plane over a square grid of `N` cells.
fn means<const N: usize>(plane: &Plane) -> [f32; N] {
    let grid = N.isqrt();
    let block = CELLS / grid;
    from_fn(|cell| {
        let rows = plane.chunks_exact(CELLS).skip(cell / grid * block).take(block);
        let values = rows.flat_map(|row| &row[cell % grid * block..][..block]);
        f32::from(values.map(|&value| u16::from(value)).sum::<u16>()) / (block * block) as f32
    })
}
