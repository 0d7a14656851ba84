//! Compares a picture with the one before: how far it moved, and how much of it is new.

use playtrace_media::{Picture, halve_plane};
use playtrace_schemas::Size;
use serde::{Deserialize, Serialize};

/// Pictures are measured at this size, whatever the corpus's.
pub const ANALYSIS_SIZE: Size = Size::new(SIDE as u32, SIDE as u32);
const SIDE: usize = 112;
const BLOCK: usize = 8;
const BLOCKS: usize = SIDE / BLOCK;
/// Blocks nearer an edge than this hold the HUD, and the world around a panel.
const MARGIN_BLOCKS: usize = 3;

/// These three are in levels of luma a pixel. A flatter block cannot show that it moved.
const MIN_TEXTURE: f32 = 0.8;
const CODEC_NOISE: f32 = 0.5;
const MIN_SLIDE: f32 = 0.1;

/// The names of these fields are those of the stored columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MotionFeatures {
    /// How far the picture's middle moved, right and down, in pixels at [`ANALYSIS_SIZE`].
    pub shift_x: f32,
    pub shift_y: f32,
    /// The mean change of luma.
    pub change: f32,
    /// The share of the middle's textured blocks that changed.
    pub changed: f32,
    /// The share of all blocks whose change no motion explains.
    pub novel: f32,
    /// The share of the middle's blocks that are textured.
    pub detail: f32,
    /// The factor by which the world at the edges grew brighter, if that is all it did; else 1.
    pub lighting: f32,
    /// The whole middle slid along, which shows even where it is dim and smooth.
    pub slid: bool,
    pub black: bool,
}

impl MotionFeatures {
    /// Returns whether most of the picture changed, as it does when the camera moves.
    pub fn is_global(&self) -> bool {
        self.slid || self.changed > 0.5 && !self.is_blank()
    }

    /// Returns the features that the picture would have as an episode's first.
    pub fn without_predecessor(self) -> Self {
        Self { detail: self.detail, black: self.black, lighting: 1.0, ..Self::default() }
    }

    /// Returns whether the picture is too plain to show that it moved.
    pub fn is_blank(&self) -> bool {
        self.detail < 0.1
    }

    /// Returns whether nothing changed but the codec's noise.
    pub fn is_still(&self) -> bool {
        !self.slid && self.changed == 0.0 && self.novel == 0.0 && self.change < CODEC_NOISE
    }
}

/// A shift is in whole pixels, right and down.
type Shift = [i32; 2];
type PerBlock = [[f32; BLOCKS]; BLOCKS];

/// A picture's luma, prepared for block matching.
pub struct Pyramid {
    /// The levels are at [`ANALYSIS_SIZE`], at half of it and at a quarter.
    levels: [Vec<u8>; 3],
    texture: PerBlock,
    black: bool,
}

impl Pyramid {
    pub fn new(thumbnail: &Picture) -> Self {
        let full = thumbnail.luma().to_vec();
        let half = halved(&full, SIDE);
        let quarter = halved(&half, SIDE / 2);
        let [across, down] =
            [[1, 0], [0, 1]].map(|by| block_differences(&full, &shifted(&full, by)));
        let texture =
            std::array::from_fn(|y| std::array::from_fn(|x| (across[y][x] + down[y][x]) / 2.0));
        Self { levels: [full, half, quarter], texture, black: thumbnail.is_black() }
    }

    /// Compares this picture with the one `before`, which for an episode's first is itself.
    pub fn motion_since(&self, before: &Self) -> MotionFeatures {
        let (whole, [shift_x, shift_y]) = self.shift_since(before);
        let now = &self.levels[0];
        let then = &before.levels[0];
        let unmoved = block_differences(now, then);
        let moved =
            if whole == [0, 0] { unmoved } else { block_differences(now, &shifted(then, whole)) };
        let middle = MARGIN_BLOCKS..BLOCKS - MARGIN_BLOCKS;
        let mut change = 0.0;
        let mut novel = 0.0;
        let mut textured = 0.0;
        let mut changed = 0.0;
        let mut slid = 0;
        for (y, x) in (0..BLOCKS * BLOCKS).map(|block| (block / BLOCKS, block % BLOCKS)) {
            let textures = [self.texture[y][x], before.texture[y][x]];
            let texture = textures[0].min(textures[1]);
            change += unmoved[y][x];
            // Parallax leaves a moving block a pixel or two off, which costs about its texture.
            novel += f32::from(unmoved[y][x].min(moved[y][x]) > 3.0 + 1.5 * texture);
            let is_in_middle = middle.contains(&x) && middle.contains(&y);
            slid += usize::from(is_in_middle && unmoved[y][x] > MIN_SLIDE + 1.5 * moved[y][x]);
            if is_in_middle && textures[0].max(textures[1]) > MIN_TEXTURE {
                textured += 1.0;
                changed += f32::from(unmoved[y][x] > CODEC_NOISE + 0.15 * texture);
            }
        }
        let blocks = (BLOCKS * BLOCKS) as f32;
        MotionFeatures {
            shift_x,
            shift_y,
            change: change / blocks,
            changed: changed / f32::max(textured, 1.0),
            novel: novel / blocks,
            detail: textured / middle.len().pow(2) as f32,
            lighting: if novel > 0.0 { lighting(&self.levels[2], &before.levels[2]) } else { 1.0 },
            slid: 3 * slid > middle.len().pow(2),
            black: self.black,
        }
    }

    /// Returns the shift in whole pixels and to a fraction of one, searched from coarse to fine.
    fn shift_since(&self, before: &Self) -> (Shift, [f32; 2]) {
        let [full, half, quarter] = &self.levels;
        let then = &before.levels;
        let doubled = |shift: Shift| shift.map(|pixels| 2 * pixels);
        let coarse = best_near([0, 0], [6, 4], |by| sad::<16>(quarter, &then[2], by));
        let closer = best_near(doubled(coarse), [1, 1], |by| sad::<32>(half, &then[1], by));
        let fine = |by| sad::<48>(full, &then[0], by);
        let [x, y] = best_near(doubled(closer), [1, 1], fine);
        // A sum of absolute differences falls to its least in a V.
        let least = fine([x, y]) as f32;
        let fraction = |sides: [Shift; 2]| {
            let [before, after] = sides.map(|by| fine(by) as f32);
            let depth = (before.max(after) - least).max(1.0);
            if least == 0.0 { 0.0 } else { ((before - after) / (2.0 * depth)).clamp(-0.5, 0.5) }
        };
        let exact_x = x as f32 + fraction([[x - 1, y], [x + 1, y]]);
        let exact_y = y as f32 + fraction([[x, y - 1], [x, y + 1]]);
        ([x, y], [exact_x, exact_y])
    }
}

/// Returns the factor by which the edges grew brighter, or 1 if that does not explain their change.
fn lighting(now: &[u8], then: &[u8]) -> f32 {
    const BLACK: f32 = 16.0;
    let side = now.len().isqrt();
    let is_at_edge = |index: &usize| {
        [index % side, index / side].iter().any(|at| !(side / 5..side - side / 5).contains(at))
    };
    let pixel = |index: usize| [now, then].map(|luma| f32::from(luma[index]) - BLACK);
    let edges = (0..now.len()).filter(is_at_edge).map(pixel);
    let sum = |term: &dyn Fn([f32; 2]) -> f32| edges.clone().map(term).sum::<f32>().max(1.0);
    let factor = sum(&|[now, _]| now) / sum(&|[_, then]| then);
    let residual = |factor: f32| sum(&|[now, then]| (now - factor * then).abs());
    if residual(factor) < 0.5 * residual(1.0) { factor } else { 1.0 }
}

/// Returns the cheapest shift near a centre. The centre wins a tie, so a plain picture is at rest.
fn best_near([x, y]: Shift, [across, down]: Shift, cost: impl Fn(Shift) -> u32) -> Shift {
    let around = (-down..=down).flat_map(|dy| (-across..=across).map(move |dx| [x + dx, y + dy]));
    [[x, y]].into_iter().chain(around).min_by_key(|&by| cost(by)).unwrap_or([x, y])
}

/// Returns the sum of absolute differences between the middle `WINDOW` pixels square of `now` and
/// those of `then`, shifted by `[dx, dy]`.
fn sad<const WINDOW: usize>(now: &[u8], then: &[u8], [dx, dy]: Shift) -> u32 {
    let side = now.len().isqrt();
    let corner = (side - WINDOW) / 2;
    let from = |shift: i32| (corner as i32 - shift).clamp(0, (side - WINDOW) as i32) as usize;
    let rows = |image: &'_ [u8], x: usize, y: usize, row: usize| -> [u8; WINDOW] {
        *image[(y + row) * side + x..].first_chunk().expect("the window is inside the picture")
    };
    let row_sad = |row| {
        let a = rows(now, corner, corner, row);
        let b = rows(then, from(dx), from(dy), row);
        // In this form it compiles to the instruction for sums of absolute differences.
        a.iter().zip(&b).map(|(&a, &b)| (i32::from(a) - i32::from(b)).unsigned_abs()).sum::<u32>()
    };
    (0..WINDOW).map(row_sad).sum()
}

/// Returns the mean absolute difference in each block.
fn block_differences(a: &[u8], b: &[u8]) -> PerBlock {
    let a = a.as_chunks::<SIDE>().0;
    let b = b.as_chunks::<SIDE>().0;
    std::array::from_fn(|y| {
        let mut columns = [0_u16; SIDE];
        for (a, b) in a[y * BLOCK..][..BLOCK].iter().zip(&b[y * BLOCK..]) {
            for x in 0..SIDE {
                columns[x] += u16::from(a[x].abs_diff(b[x]));
            }
        }
        let blocks = columns.as_chunks::<BLOCK>().0;
        std::array::from_fn(|x| f32::from(blocks[x].iter().sum::<u16>()) / (BLOCK * BLOCK) as f32)
    })
}

/// Shifts a picture, and fills what comes in at an edge by repeating that edge.
fn shifted(luma: &[u8], [dx, dy]: Shift) -> Vec<u8> {
    let rows = luma.as_chunks::<SIDE>().0;
    let gap = dx.unsigned_abs() as usize;
    let mut moved = vec![0; luma.len()];
    for (to, y) in moved.chunks_exact_mut(SIDE).zip(0..) {
        let from = &rows[(y - dy).clamp(0, SIDE as i32 - 1) as usize];
        if dx >= 0 {
            to[..gap].fill(from[0]);
            to[gap..].copy_from_slice(&from[..SIDE - gap]);
        } else {
            to[..SIDE - gap].copy_from_slice(&from[gap..]);
            to[SIDE - gap..].fill(from[SIDE - 1]);
        }
    }
    moved
}

fn halved(luma: &[u8], side: usize) -> Vec<u8> {
    let mut half = vec![0; luma.len() / 4];
    halve_plane(luma, &mut half, side / 2);
    half
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Draws waves that are moved by `shift`, with a flat panel over the given rows.
    fn waves(shift: [f32; 2], panel: std::ops::Range<usize>, light: f32) -> Pyramid {
        let pixel = |index: usize| {
            let x = (index % SIDE) as f32 - shift[0];
            let y = (index / SIDE) as f32 - shift[1];
            let waves =
                (x / 3.1 + (y / 17.0).sin()).sin() + (y / 4.3).sin() + (x / 11.0 + y / 9.0).sin();
            let level = (light * (120.0 + 30.0 * waves)) as u8;
            [if panel.contains(&(index / SIDE)) { 250 } else { level }; 3]
        };
        let rgb: Vec<u8> = (0..SIDE * SIDE).flat_map(pixel).collect();
        Pyramid::new(&Picture::from_rgb(&rgb, ANALYSIS_SIZE))
    }

    #[test]
    fn a_turn_is_measured_and_is_not_novel() {
        for [x, y] in [[0.6, 0.0], [-3.3, 1.5], [17.0, -8.0]] {
            let motion = waves([x, y], 0..0, 1.0).motion_since(&waves([0.0; 2], 0..0, 1.0));
            assert!(
                (motion.shift_x - x).abs().max((motion.shift_y - y).abs()) < 0.25,
                "{motion:?}"
            );
            assert!(motion.is_global() && motion.novel < 0.2, "{motion:?}");
        }
    }

    #[test]
    fn dimming_is_told_from_other_changes() {
        let [bright, dim, moved] = [(0.0, 1.0), (0.0, 0.5), (9.0, 1.0)]
            .map(|(shift, light)| waves([shift, 0.0], 0..0, light));
        assert!((dim.motion_since(&bright).lighting - 0.5).abs() < 0.02);
        assert_eq!(moved.motion_since(&bright).lighting, 1.0);
    }

    #[test]
    fn a_panel_is_novel_and_moves_nothing() {
        let [world, menu] = [0..0, 8..24].map(|panel| waves([0.0; 2], panel, 1.0));
        let motion = menu.motion_since(&world);
        assert_eq!((motion.shift_x, motion.novel, motion.is_global()), (0.0, 2.0 / 14.0, false));
        assert!(menu.motion_since(&menu).is_still());
    }
}
