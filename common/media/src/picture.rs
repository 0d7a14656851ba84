//! The picture that every stage passes on, and its conversions of colour.

use playtrace_schemas::{Size, profile::Region};
use yuv::{
    BufferStoreMut, YuvConversionMode, YuvPlanarImage, YuvPlanarImageMut, YuvRange,
    YuvStandardMatrix,
};

/// How luma and chroma map to colours. A picture keeps its own, as converting rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ColourMatrix {
    Bt601,
    /// Everything that playtrace captures has this matrix.
    #[default]
    Bt709,
}

impl ColourMatrix {
    pub(crate) fn standard(self) -> YuvStandardMatrix {
        match self {
            Self::Bt601 => YuvStandardMatrix::Bt601,
            Self::Bt709 => YuvStandardMatrix::Bt709,
        }
    }
}

/// How the numbers of a decoded frame map to colours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Colour {
    pub range: YuvRange,
    pub matrix: YuvStandardMatrix,
}

const MODE: YuvConversionMode = YuvConversionMode::Balanced;
const BLACK: [u8; 3] = [16, 128, 128];
const SIZES_AGREE: &str = "the planes and pixels were allocated for this size";

/// A frame as planar YUV 4:2:0, in limited range, with no padding between rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    size: Size,
    matrix: ColourMatrix,
    data: Vec<u8>,
}

impl Picture {
    pub(crate) fn blank(size: Size) -> Self {
        assert_eq!(size, size.encodable(), "4:2:0 needs even sides");
        Self { size, matrix: ColourMatrix::default(), data: vec![0; size.pixels() * 3 / 2] }
    }

    /// Returns a blank picture with this one's matrix.
    pub(crate) fn blank_like(&self, size: Size) -> Self {
        Self { matrix: self.matrix, ..Self::blank(size) }
    }

    pub fn from_rgb(rgb: &[u8], size: Size) -> Self {
        let mut picture = Self::blank(size);
        let Colour { range, matrix } = picture.colour();
        yuv::rgb_to_yuv420(&mut picture.view_mut(), rgb, size.width * 3, range, matrix, MODE)
            .expect(SIZES_AGREE);
        picture
    }

    pub(crate) fn from_bgra(bgra: &[u8], size: Size) -> Self {
        let mut picture = Self::blank(size);
        let Colour { range, matrix } = picture.colour();
        yuv::bgra_to_yuv420(&mut picture.view_mut(), bgra, size.width * 4, range, matrix, MODE)
            .expect(SIZES_AGREE);
        picture
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn luma(&self) -> &[u8] {
        &self.data[..self.size.pixels()]
    }

    /// Whether nearly all of the picture is nearly black, as when a capture is blocked.
    pub fn is_black(&self) -> bool {
        // The stride is a prime, so that the samples do not fall in columns.
        const SAMPLE_EVERY: usize = 211;
        let allowed = self.size.pixels() / SAMPLE_EVERY / 200;
        let samples = self.luma().iter().step_by(SAMPLE_EVERY);
        samples.filter(|&&luma| luma > BLACK[0] + 4).nth(allowed).is_none()
    }

    /// Blacks out `region`, and the pixels beside it that stretching may have mixed it into.
    pub fn black_out(&mut self, region: Region) {
        for ((plane, size), black) in self.planes_mut().into_iter().zip(BLACK) {
            let rect = region.in_pixels(size);
            let grown = |from: i32, to: i32, limit: u32| {
                (from - 1).max(0) as usize..(to as usize + 1).min(limit as usize)
            };
            for row in grown(rect.top, rect.bottom, size.height) {
                plane[row * size.width as usize..][grown(rect.left, rect.right, size.width)]
                    .fill(black);
            }
        }
    }

    pub fn to_rgb(&self) -> Vec<u8> {
        let Colour { range, matrix } = self.colour();
        let [(y_plane, _), (u_plane, chroma), (v_plane, _)] = self.planes();
        let Size { width, height } = self.size;

        let view = YuvPlanarImage {
            y_plane,
            y_stride: width,
            u_plane,
            u_stride: chroma.width,
            v_plane,
            v_stride: chroma.width,
            width,
            height,
        };
        let mut rgb = vec![0; self.size.pixels() * 3];
        yuv::yuv420_to_rgb(&view, &mut rgb, width * 3, range, matrix).expect(SIZES_AGREE);
        rgb
    }

    pub(crate) fn colour(&self) -> Colour {
        Colour { range: YuvRange::Limited, matrix: self.matrix.standard() }
    }

    /// Returns the same colours, in the numbers of another matrix.
    pub fn with_matrix(mut self, matrix: ColourMatrix) -> Self {
        self.recolour(self.colour(), matrix);
        self
    }

    /// Turns numbers that mean `colour` into those of `matrix`, with no round trip through RGB.
    pub(crate) fn recolour(&mut self, colour: Colour, matrix: ColourMatrix) {
        const ONE: i32 = 1 << 14;
        self.matrix = matrix;
        if colour == self.colour() {
            return;
        }
        let fixed = |value: f32| (value * ONE as f32).round() as i32;
        let byte = |value: i32| ((value + ONE / 2) >> 14).clamp(0, 255) as u8;
        let (black, luma_gain, chroma_gain) = match colour.range {
            YuvRange::Limited => (16, 1.0, 1.0),
            YuvRange::Full => (0, 219.0 / 255.0, 224.0 / 255.0),
        };
        let [from_u, from_v] = [[chroma_gain, 0.0], [0.0, chroma_gain]]
            .map(|chroma| convert_chroma(chroma, colour.matrix, matrix.standard()).map(fixed));
        let luma_gain = fixed(luma_gain);
        let width = self.size.width as usize;

        let mut offsets = vec![0; width];
        let [(y, _), (u, _), (v, _)] = self.planes_mut();
        let chroma_rows = u.chunks_exact_mut(width / 2).zip(v.chunks_exact_mut(width / 2));
        for (two_rows, (u, v)) in y.chunks_exact_mut(2 * width).zip(chroma_rows) {
            for (pair, (u, v)) in offsets.as_chunks_mut::<2>().0.iter_mut().zip(u.iter_mut().zip(v))
            {
                let old_u = i32::from(*u) - 128;
                let old_v = i32::from(*v) - 128;
                let new = |plane: usize| from_u[plane] * old_u + from_v[plane] * old_v;
                *pair = [new(0) + 16 * ONE - black * luma_gain; 2];
                (*u, *v) = (byte(new(1) + 128 * ONE), byte(new(2) + 128 * ONE));
            }
            for row in two_rows.chunks_exact_mut(width) {
                for (luma, offset) in row.iter_mut().zip(&offsets) {
                    *luma = byte(i32::from(*luma) * luma_gain + offset);
                }
            }
        }
    }

    pub fn planes(&self) -> [(&[u8], Size); 3] {
        let chroma = self.chroma_size();
        let (y, rest) = self.data.split_at(self.size.pixels());
        let (u, v) = rest.split_at(chroma.pixels());
        [(y, self.size), (u, chroma), (v, chroma)]
    }

    pub(crate) fn planes_mut(&mut self) -> [(&mut [u8], Size); 3] {
        let chroma = self.chroma_size();
        let (y, rest) = self.data.split_at_mut(self.size.pixels());
        let (u, v) = rest.split_at_mut(chroma.pixels());
        [(y, self.size), (u, chroma), (v, chroma)]
    }

    fn chroma_size(&self) -> Size {
        Size::new(self.size.width / 2, self.size.height / 2)
    }

    fn view_mut(&mut self) -> YuvPlanarImageMut<'_, u8> {
        let [(y, size), (u, chroma), (v, _)] = self.planes_mut();
        YuvPlanarImageMut {
            y_plane: BufferStoreMut::Borrowed(y),
            y_stride: size.width,
            u_plane: BufferStoreMut::Borrowed(u),
            u_stride: chroma.width,
            v_plane: BufferStoreMut::Borrowed(v),
            v_stride: chroma.width,
            width: size.width,
            height: size.height,
        }
    }
}

/// Returns what chroma under one matrix adds to luma, U and V under another, all in limited range.
fn convert_chroma([u, v]: [f32; 2], from: YuvStandardMatrix, to: YuvStandardMatrix) -> [f32; 3] {
    let from = from.get_kr_kb();
    let to = to.get_kr_kb();
    let red = 2.0 * (1.0 - from.kr) * v;
    let blue = 2.0 * (1.0 - from.kb) * u;
    let green = -(from.kr * red + from.kb * blue) / (1.0 - from.kr - from.kb);
    let luma = to.kr * red + (1.0 - to.kr - to.kb) * green + to.kb * blue;
    [
        luma * 219.0 / 224.0,
        (blue - luma) / (2.0 * (1.0 - to.kb)),
        (red - luma) / (2.0 * (1.0 - to.kr)),
    ]
}
