//! Describes what a picture looks like, in few enough bytes to store.

use playtrace_media::Picture;
use serde::{Deserialize, Serialize};

use crate::features::motion::ANALYSIS_SIZE;

const CELL: usize = 7;
const CELLS: usize = ANALYSIS_SIZE.width as usize / CELL;

/// For each cell of 7 pixels square, it holds the mean luma, edge strength, U and V, by plane.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameDescriptor(#[serde(with = "serde_bytes")] Vec<u8>);

impl FrameDescriptor {
    pub const BYTES: usize = 2 * CELLS * CELLS + CELLS * CELLS / 2;

    pub fn new(thumbnail: &Picture) -> Self {
        let [(luma, _), (u, _), (v, _)] = thumbnail.planes();
        let mut edges: Vec<u8> =
            luma.iter().zip(&luma[1..]).map(|(a, b)| a.abs_diff(*b).saturating_mul(2)).collect();
        edges.push(0);
        let mut bytes = Vec::with_capacity(Self::BYTES);
        [luma, &edges, u, v].into_iter().for_each(|plane| add_cell_means(plane, &mut bytes));
        Self(bytes)
    }

    /// Returns the bytes as floats, cut or padded to their proper number whatever a file held.
    pub fn features(&self) -> [f32; Self::BYTES] {
        std::array::from_fn(|index| self.0.get(index).map_or(0.0, |&byte| f32::from(byte)))
    }

    /// Returns whether no cell has anything to see. A few bright pixels on black make an edge.
    pub fn is_black(&self) -> bool {
        const MAX_LUMA: u8 = 20;
        const MAX_EDGE: u8 = 2;
        let mut planes = self.0.chunks(CELLS * CELLS);
        let mut is_within =
            |max| planes.next().is_some_and(|cells| cells.iter().max() <= Some(&max));
        is_within(MAX_LUMA) && is_within(MAX_EDGE)
    }

    /// Returns a perceptual hash: for each of 64 places, whether it is brighter than the next.
    pub fn signature(&self) -> u64 {
        let bit = |place: usize| {
            let at = 2 * CELLS * (place / 8) + 2 * (place % 8);
            let column = |at: usize| u16::from(self.0[at]) + u16::from(self.0[at + CELLS]);
            // With the margin, a plain area's bits do not follow the codec's noise.
            u64::from(column(at) > column(at + 1) + 2) << place
        };
        (0..64).map(bit).sum()
    }
}

fn add_cell_means(plane: &[u8], means: &mut Vec<u8>) {
    let side = plane.len().isqrt();
    for rows in plane.chunks_exact(CELL * side) {
        let mut columns = [0_u16; ANALYSIS_SIZE.width as usize];
        for row in rows.chunks_exact(side) {
            columns.iter_mut().zip(row).for_each(|(sum, &pixel)| *sum += u16::from(pixel));
        }
        let cells = columns[..side].as_chunks::<CELL>().0.iter();
        means.extend(cells.map(|cell| (cell.iter().sum::<u16>() / (CELL * CELL) as u16) as u8));
    }
}
