//! Reads the parameter sets and slice headers (section 7.3), and refuses every tool that a corpus's
//! encoder does not use. The comments give the standard's names of the fields.

use playtrace_schemas::{Size, limits::SIDE};

use super::bits::{Bits, require, unescape};
use crate::ColourMatrix;

const BASELINE_PROFILE: u32 = 66;
/// H.273's number for BT.709's primaries, transfer function and matrix.
const BT709: u32 = 1;
const BT601: u32 = 6;

/// What the sequence and picture parameter sets say.
pub struct Parameters {
    /// The width and the height in macroblocks.
    pub macroblocks: [usize; 2],
    /// The size after cropping.
    pub size: Size,
    pub matrix: ColourMatrix,
    pub chroma_qp_offset: i32,
    frame_number_bits: u32,
    initial_qp: i32,
}

pub struct SliceHeader {
    pub is_intra: bool,
    /// The frame's number, which starts at 0 in an IDR frame and wraps around.
    pub frame_number: u32,
    pub qp: i32,
}

impl Parameters {
    /// Reads MP4's `avcC` box, which must have one parameter set of each kind.
    pub fn read(avcc: &[u8]) -> Option<Self> {
        // The version is 1, a NAL unit's length takes four bytes, and one sequence set follows.
        let [1, _, _, _, 0xff, 0xe1, rest @ ..] = avcc else { return None };
        let (sequence, [1, rest @ ..]) = split_parameter_set(rest)? else { return None };
        let (picture, _) = split_parameter_set(rest)?;
        let mut parameters = Self::read_sequence(&mut Bits::new(&sequence))?;
        parameters.read_picture(&mut Bits::new(&picture))?;
        Some(parameters)
    }

    fn read_sequence(bits: &mut Bits) -> Option<Self> {
        require(bits.fixed(8) == BASELINE_PROFILE)?;
        bits.fixed(16); // The constraint flags and level_idc.
        require(bits.unsigned()? == 0)?; // seq_parameter_set_id
        let frame_number_bits = bits.unsigned().filter(|&extra| extra <= 12)? + 4;
        require(bits.unsigned()? == 2)?; // pic_order_cnt_type: frames are shown as they come.
        require(bits.unsigned()? == 1)?; // max_num_ref_frames
        require(!bits.flag())?; // gaps_in_frame_num_value_allowed_flag
        let macroblocks = [bits.unsigned()? + 1, bits.unsigned()? + 1];
        let mut sides = macroblocks.map(|count| 16 * count);
        require(sides.iter().all(|&side| side <= SIDE))?;
        require(bits.flag())?; // frame_mbs_only_flag
        bits.flag(); // direct_8x8_inference_flag
        if bits.flag() {
            // Only the right and bottom edges may be cropped, by less than a macroblock.
            for side in &mut sides {
                require(bits.unsigned()? == 0)?;
                *side -= 2 * bits.unsigned().filter(|&pairs| pairs < 8)?;
            }
        }
        // There are VUI parameters, with no aspect ratio and no overscan, and with a signal type.
        require(bits.fixed(4) == 0b1001)?;
        bits.fixed(3); // video_format
        require(bits.fixed(2) == 0b01)?; // The range is limited, and the colours are described.
        let [BT709, BT709, matrix @ (BT709 | BT601)] = [8; 3].map(|count| bits.fixed(count)) else {
            return None;
        };
        Some(Self {
            macroblocks: macroblocks.map(|count| count as usize),
            size: Size::new(sides[0], sides[1]),
            matrix: if matrix == BT709 { ColourMatrix::Bt709 } else { ColourMatrix::Bt601 },
            frame_number_bits,
            chroma_qp_offset: 0,
            initial_qp: 0,
        })
    }

    fn read_picture(&mut self, bits: &mut Bits) -> Option<()> {
        require(bits.unsigned()? == 0 && bits.unsigned()? == 0)?; // The ids of both sets.
        require(bits.fixed(2) == 0)?; // No CABAC, and no order of fields.
        require(bits.unsigned()? == 0)?; // num_slice_groups_minus1
        require(bits.unsigned()? == 0)?; // num_ref_idx_l0_default_active_minus1
        bits.unsigned()?; // num_ref_idx_l1_default_active_minus1
        require(bits.fixed(3) == 0)?; // No weighted prediction.
        self.initial_qp = 26 + bits.signed()?;
        bits.signed()?; // pic_init_qs_minus26
        self.chroma_qp_offset = bits.signed().filter(|offset| offset.abs() <= 12)?;
        // Slices may turn deblocking off. No constrained intra prediction, and no redundant pictures.
        require(bits.fixed(3) == 0b100 && bits.is_at_end())
    }

    /// Reads the header of a slice that begins a frame which later frames may refer to.
    pub fn read_slice_header(&self, bits: &mut Bits, is_idr: bool) -> Option<SliceHeader> {
        require(bits.unsigned()? == 0)?; // first_mb_in_slice
        let is_intra = match bits.unsigned()? {
            0 | 5 if !is_idr => false,
            2 | 7 => true,
            _ => return None,
        };
        require(bits.unsigned()? == 0)?; // pic_parameter_set_id
        let frame_number = bits.fixed(self.frame_number_bits);
        if is_idr {
            bits.unsigned()?; // idr_pic_id
            bits.flag(); // no_output_of_prior_pics_flag
        }
        if !is_intra {
            require(bits.fixed(2) == 0)?; // The list of references is the default one.
        }
        require(!bits.flag())?; // No long-term reference, and no adaptive marking.
        let qp = self.initial_qp + bits.signed()?;
        require(bits.unsigned()? == 1)?; // disable_deblocking_filter_idc
        (0..=51).contains(&qp).then_some(SliceHeader { is_intra, frame_number, qp })
    }

    pub fn frame_number_after(&self, number: u32) -> u32 {
        (number + 1) % (1 << self.frame_number_bits)
    }
}

/// Returns the payload of the parameter set at the start of `bytes`, and the bytes after it.
fn split_parameter_set(bytes: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (unit, rest) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
    let mut payload = Vec::new();
    unescape(unit.get(1..)?, &mut payload);
    Some((payload, rest))
}
