//! A decoder for the small part of H.264 that a corpus's encoder uses.
//!
//! Decoding is most of the loader's work. FFmpeg must be ready for any stream, whereas a corpus's
//! has one slice to a frame, CAVLC, only 16×16 macroblocks, one reference frame and no deblocking.
//! Knowing that, this decoder takes little over half of FFmpeg's time. The standard defines every
//! sample exactly, so the two give the same bytes.
//!
//! A function returns `None` if the stream uses any other tool, or is damaged. The caller then
//! leaves the video to FFmpeg. Section and table numbers are those of ITU-T H.264.

mod bits;
mod cavlc;
mod codes;
mod headers;
mod inter;
mod intra;
mod level;
mod motion;
mod plane;
mod residual;
mod rows;
mod slice;
mod transform;

use std::{is_x86_feature_detected as has, sync::LazyLock};

use playtrace_schemas::Size;
use yuv::{YuvPlanarImage, YuvRange};

use self::{
    bits::{Bits, require, unescape},
    codes::Tables,
    headers::Parameters,
    plane::{Frame, Plane},
    slice::Slice,
};

/// The types of NAL unit.
const SLICE: u8 = 1;
const IDR_SLICE: u8 = 5;
const SEI: u8 = 6;

static TABLES: LazyLock<Box<Tables>> = LazyLock::new(|| Box::new(Tables::build()));

pub struct Decoder {
    parameters: Parameters,
    /// The frame last decoded.
    frame: Frame,
    /// The frame before it, whose memory the next one takes.
    spare: Frame,
    /// The number that the next frame must have to follow on from `frame`.
    next_number: Option<u32>,
    payload: Vec<u8>,
}

impl Decoder {
    /// Takes the stream's parameter sets, as MP4 stores them. It needs a processor with AVX2.
    pub fn new(avcc: &[u8]) -> Option<Self> {
        require(has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("movbe"))?;
        let parameters = Parameters::read(avcc)?;
        let [columns, rows] = parameters.macroblocks;
        let frame = [16, 8, 8].map(|side| Plane::new(side * columns, side * rows));
        Some(Self {
            parameters,
            spare: frame.clone(),
            frame,
            next_number: None,
            payload: Vec::new(),
        })
    }

    pub fn size(&self) -> Size {
        self.parameters.size
    }

    /// Forgets the frame last decoded, so that the next must be a key frame.
    pub fn flush(&mut self) {
        self.next_number = None;
    }

    /// Writes the frame last decoded as rows of RGB.
    pub fn write_rgb(&self, rgb: &mut [u8]) {
        let Parameters { size: Size { width, height }, matrix, .. } = self.parameters;
        let [y, u, v] = &self.frame;
        let view = YuvPlanarImage {
            y_plane: y.rows(height as usize),
            y_stride: y.stride as u32,
            u_plane: u.rows(height as usize / 2),
            u_stride: u.stride as u32,
            v_plane: v.rows(height as usize / 2),
            v_stride: v.stride as u32,
            width,
            height,
        };
        yuv::yuv420_to_rgb(&view, rgb, width * 3, YuvRange::Limited, matrix.standard())
            .expect("the pixels were allocated for this size");
    }

    /// Decodes the next frame, from its packet in an MP4 file.
    pub fn decode(&mut self, packet: &[u8]) -> Option<()> {
        let expected_number = self.next_number.take();
        let (is_idr, payload) = only_slice(packet)?;
        unescape(payload, &mut self.payload);
        let mut bits = Bits::new(&self.payload);
        let header = self.parameters.read_slice_header(&mut bits, is_idr)?;
        let number = header.frame_number;
        require(Some(number) == if is_idr { Some(0) } else { expected_number })?;
        std::mem::swap(&mut self.frame, &mut self.spare);
        let slice = Slice {
            bits,
            header,
            parameters: &self.parameters,
            tables: &TABLES,
            reference: &self.spare,
        };
        // SAFETY: `new` has checked that the processor has the features.
        unsafe { slice.decode(&mut self.frame) }?;
        self.next_number = Some(self.parameters.frame_number_after(number));
        Some(())
    }
}

/// Returns whether a packet's one slice is of an IDR frame, and the slice's payload.
fn only_slice(mut packet: &[u8]) -> Option<(bool, &[u8])> {
    loop {
        let (length, rest) = packet.split_first_chunk()?;
        let (unit, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        let (header, payload) = unit.split_first()?;
        match (header >> 5, header & 31) {
            (0, SEI) => packet = rest,
            (1..=3, kind @ (SLICE | IDR_SLICE)) if rest.is_empty() => {
                return Some((kind == IDR_SLICE, payload));
            }
            _ => return None,
        }
    }
}
