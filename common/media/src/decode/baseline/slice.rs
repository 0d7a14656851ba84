//! Decodes the macroblocks of a slice that covers a whole frame (sections 7.3.4 and 7.3.5).

use super::{
    bits::{Bits, require},
    codes::Tables,
    headers::{Parameters, SliceHeader},
    inter,
    intra::{self, CHROMA_MODES, LUMA_MODES},
    motion::{Motion, MotionField},
    plane::Frame,
    residual::{Edge, FRAME_EDGE, LevelReader},
    rows::Samples,
    transform::{Levels, Scales, add_residual, chroma_qp, scales},
};

/// In a P slice, the types of intra macroblocks come after so many others.
const INTER_TYPES: u32 = 5;
/// `coded_block_pattern` of an inter macroblock, by its code (table 9-4).
const INTER_PATTERNS: [u8; 48] = [
    0, 16, 1, 2, 4, 8, 32, 3, 5, 10, 12, 15, 47, 7, 11, 13, 14, 6, 9, 31, 35, 37, 42, 44, 33, 34,
    36, 40, 39, 43, 45, 46, 17, 18, 20, 24, 19, 21, 26, 28, 23, 27, 29, 30, 22, 25, 38, 41,
];

/// The parts of a pattern that concern chroma.
const CHROMA_DC: u8 = 16;
const CHROMA_AC: u8 = 32;

/// What a macroblock's header says.
struct Macroblock {
    prediction: Prediction,
    /// The low four bits say which quarters of luma have levels. [`CHROMA_DC`] is added if chroma
    /// has only DC levels, and [`CHROMA_AC`] if it has others too.
    pattern: u8,
}

#[derive(Clone, Copy)]
enum Prediction {
    Intra { luma: intra::Mode, chroma: intra::Mode },
    Inter(Motion),
}

pub struct Slice<'a> {
    pub bits: Bits<'a>,
    pub header: SliceHeader,
    pub parameters: &'a Parameters,
    pub tables: &'a Tables,
    pub reference: &'a Frame,
}

impl Slice<'_> {
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
    pub fn decode(self, frame: &mut Frame) -> Option<()> {
        let Self { bits, header, parameters, tables, reference } = self;
        let [columns, rows] = parameters.macroblocks;
        let mut reader = LevelReader { bits, tables, above: FRAME_EDGE, left: FRAME_EDGE };
        let mut qp = header.qp;
        let mut edges: Vec<Edge> = vec![FRAME_EDGE; columns];
        let mut motions = MotionField::new(parameters.macroblocks);
        let mut samples = Samples::new();
        // The skipped macroblocks that come before the next coded one, once their count is read.
        let mut skips = None;
        for y in 0..rows {
            reader.left = FRAME_EDGE;
            for (x, above) in edges.iter_mut().enumerate() {
                if skips.is_none() && !header.is_intra {
                    skips = Some(reader.bits.unsigned()?);
                }
                skips = skips.and_then(|count| count.checked_sub(1));
                let macroblock = if skips.is_some() {
                    Macroblock {
                        prediction: Prediction::Inter(motions.skipped([x, y])),
                        pattern: 0,
                    }
                } else {
                    read_macroblock(&mut reader.bits, header.is_intra, &motions, [x, y])?
                };
                if let Prediction::Inter(motion) = macroblock.prediction {
                    motions.set([x, y], motion);
                }
                if let Macroblock { prediction: Prediction::Inter([0, 0]), pattern: 0 } = macroblock
                {
                    (*above, reader.left) = Default::default();
                    frame[0].copy_block::<16>(&reference[0], [x, y]);
                    frame[1].copy_block::<8>(&reference[1], [x, y]);
                    frame[2].copy_block::<8>(&reference[2], [x, y]);
                    continue;
                }
                predict(macroblock.prediction, [x, y], frame, reference, &mut samples)?;
                if macroblock.has_levels() {
                    let change =
                        reader.bits.signed().filter(|change| (-26..26).contains(change))?;
                    qp = (qp + change + 52) % 52;
                    let scales = [qp, chroma_qp(qp, parameters.chroma_qp_offset)].map(scales);
                    reader.above = *above;
                    read_residual(&mut reader, &macroblock, scales, &mut samples)?;
                    *above = reader.above;
                } else {
                    (*above, reader.left) = Default::default();
                }
                samples.store(frame, [x, y]);
            }
        }
        for plane in frame {
            plane.extend_edges();
        }
        require(skips.unwrap_or(0) == 0 && reader.bits.is_at_end())
    }
}

impl Macroblock {
    fn is_intra(&self) -> bool {
        matches!(self.prediction, Prediction::Intra { .. })
    }

    /// An intra macroblock always has DC levels.
    fn has_levels(&self) -> bool {
        self.pattern != 0 || self.is_intra()
    }
}

/// Reads the header of a `P_L0_16x16` or `I_16x16` macroblock, and refuses any other type.
#[inline(always)]
fn read_macroblock(
    bits: &mut Bits,
    is_intra_slice: bool,
    motions: &MotionField,
    at: [usize; 2],
) -> Option<Macroblock> {
    let kind = bits.unsigned()? + if is_intra_slice { INTER_TYPES } else { 0 };
    if kind == 0 {
        let [x, y] = motions.predicted(at).map(i32::from);
        let motion = [(x + bits.signed()?).try_into().ok()?, (y + bits.signed()?).try_into().ok()?];
        let pattern = *INTER_PATTERNS.get(bits.unsigned()? as usize)?;
        return Some(Macroblock { prediction: Prediction::Inter(motion), pattern });
    }
    let kind = kind.checked_sub(INTER_TYPES + 1).filter(|&kind| kind < 24)? as u8;
    let luma = LUMA_MODES[usize::from(kind % 4)];
    let chroma = *CHROMA_MODES.get(bits.unsigned()? as usize)?;
    let pattern = kind / 4 % 3 * CHROMA_DC + kind / 12 * 0b1111;
    Some(Macroblock { prediction: Prediction::Intra { luma, chroma }, pattern })
}

#[target_feature(enable = "avx2")]
fn predict(
    how: Prediction,
    at: [usize; 2],
    [y, u, v]: &Frame,
    [luma_before, chroma_before @ ..]: &Frame,
    samples: &mut Samples,
) -> Option<()> {
    match how {
        Prediction::Intra { luma, chroma } => samples.load(
            &intra::predict(y, at, luma)?,
            [&intra::predict(u, at, chroma)?, &intra::predict(v, at, chroma)?],
        ),
        Prediction::Inter(motion) => {
            inter::luma(luma_before, at, motion, &mut samples.luma);
            inter::chroma(chroma_before, at, motion, &mut samples.chroma);
        }
    }
    Some(())
}

/// Reads a macroblock's levels, and adds their residual to `samples`.
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,movbe")]
fn read_residual(
    reader: &mut LevelReader,
    macroblock: &Macroblock,
    [luma_scales, chroma_scales]: [&Scales; 2],
    samples: &mut Samples,
) -> Option<()> {
    let mut levels = Levels::default();
    let mut dc = None;
    if macroblock.is_intra() {
        dc = Some(reader.luma_dc(luma_scales[0])?);
        reader.luma::<15>(macroblock.pattern, &mut levels)?;
    } else {
        reader.luma::<16>(macroblock.pattern, &mut levels)?;
    }
    if dc.is_some() || macroblock.pattern & 0b1111 != 0 {
        add_residual(&levels, luma_scales, dc, &mut samples.luma);
    }

    if macroblock.pattern < CHROMA_AC {
        reader.skip_chroma();
    }
    if macroblock.pattern >= CHROMA_DC {
        let dc = reader.chroma_dc(chroma_scales[0])?;
        let mut levels = Levels::default();
        if macroblock.pattern >= CHROMA_AC {
            reader.chroma_ac(&mut levels)?;
        }
        add_residual(&levels, chroma_scales, Some(dc), &mut samples.chroma);
    }
    Some(())
}
