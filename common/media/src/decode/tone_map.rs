//! Maps HDR and wide-gamut frames into the sRGB of an ordinary display.
//!
//! Light is measured against HDR's reference white of 203 cd/m² (ITU-R BT.2408). Below a knee it is
//! unchanged, so a game looks as it does in SDR, and brighter light rolls off into the remaining range.

use std::sync::LazyLock;

use ffmpeg_next::{
    color::{Primaries, TransferCharacteristic},
    frame,
};
use playtrace_schemas::Size;
use yuv::YuvRange;

use crate::{Picture, picture::Colour};

const REFERENCE_WHITE_NITS: f32 = 203.0;
const PQ_PEAK_NITS: f32 = 10_000.0;
/// The peak and the system gamma of BT.2100's reference display for HLG.
const HLG_PEAK_NITS: f32 = 1000.0;
const HLG_GAMMA: f32 = 1.2;
/// Light rolls off above this share of reference white.
const KNEE: f32 = 0.8;
const BT2020_LUMINANCE: [f32; 3] = [0.2627, 0.6780, 0.0593];

/// Takes linear RGB to BT.709's primaries.
type Gamut = [[f32; 3]; 3];
const FROM_BT709: Gamut = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
const FROM_BT2020: Gamut =
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]];
const FROM_DISPLAY_P3: Gamut =
    [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]];

static PQ_TO_LIGHT: LazyLock<Curve> = LazyLock::new(|| Curve::tabulate(pq_to_light));
static HLG_TO_SCENE: LazyLock<Curve> = LazyLock::new(|| Curve::tabulate(hlg_to_scene));
static SRGB_TO_LIGHT: LazyLock<Curve> = LazyLock::new(|| Curve::tabulate(srgb_to_light));
static LIGHT_TO_SRGB: LazyLock<Curve> = LazyLock::new(|| Curve::tabulate(light_to_srgb));

#[derive(Clone, Copy, PartialEq)]
enum Transfer {
    Pq,
    Hlg,
    Sdr,
}

pub(crate) struct ToneMap {
    transfer: Transfer,
    gamut: Gamut,
}

impl ToneMap {
    /// Returns `None` for a frame that an ordinary display shows as it is.
    pub fn for_frame(frame: &frame::Video) -> Option<Self> {
        let transfer = match frame.color_transfer_characteristic() {
            TransferCharacteristic::SMPTE2084 => Transfer::Pq,
            TransferCharacteristic::ARIB_STD_B67 => Transfer::Hlg,
            _ => Transfer::Sdr,
        };
        let gamut = match frame.color_primaries() {
            Primaries::BT2020 => FROM_BT2020,
            Primaries::SMPTE432 => FROM_DISPLAY_P3,
            _ if transfer == Transfer::Sdr => return None,
            Primaries::BT709 => FROM_BT709,
            _ => FROM_BT2020,
        };
        Some(Self { transfer, gamut })
    }

    /// `frame` is 4:4:4 with 16 bits a sample, and `colour` says what its numbers mean.
    pub fn apply(&self, frame: &frame::Video, colour: Colour) -> Picture {
        let size = Size::new(frame.width(), frame.height());
        let (black, luma_range, chroma_range) = match colour.range {
            YuvRange::Limited => (16.0, 219.0, 224.0),
            YuvRange::Full => (0.0, 255.0, 255.0),
        };
        let weights = colour.matrix.get_kr_kb();
        let mut rgb = Vec::with_capacity(size.pixels() * 3);
        for row in 0..size.height as usize {
            let [y, u, v] = [0, 1, 2].map(|plane| {
                let samples = frame.data(plane)[row * frame.stride(plane)..].as_chunks().0.iter();
                samples.map(|bytes| f32::from(u16::from_le_bytes(*bytes)) / 256.0)
            });
            for (y, (u, v)) in y.zip(u.zip(v)).take(size.width as usize) {
                let luma = (y - black) / luma_range;
                let red = 2.0 * (1.0 - weights.kr) * (v - 128.0) / chroma_range;
                let blue = 2.0 * (1.0 - weights.kb) * (u - 128.0) / chroma_range;
                let green =
                    -(weights.kr * red + weights.kb * blue) / (1.0 - weights.kr - weights.kb);
                rgb.extend(self.to_srgb([luma + red, luma + green, luma + blue]));
            }
        }
        Picture::from_rgb(&rgb, size)
    }

    fn to_srgb(&self, signal: [f32; 3]) -> [u8; 3] {
        let light = match self.transfer {
            Transfer::Pq => signal.map(|value| PQ_TO_LIGHT.at(value)),
            Transfer::Sdr => signal.map(|value| SRGB_TO_LIGHT.at(value)),
            Transfer::Hlg => {
                let scene = signal.map(|value| HLG_TO_SCENE.at(value));
                let gain = dot(BT2020_LUMINANCE, scene).powf(HLG_GAMMA - 1.0);
                scene.map(|value| value * gain * HLG_PEAK_NITS / REFERENCE_WHITE_NITS)
            }
        };
        let light = self.gamut.map(|row| dot(row, light));
        // All three channels are scaled alike, so that a highlight keeps its hue.
        let peak = light.into_iter().fold(0.0, f32::max);
        let is_highlight = self.transfer != Transfer::Sdr && peak > KNEE;
        let scale = if is_highlight { roll_off(peak) / peak } else { 1.0 };
        light.map(|value| (LIGHT_TO_SRGB.at(value * scale) * 255.0).round() as u8)
    }
}

/// Compresses highlights. The curve has a slope of 1 at the knee, and approaches 1.
fn roll_off(light: f32) -> f32 {
    let excess = (light - KNEE) / (1.0 - KNEE);
    KNEE + (1.0 - KNEE) * excess / (1.0 + excess)
}

fn dot(a: [f32; 3], b: [f32; 3]) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// A function on 0 to 1, as a table.
struct Curve(Vec<f32>);

impl Curve {
    const INTERVALS: u16 = 8191;

    fn tabulate(function: fn(f32) -> f32) -> Self {
        let inputs = (0..=Self::INTERVALS).map(|i| f32::from(i) / f32::from(Self::INTERVALS));
        Self(inputs.map(function).collect())
    }

    fn at(&self, input: f32) -> f32 {
        self.0[(input.clamp(0.0, 1.0) * f32::from(Self::INTERVALS) + 0.5) as usize]
    }
}

/// Applies the PQ curve of SMPTE ST 2084.
fn pq_to_light(signal: f32) -> f32 {
    const M1: f32 = 2610.0 / 16384.0;
    const M2: f32 = 2523.0 / 32.0;
    const C1: f32 = 3424.0 / 4096.0;
    const C2: f32 = 2413.0 / 128.0;
    const C3: f32 = 2392.0 / 128.0;
    let power = signal.powf(1.0 / M2);
    ((power - C1).max(0.0) / (C2 - C3 * power)).powf(1.0 / M1) * PQ_PEAK_NITS / REFERENCE_WHITE_NITS
}

/// Applies the inverse HLG curve of ITU-R BT.2100.
fn hlg_to_scene(signal: f32) -> f32 {
    const A: f32 = 0.178_832_77;
    const B: f32 = 0.284_668_92;
    const C: f32 = 0.559_910_7;
    if signal <= 0.5 { signal * signal / 3.0 } else { (((signal - C) / A).exp() + B) / 12.0 }
}

fn srgb_to_light(signal: f32) -> f32 {
    if signal <= 0.04045 { signal / 12.92 } else { ((signal + 0.055) / 1.055).powf(2.4) }
}

fn light_to_srgb(light: f32) -> f32 {
    if light <= 0.003_130_8 { light * 12.92 } else { 1.055 * light.powf(1.0 / 2.4) - 0.055 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reference_white_is_the_same_in_both_curves_and_highlights_stay_apart() {
        let grey = |transfer, signal| ToneMap { transfer, gamut: FROM_BT2020 }.to_srgb([signal; 3]);
        // BT.2408 puts reference white at 58% of PQ's range, and at 75% of HLG's.
        assert_eq!([grey(Transfer::Pq, 0.5807), grey(Transfer::Hlg, 0.75)], [[243; 3]; 2]);
        let levels = [0.0, 0.5, 0.6, 0.65, 1.0].map(|signal| grey(Transfer::Pq, signal)[0]);
        assert!(levels.is_sorted_by(|a, b| a < b) && (levels[0], levels[4]) == (0, 255));
    }
}
