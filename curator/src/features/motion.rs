//! What one picture shows beside the one before: how far it moved, and how much of it is new.

use playtrace_media::{Picture, halve_plane};
use playtrace_schemas::Size;
use serde::{Deserialize, Serialize};

/// Pictures are measured at this size, whatever the corpus's.
pub const MEASURED: Size = Size::new(SIDE as u32, SIDE as u32);
const SIDE: usize = 112;
const BLOCK: usize = 8;
const BLOCKS: usize = SIDE / BLOCK;
/// Blocks nearer an edge than this hold the HUD, and the world around a panel.
const MARGIN_BLOCKS: usize = 3;

/// In levels of luma for each pixel. A flatter block cannot show that it moved.
const MIN_TEXTURE: f32 = 0.8;
const CODEC_NOISE: f32 = 0.5;
const FAINTEST_SLIDE: f32 = 0.1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sight {
    /// Of the picture's middle, in pixels at the measured size, right and down.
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

impl Sight {
    /// Most of it changed, as when the camera moves.
    pub fn is_wide(&self) -> bool {
        self.slid || self.changed > 0.5 && !self.is_blank()
    }

    /// What it would be if the picture began an episode, and so were compared with itself.
    pub fn without_predecessor(self) -> Self {
        Self { detail: self.detail, black: self.black, lighting: 1.0, ..Self::default() }
    }

    /// Too plain to tell whether it moved.
    pub fn is_blank(&self) -> bool {
        self.detail < 0.1
    }

    /// Nothing changed but the codec's noise.
    pub fn is_still(&self) -> bool {
        !self.slid && self.changed == 0.0 && self.novel == 0.0 && self.change < CODEC_NOISE
    }
}

type PerBlock = [[f32; BLOCKS]; BLOCKS];

/// A picture, prepared for comparing.
pub struct Glance {
    /// Luma at the measured size, at half and at a quarter.
    levels: [Vec<u8>; 3],
    texture: PerBlock,
    black: bool,
}

impl Glance {
    pub fn of(measured: &Picture) -> Self {
        let full = measured.luma().to_vec();
        let half = halved(&full, SIDE);
        let quarter = halved(&half, SIDE / 2);
        let [across, down] =
            [[1, 0], [0, 1]].map(|by| block_differences(&full, &shifted(&full, by)));
        let texture =
            std::array::from_fn(|y| std::array::from_fn(|x| (across[y][x] + down[y][x]) / 2.0));
        Self { levels: [full, half, quarter], texture, black: measured.is_black() }
    }

    /// An episode's first picture is compared with itself.
    pub fn since(&self, before: &Self) -> Sight {
        let (whole, [shift_x, shift_y]) = self.shift_since(before);
        let (now, then) = (&self.levels[0], &before.levels[0]);
        let unmoved = block_differences(now, then);
        let moved =
            if whole == [0, 0] { unmoved } else { block_differences(now, &shifted(then, whole)) };
        let middle = MARGIN_BLOCKS..BLOCKS - MARGIN_BLOCKS;
        let (mut change, mut novel, mut textured, mut changed) = (0.0, 0.0, 0.0, 0.0);
        let mut slid = 0;
        for (y, x) in (0..BLOCKS * BLOCKS).map(|block| (block / BLOCKS, block % BLOCKS)) {
            let (a, b) = (self.texture[y][x], before.texture[y][x]);
            change += unmoved[y][x];
            // Parallax leaves a moving block a pixel or two off, which costs about its texture.
            novel += f32::from(unmoved[y][x].min(moved[y][x]) > 3.0 + 1.5 * a.min(b));
            let is_in_middle = middle.contains(&x) && middle.contains(&y);
            slid += usize::from(is_in_middle && unmoved[y][x] > FAINTEST_SLIDE + 1.5 * moved[y][x]);
            if is_in_middle && a.max(b) > MIN_TEXTURE {
                textured += 1.0;
                changed += f32::from(unmoved[y][x] > CODEC_NOISE + 0.15 * a.min(b));
            }
        }
        let blocks = (BLOCKS * BLOCKS) as f32;
        Sight {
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

    /// The shift in whole pixels and to a fraction of one, searched from coarse to fine.
    fn shift_since(&self, before: &Self) -> ([i32; 2], [f32; 2]) {
        let ([full, half, quarter], then) = (&self.levels, &before.levels);
        let doubled = |shift: [i32; 2]| shift.map(|pixels| 2 * pixels);
        let coarse = best_near([0, 0], [6, 4], |by| mismatch::<16>(quarter, &then[2], by));
        let closer = best_near(doubled(coarse), [1, 1], |by| mismatch::<32>(half, &then[1], by));
        let fine = |by| mismatch::<48>(full, &then[0], by);
        let [x, y] = best_near(doubled(closer), [1, 1], fine);
        // A sum of absolute differences falls to its least in a V.
        let least = fine([x, y]) as f32;
        let fraction = |sides: [[i32; 2]; 2]| {
            let [before, after] = sides.map(|by| fine(by) as f32);
            let depth = (before.max(after) - least).max(1.0);
            if least == 0.0 { 0.0 } else { ((before - after) / (2.0 * depth)).clamp(-0.5, 0.5) }
        };
        (
            [x, y],
            [
                x as f32 + fraction([[x - 1, y], [x + 1, y]]),
                y as f32 + fraction([[x, y - 1], [x, y + 1]]),
            ],
        )
    }
}

fn lighting(now: &[u8], then: &[u8]) -> f32 {
    const BLACK: f32 = 16.0;
    let side = now.len().isqrt();
    let is_at_edge = |index: &usize| {
        [index % side, index / side].iter().any(|at| !(side / 5..side - side / 5).contains(at))
    };
    let edges = || {
        (0..now.len())
            .filter(is_at_edge)
            .map(|index| [now, then].map(|luma| f32::from(luma[index]) - BLACK))
    };
    let sum = |of: &dyn Fn([f32; 2]) -> f32| edges().map(of).sum::<f32>().max(1.0);
    let factor = sum(&|[now, _]| now) / sum(&|[_, then]| then);
    let is_all = sum(&|[now, then]| (now - factor * then).abs())
        < 0.5 * sum(&|[now, then]| (now - then).abs());
    if is_all { factor } else { 1.0 }
}

/// The centre wins a tie, so that a plain picture has not moved.
fn best_near(
    [x, y]: [i32; 2],
    [across, down]: [i32; 2],
    cost: impl Fn([i32; 2]) -> u32,
) -> [i32; 2] {
    let around = (-down..=down).flat_map(|dy| (-across..=across).map(move |dx| [x + dx, y + dy]));
    [[x, y]].into_iter().chain(around).min_by_key(|&by| cost(by)).unwrap_or([x, y])
}

/// Between the middle `WINDOW` pixels square of `now` and those of `then` shifted `by` so many.
fn mismatch<const WINDOW: usize>(now: &[u8], then: &[u8], [dx, dy]: [i32; 2]) -> u32 {
    let side = now.len().isqrt();
    let corner = (side - WINDOW) / 2;
    let from = |shift: i32| (corner as i32 - shift).clamp(0, (side - WINDOW) as i32) as usize;
    let rows = |image: &'_ [u8], x: usize, y: usize, row: usize| -> [u8; WINDOW] {
        *image[(y + row) * side + x..].first_chunk().expect("the window is inside the picture")
    };
    let of_row = |row| {
        let (a, b) = (rows(now, corner, corner, row), rows(then, from(dx), from(dy), row));
        // In this form it compiles to the instruction for sums of absolute differences.
        a.iter().zip(&b).map(|(&a, &b)| (i32::from(a) - i32::from(b)).unsigned_abs()).sum::<u32>()
    };
    (0..WINDOW).map(of_row).sum()
}

fn block_differences(a: &[u8], b: &[u8]) -> PerBlock {
    let (a, b) = (a.as_chunks::<SIDE>().0, b.as_chunks::<SIDE>().0);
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

/// What comes in at an edge repeats that edge.
fn shifted(luma: &[u8], [dx, dy]: [i32; 2]) -> Vec<u8> {
    let (rows, gap) = (luma.as_chunks::<SIDE>().0, dx.unsigned_abs() as usize);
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

    /// Waves moved by `shift`, with a flat panel over the given rows.
    fn glance(shift: [f32; 2], panel: std::ops::Range<usize>) -> Glance {
        lit(shift, panel, 1.0)
    }

    fn lit(shift: [f32; 2], panel: std::ops::Range<usize>, light: f32) -> Glance {
        let pixel = |index: usize| {
            let (x, y) = ((index % SIDE) as f32 - shift[0], (index / SIDE) as f32 - shift[1]);
            let waves =
                (x / 3.1 + (y / 17.0).sin()).sin() + (y / 4.3).sin() + (x / 11.0 + y / 9.0).sin();
            [if panel.contains(&(index / SIDE)) {
                250
            } else {
                (light * (120.0 + 30.0 * waves)) as u8
            }; 3]
        };
        Glance::of(&Picture::from_rgb(
            &(0..SIDE * SIDE).flat_map(pixel).collect::<Vec<_>>(),
            MEASURED,
        ))
    }

    #[test]
    fn a_turn_is_measured_and_is_not_novel() {
        for shift in [[0.6, 0.0], [-3.3, 1.5], [17.0, -8.0]] {
            let sight = glance(shift, 0..0).since(&glance([0.0; 2], 0..0));
            assert!(
                (sight.shift_x - shift[0]).abs() < 0.25 && (sight.shift_y - shift[1]).abs() < 0.25,
                "{sight:?}"
            );
            assert!(sight.is_wide() && sight.novel < 0.2, "{sight:?}");
        }
    }

    #[test]
    fn dimming_is_told_from_other_changes() {
        let [bright, dim, moved] = [(0.0, 1.0), (0.0, 0.5), (9.0, 1.0)]
            .map(|(shift, light)| lit([shift, 0.0], 0..0, light));
        assert!((dim.since(&bright).lighting - 0.5).abs() < 0.02);
        assert_eq!(moved.since(&bright).lighting, 1.0);
    }

    #[test]
    fn a_panel_is_novel_and_moves_nothing() {
        let (world, menu) = (glance([0.0; 2], 0..0), glance([0.0; 2], 8..24));
        let sight = menu.since(&world);
        assert_eq!((sight.shift_x, sight.novel, sight.is_wide()), (0.0, 2.0 / 14.0, false));
        assert!(menu.since(&menu).is_still());
    }
}
