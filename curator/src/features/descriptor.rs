//! What a picture looks like, in few enough bytes to keep.

use playtrace_media::Picture;
use serde::{Deserialize, Serialize};

use crate::features::motion::MEASURED;

const CELL: usize = 7;
const CELLS: usize = MEASURED.width as usize / CELL;

/// For cells of 7 pixels square: the mean luma, the mean edge, then the mean of each chroma.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Look(#[serde(with = "serde_bytes")] Vec<u8>);

impl Look {
    pub const BYTES: usize = 2 * CELLS * CELLS + CELLS * CELLS / 2;

    pub fn of(measured: &Picture) -> Self {
        let [(luma, _), (u, _), (v, _)] = measured.planes();
        let mut edges: Vec<u8> =
            luma.iter().zip(&luma[1..]).map(|(a, b)| a.abs_diff(*b).saturating_mul(2)).collect();
        edges.push(0);
        let mut bytes = Vec::with_capacity(Self::BYTES);
        [luma, &edges, u, v].into_iter().for_each(|plane| add_cell_means(plane, &mut bytes));
        Self(bytes)
    }

    /// Cut or padded to their proper number, whatever a file held.
    pub fn features(&self) -> [f32; Self::BYTES] {
        std::array::from_fn(|index| self.0.get(index).map_or(0.0, |&byte| f32::from(byte)))
    }

    /// Whether no cell has anything to see. A few bright pixels on black make a cell's edge.
    pub fn is_black(&self) -> bool {
        const MAX_LUMA: u8 = 20;
        const MAX_EDGE: u8 = 2;
        let mut planes = self.0.chunks(CELLS * CELLS);
        [MAX_LUMA, MAX_EDGE]
            .into_iter()
            .all(|limit| planes.next().is_some_and(|cells| cells.iter().all(|&cell| cell <= limit)))
    }

    /// A bit for each of 64 places: whether it is brighter than its neighbour.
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
        let mut columns = [0_u16; MEASURED.width as usize];
        for row in rows.chunks_exact(side) {
            columns.iter_mut().zip(row).for_each(|(sum, &pixel)| *sum += u16::from(pixel));
        }
        let cells = columns[..side].as_chunks::<CELL>().0.iter();
        means.extend(cells.map(|cell| (cell.iter().sum::<u16>() / (CELL * CELL) as u16) as u8));
    }
}
