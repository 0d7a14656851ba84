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
const MAX_DIFFERENCE: u8 = 16;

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
    /// The most that each byte's difference counts. A byte with 0 is ignored.
    limits: [u8; BYTES],
    total: f32,
}

impl Template {
    pub fn new(descriptor: CompactDescriptor) -> Self {
        Self::with_limits(descriptor, [MAX_DIFFERENCE; BYTES])
    }

    /// Ignores the edges, which a very small picture has lost.
    pub fn blurred(descriptor: CompactDescriptor) -> Self {
        let mut limits = [MAX_DIFFERENCE; BYTES];
        limits[GRID_CELLS..2 * GRID_CELLS].fill(0);
        Self::with_limits(descriptor, limits)
    }

    fn with_limits(descriptor: CompactDescriptor, limits: [u8; BYTES]) -> Self {
        Self { descriptor, limits, total: limits.iter().map(|&limit| f32::from(limit)).sum() }
    }

    /// Returns the share of the picture that matches, from 0 to 1.
    pub fn similarity(&self, other: &CompactDescriptor) -> f32 {
        let counted: [u8; BYTES] =
            from_fn(|at| self.descriptor.0[at].abs_diff(other.0[at]).min(self.limits[at]));
        1.0 - f32::from(counted.iter().map(|&byte| u16::from(byte)).sum::<u16>()) / self.total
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
