//! Describes what a picture looks like, in few enough bytes to store.

use std::array::from_fn;

use playtrace_media::Picture;
use serde::{Deserialize, Serialize};

use crate::features::motion::ANALYSIS_SIZE;

const SIDE: usize = ANALYSIS_SIZE.width as usize;
const CELL: usize = 7;
/// A picture is divided into a grid of so many cells square.
pub const CELLS: usize = SIDE / CELL;
pub const CELL_COUNT: usize = CELLS * CELLS;
/// The length of a descriptor's first four planes, which are all that version 3 of a corpus has.
const TONE_BYTES: usize = 2 * CELL_COUNT + CELL_COUNT / 2;
/// These two are in levels of luma from one pixel to the next.
const MAX_FLAT_GRADIENT: u8 = 2;
const MIN_STROKE_GRADIENT: u8 = 24;

/// One measure of each cell of 7 pixels square, row by row.
pub type Plane = [u8; CELL_COUNT];

/// The planes of [`Appearance`], stored one after another. U and V have a cell for every four.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameDescriptor(#[serde(with = "serde_bytes")] Vec<u8>);

/// A descriptor, unpacked into planes of one size.
#[derive(Clone)]
pub struct Appearance {
    pub luma: Plane,
    pub u: Plane,
    pub v: Plane,
    /// The mean gradient of luma across, and that downwards.
    pub edges: [Plane; 2],
    /// The share of pixels that are like their neighbours, as in a panel.
    pub flat: Plane,
    /// The share of pixels that differ sharply from a neighbour, as in text.
    pub strokes: Plane,
    /// The contrast of the strongest straight line that runs on into the next cell: across, and down.
    pub lines: [Plane; 2],
}

impl Appearance {
    pub const PLANES: usize = 9;

    pub fn from_planes(planes: [Plane; Self::PLANES]) -> Self {
        let [luma, u, v, edges_x, edges_y, flat, strokes, lines_x, lines_y] = planes;
        Self { luma, u, v, edges: [edges_x, edges_y], flat, strokes, lines: [lines_x, lines_y] }
    }

    pub fn planes(&self) -> [&Plane; Self::PLANES] {
        let Self { luma, u, v, edges, flat, strokes, lines } = self;
        [luma, u, v, &edges[0], &edges[1], flat, strokes, &lines[0], &lines[1]]
    }
}

impl From<&[u8]> for FrameDescriptor {
    fn from(stored: &[u8]) -> Self {
        Self(stored.into())
    }
}

impl FrameDescriptor {
    pub fn new(thumbnail: &Picture) -> Self {
        let [(luma, _), (u, _), (v, _)] = thumbnail.planes();
        let edges: Vec<u8> = gradient(luma, 1).iter().map(edge_strength).collect();
        let mut bytes = Vec::new();
        [luma, &edges, u, v].into_iter().for_each(|plane| add_cell_means(plane, &mut bytes));
        Self(bytes).with_structure_of(thumbnail)
    }

    pub fn has_structure(&self) -> bool {
        self.0.len() > TONE_BYTES
    }

    /// Appends the planes that tell panels, text and lines.
    pub fn with_structure_of(mut self, thumbnail: &Picture) -> Self {
        let luma = thumbnail.luma();
        let [across, down] = [1, SIDE].map(|offset| gradient(luma, offset));
        let mut add = |measure: fn(u8, u8) -> u8| {
            let pixel =
                |(x, y): (&i16, &i16)| measure(x.unsigned_abs() as u8, y.unsigned_abs() as u8);
            add_cell_means(&Vec::from_iter(across.iter().zip(&down).map(pixel)), &mut self.0);
        };
        add(|_, y| y.saturating_mul(2));
        add(|x, y| 255 * u8::from(x.saturating_add(y) <= MAX_FLAT_GRADIENT));
        add(|x, y| 255 * u8::from(x.max(y) >= MIN_STROKE_GRADIENT));
        self.0.extend(lines(|along, line| down[line * SIDE + along]));
        let transposed = lines(|along, line| across[along * SIDE + line]);
        self.0.extend((0..CELL_COUNT).map(|at| transposed[at % CELLS * CELLS + at / CELLS]));
        self
    }

    /// Unpacks the planes. Whatever a file's descriptor lacks is 0.
    pub fn appearance(&self) -> Appearance {
        let byte = |index: usize| self.0.get(index).copied().unwrap_or(0);
        let plane = |start: usize| from_fn(|at| byte(start + at));
        let chroma =
            |start| from_fn(|at| byte(start + at / CELLS / 2 * CELLS / 2 + at % CELLS / 2));
        let structure = |index: usize| plane(TONE_BYTES + index * CELL_COUNT);
        Appearance {
            luma: plane(0),
            u: chroma(2 * CELL_COUNT),
            v: chroma(2 * CELL_COUNT + CELL_COUNT / 4),
            edges: [plane(CELL_COUNT), structure(0)],
            flat: structure(1),
            strokes: structure(2),
            lines: [structure(3), structure(4)],
        }
    }

    /// Returns whether no cell has anything to see. A few bright pixels on black make an edge.
    pub fn is_black(&self) -> bool {
        const MAX_LUMA: u8 = 20;
        const MAX_EDGE: u8 = 2;
        let mut planes = self.0.chunks(CELL_COUNT);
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

/// Returns the difference from each pixel to the one `offset` further on.
fn gradient(luma: &[u8], offset: usize) -> Vec<i16> {
    let mut gradient = Vec::with_capacity(luma.len());
    gradient.extend(luma.iter().zip(&luma[offset..]).map(|(&a, &b)| i16::from(b) - i16::from(a)));
    gradient.resize(luma.len(), 0);
    gradient
}

fn edge_strength(gradient: &i16) -> u8 {
    (gradient.unsigned_abs() as u8).saturating_mul(2)
}

/// Finds the lines along which `gradient(along, line)` keeps one sign for two cells or more.
fn lines(gradient: impl Fn(usize, usize) -> i16) -> Plane {
    let mut plane = [0; CELL_COUNT];
    for line in 0..SIDE {
        let contrasts: [u8; CELLS] = from_fn(|cell| {
            let pixels: [i16; CELL] = from_fn(|at| gradient(cell * CELL + at, line));
            let least = pixels.into_iter().fold(i16::MAX, i16::min);
            let most = pixels.into_iter().fold(i16::MIN, i16::max);
            least.max(-most).max(0) as u8
        });
        let row = &mut plane[line / CELL * CELLS..][..CELLS];
        for cell in 1..CELLS {
            let contrast = contrasts[cell - 1].min(contrasts[cell]);
            row[cell - 1] = row[cell - 1].max(contrast);
            row[cell] = row[cell].max(contrast);
        }
    }
    plane
}

fn add_cell_means(plane: &[u8], means: &mut Vec<u8>) {
    let side = plane.len().isqrt();
    for rows in plane.chunks_exact(CELL * side) {
        let mut columns = [0_u16; SIDE];
        for row in rows.chunks_exact(side) {
            columns.iter_mut().zip(row).for_each(|(sum, &pixel)| *sum += u16::from(pixel));
        }
        let cells = columns[..side].as_chunks::<CELL>().0.iter();
        means.extend(cells.map(|cell| (cell.iter().sum::<u16>() / (CELL * CELL) as u16) as u8));
    }
}
