//! Finds the black borders of a plain video: letterbox, pillarbox or both.
//!
//! A border is black along its whole length in frames from all over the video, and ends at a
//! straight edge. A dark scene has no such edge, and a HUD on black is not black all along.

use std::sync::Arc;

use anyhow::Result;
use playtrace_media::{Frame, FrameDecoder, Picture, Video};
use playtrace_schemas::{Size, corpus::Crop};

const SAMPLES: usize = 32;
/// With fewer key frames than this among the samples, other frames are decoded too.
const MIN_KEY_FRAMES: usize = 12;
/// These are levels of luma, in which black is 16. A border's mean is at most the first. Its pixels
/// may reach the second, as compression adds noise.
const MAX_BLACK_MEAN: u32 = 21;
const MAX_BLACK_PIXEL: u8 = 44;
/// Compression and scaling smear the picture this many pixels into a border.
const SMEAR: usize = 4;
/// At a border's edge, the picture is this much brighter, over this share of the edge's length.
const MIN_EDGE_CONTRAST: u8 = 8;
const MIN_EDGE_SHARE: f32 = 0.5;
/// An intro or an outro may fill the frame. Borders still count if this share of the frames has them.
const MIN_BORDERED_SHARE: f32 = 0.9;
/// A frame with less than this share of lit pixels is a fade or a caption, and says nothing.
const MIN_LIT_SHARE: f32 = 0.02;
/// A thinner border is not worth cropping, and a smaller picture is no game.
const MIN_BORDER_SHARE: f32 = 0.01;
const MIN_KEPT_SHARE: f32 = 0.2;

/// The rows of a frame, or its columns.
struct Lines {
    /// The luma of each line, one line after another.
    luma: Vec<u8>,
    length: usize,
}

/// What one frame shows at one of its four sides.
#[derive(Clone, Copy)]
struct Side {
    /// The number of black lines, counted from the side.
    depth: usize,
    /// Whether the picture begins along most of the next line.
    has_edge: bool,
}

/// Returns `None` if the video has no borders.
pub fn find(video: &Arc<Video>) -> Result<Option<Crop>> {
    let frame = video.size();
    let size = frame.encodable();
    let mut decoder = FrameDecoder::default();
    let mut measured = Vec::new();
    for sample in samples(video) {
        if let Some(reader) = decoder.decode(&sample)? {
            measured.extend(measure(&reader.picture(size)?));
        }
    }
    let span = |first: usize, side: u32| {
        let [before, after] = [first, first + 1]
            .map(|index| border(measured.iter().map(|sides| sides[index]).collect(), side));
        let kept = side.saturating_sub(before + after);
        if kept as f32 >= MIN_KEPT_SHARE * side as f32 { (before, kept) } else { (0, side) }
    };
    let (top, height) = span(0, frame.height);
    let (left, width) = span(2, frame.width);
    let size = Size::new(width, height);
    Ok((size != frame).then_some(Crop { frame, left, top, size }))
}

/// Picks frames at even intervals, and prefers key frames, which need no others to be decoded.
fn samples(video: &Arc<Video>) -> Vec<Frame> {
    let count = video.times_ns().len();
    let numbers = (0..SAMPLES).map(|sample| (2 * sample + 1) * count / (2 * SAMPLES));
    let mut frames: Vec<Frame> = numbers.filter_map(|number| video.frame(number)).collect();
    let key_of = |frame: &Frame| frame.neighbour(frame.key_time_ns()?, 0);
    let mut keys: Vec<Frame> = frames.iter().filter_map(key_of).collect();
    keys.dedup();
    frames.dedup();
    if keys.len() >= MIN_KEY_FRAMES { keys } else { frames }
}

/// Returns the top, bottom, left and right sides, or `None` for a frame that is nearly black.
fn measure(picture: &Picture) -> Option<[Side; 4]> {
    let luma = picture.luma();
    let width = picture.size().width as usize;
    let lit = luma.iter().filter(|&&level| u32::from(level) > MAX_BLACK_MEAN + 4).count();
    if (lit as f32) < MIN_LIT_SHARE * luma.len() as f32 {
        return None;
    }
    let rows = Lines { luma: luma.into(), length: width };
    let columns = rows.transposed();
    let [top, bottom] = rows.black_depths();
    let [left, right] = columns.black_depths();
    let [top, bottom, left, right] = [
        rows.side(top, false, [left, right]),
        rows.side(bottom, true, [left, right]),
        columns.side(left, false, [top, bottom]),
        columns.side(right, true, [top, bottom]),
    ];
    Some([top, bottom, left, right])
}

/// Returns the depth of the border on which the frames agree, in an even number of pixels.
fn border(mut sides: Vec<Side>, length: u32) -> u32 {
    sides.sort_by_key(|side| side.depth);
    let ignored = (sides.len() as f32 * (1.0 - MIN_BORDERED_SHARE)) as usize;
    let Some(least) = sides.get(ignored) else { return 0 };
    let at_edge = |side: &&Side| side.has_edge && side.depth.abs_diff(least.depth) <= SMEAR;
    let depths: Vec<usize> = sides.iter().filter(at_edge).map(|side| side.depth).collect();
    // Dark scenes hide the edge, so it need not show in every frame.
    if 4 * depths.len() < sides.len() {
        return 0;
    }
    let depth = depths[depths.len() / 2] as u32;
    if (depth as f32) < MIN_BORDER_SHARE * length as f32 { 0 } else { depth.next_multiple_of(2) }
}

impl Lines {
    fn count(&self) -> usize {
        self.luma.len() / self.length
    }

    fn line(&self, depth: usize, from_end: bool) -> &[u8] {
        let depth = depth.min(self.count() - 1);
        let index = if from_end { self.count() - 1 - depth } else { depth };
        &self.luma[index * self.length..][..self.length]
    }

    fn transposed(&self) -> Self {
        let mut luma = Vec::with_capacity(self.luma.len());
        for column in 0..self.length {
            luma.extend(self.luma[column..].iter().step_by(self.length));
        }
        Self { luma, length: self.count() }
    }

    /// Counts the black lines at the start and at the end.
    fn black_depths(&self) -> [usize; 2] {
        [false, true].map(|from_end| {
            let is_dark = |&depth: &usize| {
                let line = self.line(depth, from_end);
                let sum: u32 = line.iter().map(|&level| u32::from(level)).sum();
                sum <= MAX_BLACK_MEAN * line.len() as u32
            };
            let dark = (0..self.count()).take_while(is_dark).count();
            // Next to the picture, a bright pixel is the codec's ringing. Further out, it is content.
            let has_content = |&depth: &usize| {
                self.line(depth, from_end).iter().any(|&level| level > MAX_BLACK_PIXEL)
            };
            (0..dark.saturating_sub(2 * SMEAR)).find(has_content).unwrap_or(dark)
        })
    }

    /// The `margins` are the borders that run across these lines.
    fn side(&self, depth: usize, from_end: bool, margins: [usize; 2]) -> Side {
        let within = margins[0]..self.length.saturating_sub(margins[1]).max(margins[0]);
        let outside = &self.line(depth.saturating_sub(SMEAR / 2), from_end)[within.clone()];
        let inside = &self.line(depth + SMEAR / 2, from_end)[within.clone()];
        let further = &self.line(depth + 3 * SMEAR, from_end)[within];
        let rise = |line: &[u8]| -> i32 {
            line.iter().zip(outside).map(|(&own, &black)| i32::from(own) - i32::from(black)).sum()
        };
        // A vignette or a torch's light goes on brightening, and an edge is one step.
        let is_step = 2 * rise(inside) >= rise(further);
        let is_edge =
            |(inside, outside): &(&u8, &u8)| inside.saturating_sub(**outside) >= MIN_EDGE_CONTRAST;
        let edge = inside.iter().zip(outside).filter(is_edge).count();
        Side { depth, has_edge: is_step && edge as f32 > MIN_EDGE_SHARE * inside.len() as f32 }
    }
}
