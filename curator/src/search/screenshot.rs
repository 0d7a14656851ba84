//! Prepares a screenshot for comparison, whatever its size and its shape.
//!
//! A corpus has the game's whole window, stretched. A screenshot may have bars around the window,
//! or show more or less of the world at its sides. Each possible framing becomes a template, and a
//! key frame gets the score of the one that fits it best.

use anyhow::Result;
use playtrace_media::{ColourMatrix, Scaler, StillImage, Stretcher};
use playtrace_schemas::{Size, corpus::DEFAULT_SIZE};

use super::{
    descriptor::{CompactDescriptor, Template},
    similar::Framing,
};
use crate::features::{descriptor::FrameDescriptor, motion::ANALYSIS_SIZE};

/// The screenshot is stretched to a square of this side, and cropped there.
const SIDE: i32 = 672;
const COMMON_ASPECTS: [f32; 2] = [4.0 / 3.0, 16.0 / 9.0];
/// A margin that is narrower than this changes no cell enough to need a template of its own.
const MIN_MARGIN: i32 = SIDE / 100;
const MAX_MARGIN: i32 = SIDE * 2 / 5;
/// A bar's pixels differ by no more than this, even in a JPEG file.
const BAR_TOLERANCE: u8 = 24;
/// A framing that cuts off part of the picture, or adds to it, must fit better by this share.
/// Black bars would otherwise match every dark game.
const GUESS_WEIGHT: f32 = 0.85;
/// A picture that is narrower than this has lost the edges that the corpus measured.
const MIN_SHARP_WIDTH: u32 = 100;

/// The columns and the rows to cut off at both ends. A negative margin adds a black bar.
type Margins = [i32; 2];

/// Decodes a PNG or JPEG file.
pub fn framings(file: &[u8]) -> Result<Vec<Framing>> {
    let image = StillImage::decode(file, Size::new(SIDE as u32, SIDE as u32))?;
    let pixels = image.bgra.as_chunks().0;
    let Size { width, height } = image.original_size;
    let bars = find_bars(pixels);
    let reshaped = COMMON_ASPECTS.map(|aspect| margins_for(width as f32 / height as f32 / aspect));
    let reshaped = reshaped.concat();
    let is_like =
        |a: Margins, b: Margins| (0..2).all(|axis| (a[axis] - b[axis]).abs() < MIN_MARGIN);
    let mut distinct = Vec::<Margins>::new();
    for &margins in [[0, 0], bars].iter().chain(&reshaped) {
        if !distinct.iter().any(|&other| is_like(other, margins)) {
            distinct.push(margins);
        }
    }
    // Bars that leave a common shape were most likely added, and are no part of a dark screen.
    let has_added_bars = !is_like(bars, [0, 0]) && reshaped.iter().any(|&own| is_like(own, bars));
    let template = if width < MIN_SHARP_WIDTH { Template::blurred } else { Template::new };
    let framing = |margins: Margins| {
        let cuts_only_bars = (0..2).all(|axis| (0..=bars[axis] + 2).contains(&margins[axis]));
        let keeps_added_bars = has_added_bars && margins == [0, 0];
        let weight = if cuts_only_bars && !keeps_added_bars { 1.0 } else { GUESS_WEIGHT };
        Ok(Framing { weight, templates: describe(pixels, margins)?.map(template) })
    };
    distinct.into_iter().map(framing).collect()
}

/// Returns the two ways to reshape a picture that is `excess` times as wide as it should be: by
/// cutting it, and by adding bars.
fn margins_for(excess: f32) -> [Margins; 2] {
    let margin =
        |kept: f32| (((1.0 - kept) * SIDE as f32 / 2.0) as i32).clamp(-MAX_MARGIN, MAX_MARGIN);
    [[margin(1.0 / excess), 0], [0, margin(excess)]]
}

/// Returns the widest margins in which every pixel has the colour of the corner.
fn find_bars(pixels: &[[u8; 4]]) -> Margins {
    let is_plain = |x: i32, y: i32| {
        let pixel = pixels[(y * SIDE + x) as usize];
        (0..3).all(|channel| pixel[channel].abs_diff(pixels[0][channel]) <= BAR_TOLERANCE)
    };
    let widest = |is_plain: &dyn Fn(i32, i32) -> bool| {
        let is_bar = |line| (0..SIDE).all(|at| is_plain(line, at) && is_plain(SIDE - 1 - line, at));
        (0..MAX_MARGIN).find(|&line| !is_bar(line)).unwrap_or(0)
    };
    [widest(&is_plain), widest(&|y, x| is_plain(x, y))]
}

/// Describes a framing as curation would have, under the matrices BT.709 and BT.601.
fn describe(pixels: &[[u8; 4]], [left, top]: Margins) -> Result<[CompactDescriptor; 2]> {
    let mut bgra = Vec::new();
    for y in top..SIDE - top {
        for x in left..SIDE - left {
            let is_inside = (0..SIDE).contains(&x) && (0..SIDE).contains(&y);
            bgra.extend(if is_inside { pixels[(y * SIDE + x) as usize] } else { [0; 4] });
        }
    }
    let size = Size::new((SIDE - 2 * left) as u32, (SIDE - 2 * top) as u32);
    let mut scaler = Scaler::default();
    let captured = scaler.convert_bgra(&bgra, size, size);
    let curated = Stretcher::default().as_curated(&captured, DEFAULT_SIZE)?;
    let thumbnail = scaler.thumbnail(&curated, ANALYSIS_SIZE);
    Ok([ColourMatrix::Bt709, ColourMatrix::Bt601].map(|matrix| {
        CompactDescriptor::new(&FrameDescriptor::new(&thumbnail.clone().with_matrix(matrix)))
    }))
}
