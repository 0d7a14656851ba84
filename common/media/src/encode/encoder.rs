//! Opens and runs H.264 encoders, on the graphics card or in software.

use std::{ptr, str::FromStr};

use anyhow::{Context, Result, bail, ensure};
use ffmpeg_next::{
    Dictionary, Error, Packet, Rational, codec, color, encoder,
    error::{EAGAIN, ENOSYS},
    ffi,
    format::Pixel,
    frame, picture,
};
use playtrace_schemas::{Rate, Size};

use crate::{ColourMatrix, Picture, container::checked};

/// The ceiling of a recording's bit rate at [`REFERENCE_SIZE`] and [`REFERENCE_FPS`].
const REFERENCE_BITS_PER_SECOND: f64 = 4_300_000.0;
const REFERENCE_SIZE: Size = Size::new(1280, 720);
const REFERENCE_FPS: f64 = 30.0;
/// Neighbouring pixels and frames are more alike the more of them there are, so the ceiling grows
/// with only this power of their number.
const BIT_RATE_EXPONENT: f64 = 0.75;
/// A small picture has as much in it as a large one, and its file is small whatever its ceiling.
const MIN_BITS_PER_SECOND: f64 = 2_500_000.0;
/// A hardware encoder aims at this many bits for each pixel of each frame, below the ceiling.
const BITS_PER_PIXEL: f64 = 0.3;
/// Frames between key frames in a corpus, which bounds the cost of reading from any step.
const CORPUS_GOP: u32 = 16;
/// These give at least the PSNR of `veryfast` at CRF 18, in a third of its time to encode and half
/// of its time to decode, for up to half as many bytes again.
const CORPUS_OPTIONS: &[(&str, &str)] =
    &[("preset", "ultrafast"), ("crf", "20"), ("x264-params", "subme=1"), ("forced-idr", "1")];
/// People watch a clip once and send it on, so it is made sharp and small rather than quick to seek in.
const CLIP_OPTIONS: &[(&str, &str)] = &[("preset", "veryfast"), ("crf", "20")];

/// Returns the ceiling of the bit rate of a recording's video.
pub fn max_bits_per_second(size: Size, fps: Rate) -> usize {
    let pixels = size.pixels() as f64 / REFERENCE_SIZE.pixels() as f64;
    let frames = fps.per_second() as f64 / REFERENCE_FPS;
    let scaled = REFERENCE_BITS_PER_SECOND * (pixels * frames).powf(BIT_RATE_EXPONENT);
    scaled.max(MIN_BITS_PER_SECOND) as usize
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoder {
    Nvenc,
    Amf,
    QuickSync,
    Vaapi,
    VideoToolbox,
    Software,
}

impl Encoder {
    /// Every encoder, in order of preference.
    pub const ALL: [Self; 6] =
        [Self::Nvenc, Self::Amf, Self::QuickSync, Self::Vaapi, Self::VideoToolbox, Self::Software];

    /// Returns FFmpeg's name for the encoder.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nvenc => "h264_nvenc",
            Self::Amf => "h264_amf",
            Self::QuickSync => "h264_qsv",
            Self::Vaapi => "h264_vaapi",
            Self::VideoToolbox => "h264_videotoolbox",
            Self::Software => "libx264",
        }
    }

    /// Encodes and decodes a few frames. A build lists encoders whose hardware is absent, and a
    /// driver can open and then give nothing, or black.
    pub fn probe(self) -> Result<()> {
        const SIZE: Size = Size::new(320, 240);
        const FRAME_MS: i64 = 33;
        const MAX_FRAMES: i64 = 10;
        const GREY: u8 = 180;
        let picture = Picture::from_rgb(&vec![GREY; SIZE.pixels() * 3], SIZE);
        let mut session = Session::open(SIZE, Rate::hz(30), Purpose::Recording(self))?;
        let mut packets = Vec::new();
        for frame in 0..MAX_FRAMES {
            packets = session.encode(&picture, frame * FRAME_MS, false)?;
            if !packets.is_empty() {
                break;
            }
            // Some encoders work in the background, and never wait for a result.
            std::thread::sleep(std::time::Duration::from_millis(FRAME_MS as u64));
        }
        let name = self.name();
        ensure!(!packets.is_empty(), "{name} holds frames back, which a crash would lose");
        let parameters = codec::Parameters::from(&session.encoder);
        let mut decoder = codec::Context::from_parameters(parameters)?.decoder().video()?;
        let mut decoded = frame::Video::empty();
        decoder.send_packet(&packets[0])?;
        decoder.send_eof()?;
        let received = decoder.receive_frame(&mut decoded);
        received.with_context(|| format!("the output of {name} does not decode"))?;
        ensure!(decoded.data(0)[0].abs_diff(picture.luma()[0]) < 8, "{name} gives a wrong picture");
        Ok(())
    }

    /// Explains why the encoder did not open.
    fn explain(self, cause: Error, size: Size) -> anyhow::Error {
        match (self, cause) {
            (Self::Nvenc, Error::Other { errno: ENOSYS }) => OldDriver.into(),
            _ => anyhow::Error::new(cause)
                .context(format!("{} does not open at {size}", self.name())),
        }
    }

    /// With no look-ahead or queue, no frame waits in the encoder for a crash to take it.
    fn options(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Nvenc => &[("preset", "p4"), ("tune", "ll"), ("rc", "vbr"), ("delay", "0")],
            // Low latency turns intra refresh on, and cuts need whole key frames.
            Self::Amf => &[
                ("usage", "lowlatency"),
                ("rc", "vbr_peak"),
                ("frame_skipping", "0"),
                ("intra_refresh_mb", "0"),
            ],
            Self::QuickSync => &[("async_depth", "1"), ("preset", "veryfast")],
            Self::Vaapi => &[("async_depth", "1")],
            Self::VideoToolbox => &[("realtime", "1")],
            Self::Software => &[("preset", "ultrafast"), ("tune", "zerolatency"), ("crf", "23")],
        }
    }
}

/// The machine has an NVIDIA encoder, which only its driver keeps from use.
#[derive(Debug, thiserror::Error)]
#[error(
    "h264_nvenc needs a newer NVIDIA driver than this machine has; update the driver, to version 570 \
     or later"
)]
pub struct OldDriver;

impl FromStr for Encoder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wanted = text.trim().to_lowercase();
        let wanted = if wanted == "software" { Self::Software.name() } else { &wanted };
        let is_wanted = |name: &str| name == wanted || name.strip_prefix("h264_") == Some(wanted);
        Self::ALL.into_iter().find(|encoder| is_wanted(encoder.name())).ok_or_else(|| {
            format!(
                "{text} is not an encoder; give nvenc, amf, qsv, vaapi, videotoolbox or software"
            )
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// A recording's timestamps are milliseconds.
    Recording(Encoder),
    /// A corpus's timestamps count frames.
    Corpus(ColourMatrix),
    /// A clip's timestamps count frames too, and it has this many.
    Clip { frames: i64, has_audio: bool },
}

/// An open encoder.
pub(crate) struct Session {
    pub encoder: encoder::video::Encoder,
    pub time_base: Rational,
    matrix: ColourMatrix,
    frame: frame::Video,
    surfaces: Option<Surfaces>,
}

impl Session {
    pub fn open(size: Size, rate: Rate, purpose: Purpose) -> Result<Self> {
        crate::start_ffmpeg();
        let per_second = rate.per_second() as i32;
        let (kind, ticks_per_second, gop, options) = match purpose {
            Purpose::Recording(kind) => (kind, 1000, 4 * per_second as u32, kind.options()),
            Purpose::Corpus(_) => (Encoder::Software, per_second, CORPUS_GOP, CORPUS_OPTIONS),
            Purpose::Clip { .. } => {
                (Encoder::Software, per_second, 2 * per_second as u32, CLIP_OPTIONS)
            }
        };
        let matrix =
            if let Purpose::Corpus(matrix) = purpose { matrix } else { ColourMatrix::default() };
        let Some(codec) = encoder::find_by_name(kind.name()) else {
            bail!("this FFmpeg was built without {}", kind.name())
        };
        let time_base = Rational::new(1, ticks_per_second);
        let format = if kind == Encoder::Software { Pixel::YUV420P } else { Pixel::NV12 };

        let mut video = codec::Context::new_with_codec(codec).encoder().video()?;
        video.set_width(size.width);
        video.set_height(size.height);
        video.set_format(format);
        video.set_colorspace(match matrix {
            ColourMatrix::Bt601 => color::Space::SMPTE170M,
            ColourMatrix::Bt709 => color::Space::BT709,
        });
        video.set_color_range(color::Range::MPEG);
        video.set_color_primaries(color::Primaries::BT709);
        video.set_color_transfer_characteristic(color::TransferCharacteristic::BT709);
        video.set_time_base(time_base);
        video.set_frame_rate(Some(Rational::new(per_second, 1)));
        video.set_gop(gop);
        video.set_max_b_frames(0);
        let mut flags = codec::Flags::GLOBAL_HEADER;
        flags.set(codec::Flags::LOW_DELAY, kind == Encoder::Amf);
        video.set_flags(flags);
        let mut options: Dictionary = options.iter().collect();
        // One thread costs least in total, and gives the same bytes on any machine.
        options.set("threads", "1");
        if let Purpose::Recording(kind) = purpose {
            let ceiling = max_bits_per_second(size, rate);
            video.set_max_bit_rate(ceiling);
            options.set("bufsize", &ceiling.to_string());
            if kind != Encoder::Software {
                let wanted = size.pixels() as f64 * f64::from(per_second) * BITS_PER_PIXEL;
                video.set_bit_rate((wanted as usize).min(ceiling * 9 / 10));
            }
        }
        let surfaces = (kind == Encoder::Vaapi).then(|| Surfaces::attach(&mut video, size));
        let surfaces = surfaces.transpose().context("h264_vaapi finds no device that opens")?;
        let encoder = video.open_with(options).map_err(|cause| kind.explain(cause, size))?;
        let frame = frame::Video::new(format, size.width, size.height);
        Ok(Self { encoder, time_base, matrix, frame, surfaces })
    }

    /// Encodes a picture, as a key frame if `key` is set, and returns the packets that are ready.
    pub fn encode(&mut self, picture: &Picture, pts: i64, key: bool) -> Result<Vec<Packet>, Error> {
        let mut converted =
            (picture.colour().matrix != self.matrix.standard()).then(|| picture.clone());
        converted.iter_mut().for_each(|copy| copy.recolour(picture.colour(), self.matrix));
        self.fill(converted.as_ref().unwrap_or(picture))?;
        let mut uploaded =
            self.surfaces.as_ref().map(|pool| pool.upload(&self.frame)).transpose()?;
        let frame = uploaded.as_mut().unwrap_or(&mut self.frame);
        frame.set_pts(Some(pts));
        frame.set_kind(if key { picture::Type::I } else { picture::Type::None });
        self.encoder.send_frame(frame)?;
        receive_packets(&mut self.encoder)
    }

    /// Ends the stream, and returns the packets that the encoder still held.
    pub fn drain(&mut self) -> Result<Vec<Packet>, Error> {
        self.encoder.send_eof()?;
        receive_packets(&mut self.encoder)
    }

    fn fill(&mut self, picture: &Picture) -> Result<(), Error> {
        // SAFETY: the frame owns its buffers. If the encoder still holds them, it gets new ones.
        checked(unsafe { ffi::av_frame_make_writable(self.frame.as_mut_ptr()) })?;
        let interleaved = self.frame.format() == Pixel::NV12;
        let whole_planes = 0..if interleaved { 1 } else { 3 };
        whole_planes.for_each(|plane| picture.copy_plane(plane, &mut self.frame));
        if interleaved {
            let stride = self.frame.stride(1);
            interleave(picture, self.frame.data_mut(1), stride);
        }
        Ok(())
    }
}

/// Fills NV12's second plane, which holds pairs of U and V.
fn interleave(picture: &Picture, plane: &mut [u8], stride: usize) {
    let [_, (u, size), (v, _)] = picture.planes();
    let width = size.width as usize;
    for (row, (u, v)) in plane.chunks_mut(stride).zip(u.chunks(width).zip(v.chunks(width))) {
        for (pair, (u, v)) in row.as_chunks_mut::<2>().0.iter_mut().zip(u.iter().zip(v)) {
            *pair = [*u, *v];
        }
    }
}

/// VA-API encodes only from the card's own memory. The encoder owns this pool of it.
struct Surfaces(*mut ffi::AVBufferRef);

// SAFETY: FFmpeg's pools are tied to no thread, and this one moves with the encoder that owns it.
unsafe impl Send for Surfaces {}

impl Surfaces {
    fn attach(video: &mut encoder::video::Video, size: Size) -> Result<Self, Error> {
        let mut device = ptr::null_mut();
        let kind = ffi::AVHWDeviceType::AV_HWDEVICE_TYPE_VAAPI;
        // SAFETY: each pointer is checked before it is used. The pool keeps the device alive, and
        // the codec context frees the pool, whether or not it goes on to open.
        unsafe {
            let status =
                ffi::av_hwdevice_ctx_create(&mut device, kind, ptr::null(), ptr::null_mut(), 0);
            checked(status)?;
            let pool = ffi::av_hwframe_ctx_alloc(device);
            ffi::av_buffer_unref(&mut device);
            let frames = pool.as_ref().ok_or(Error::Bug)?.data.cast::<ffi::AVHWFramesContext>();
            (*video.as_mut_ptr()).hw_frames_ctx = pool;
            (*frames).format = Pixel::VAAPI.into();
            (*frames).sw_format = Pixel::NV12.into();
            ((*frames).width, (*frames).height) = (size.width as i32, size.height as i32);
            checked(ffi::av_hwframe_ctx_init(pool))?;
            video.set_format(Pixel::VAAPI);
            Ok(Self(pool))
        }
    }

    fn upload(&self, frame: &frame::Video) -> Result<frame::Video, Error> {
        let mut surface = frame::Video::empty();
        // SAFETY: the pool lives as long as the session's encoder, and both frames are its size.
        unsafe {
            checked(ffi::av_hwframe_get_buffer(self.0, surface.as_mut_ptr(), 0))?;
            checked(ffi::av_hwframe_transfer_data(surface.as_mut_ptr(), frame.as_ptr(), 0))?;
        }
        Ok(surface)
    }
}

/// Returns the packets that an encoder has ready.
pub(crate) fn receive_packets(encoder: &mut encoder::Encoder) -> Result<Vec<Packet>, Error> {
    let mut packets = Vec::new();
    loop {
        let mut packet = Packet::empty();
        match encoder.receive_packet(&mut packet) {
            Ok(()) => packets.push(packet),
            Err(Error::Eof | Error::Other { errno: EAGAIN }) => return Ok(packets),
            Err(error) => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_software_encoder_passes_its_probe_and_one_of_another_platform_fails() {
        Encoder::Software.probe().unwrap();
        let foreign =
            if cfg!(target_os = "macos") { Encoder::Vaapi } else { Encoder::VideoToolbox };
        assert!(foreign.probe().unwrap_err().to_string().contains("built without"));
    }

    #[test]
    fn the_ceiling_grows_with_the_size_and_the_rate() {
        let cases = [(640, 360, 30), (1280, 720, 30), (1920, 1080, 30), (1920, 1080, 60)];
        let kilobits = cases.map(|(width, height, fps)| {
            max_bits_per_second(Size::new(width, height), Rate::hz(fps)) / 1000
        });
        assert_eq!(kilobits, [2500, 4300, 7899, 13_285]);
    }

    #[test]
    fn only_nvencs_enosys_is_blamed_on_the_driver() {
        let explain =
            |encoder: Encoder, errno| encoder.explain(Error::Other { errno }, Size::new(2, 2));
        let old = explain(Encoder::Nvenc, ENOSYS);
        assert!(old.is::<OldDriver>() && old.to_string().contains("update the driver"));
        for other in [explain(Encoder::Nvenc, EAGAIN), explain(Encoder::QuickSync, ENOSYS)] {
            assert!(!other.is::<OldDriver>() && other.to_string().contains("does not open"));
        }
    }

    #[test]
    fn chroma_is_interleaved_into_padded_rows() {
        let picture = Picture::from_rgb(&[255, 0, 0].repeat(256), Size::new(16, 16));
        let [_, (u, _), (v, _)] = picture.planes();
        let mut plane = [0; 8 * 20];
        interleave(&picture, &mut plane, 20);
        assert_eq!(plane[..], [[u[0], v[0]].repeat(8), vec![0; 4]].concat().repeat(8));
    }
}
