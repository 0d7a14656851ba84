//! Decoding, one frame at a time.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ffmpeg_next::{
    Dictionary, Error, Packet, Rational, Rescale, codec, color, decoder,
    error::EAGAIN,
    ffi,
    format::{self, Pixel, context::StreamIo},
    frame, media,
    packet::Ref,
    software::scaling,
};
use playtrace_schemas::{SECOND_NS, Size};
use yuv::{YuvRange, YuvStandardMatrix};

use crate::{Picture, Scaler, picture::Colour, scaler::Rows};

const NANOSECOND: Rational = Rational(1, SECOND_NS as i32);
const MICROSECOND_NS: i64 = 1000;

pub struct VideoReader {
    path: PathBuf,
    input: format::context::Input,
    stream: usize,
    time_base: Rational,
    decoder: decoder::Video,
    frame: frame::Video,
    scaler: Scaler,
    /// Frames that are shown before the key frame last sought need pictures from before it.
    first_wanted: i64,
}

/// Where a frame is in its stream's own units of time, from its packet alone.
pub(crate) struct Stamp {
    pub pts: i64,
    pub is_key: bool,
    /// An edit list hides some frames that others need.
    pub is_shown: bool,
}

impl VideoReader {
    pub fn open(path: &Path) -> Result<Self> {
        crate::start_ffmpeg();
        let file =
            std::fs::File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let open = || -> Result<Self, Error> {
            // A playlist under a video's name must not lead FFmpeg to other files or hosts.
            let options = Dictionary::from_iter([("format_whitelist", "matroska,mov")]);
            let io = StreamIo::from_read_seek(file)?;
            let input = format::input_from_stream(io, None, Some(options))?;
            let stream = input.streams().best(media::Type::Video).ok_or(Error::StreamNotFound)?;
            let decoder =
                codec::Context::from_parameters(stream.parameters())?.decoder().video()?;
            let (stream, time_base) = (stream.index(), stream.time_base());
            let (frame, scaler) = (frame::Video::empty(), Scaler::default());
            let (path, first_wanted) = (path.into(), i64::MIN);
            Ok(Self { path, input, stream, time_base, decoder, frame, scaler, first_wanted })
        };
        open().with_context(|| format!("{} is cut off, damaged or not a video", path.display()))
    }

    /// Decodes the next frame and returns its timestamp in nanoseconds.
    /// A video ends at its first damage, so that no frame is ever skipped unnoticed.
    pub fn advance(&mut self) -> Result<Option<i64>> {
        loop {
            match self.decoder.receive_frame(&mut self.frame) {
                Ok(()) if is_damaged(&self.frame) => return Ok(None),
                Ok(()) => {
                    let timestamp = self.frame.pts().or(self.frame.timestamp()).unwrap_or(0);
                    return Ok(Some(self.nanoseconds(timestamp)));
                }
                Err(Error::Other { errno: EAGAIN }) => self.feed()?,
                Err(_) => return Ok(None),
            }
        }
    }

    /// Goes back or forward to the last key frame at or before `timestamp_ns`.
    pub fn seek(&mut self, timestamp_ns: i64) -> Result<()> {
        let target = timestamp_ns / MICROSECOND_NS;
        self.input
            .seek(target, ..target)
            .with_context(|| format!("cannot seek in {}", self.path.display()))?;
        self.decoder.flush();
        Ok(())
    }

    pub(crate) fn nanoseconds(&self, pts: i64) -> i64 {
        pts.rescale(self.time_base, NANOSECOND)
    }

    /// Reads to the end, and decodes nothing.
    pub(crate) fn stamps(&mut self) -> Result<Vec<Stamp>> {
        let mut stamps = Vec::new();
        while let Some(packet) = self.next_packet()? {
            // SAFETY: the pointer is to the packet's own, initialised structure.
            let is_shown = unsafe { (*packet.as_ptr()).flags } & ffi::AV_PKT_FLAG_DISCARD == 0;
            let stamp = |pts| Stamp { pts, is_key: packet.is_key(), is_shown };
            stamps.extend(packet.pts().map(stamp));
        }
        Ok(stamps)
    }

    /// Makes the frame with exactly this stamp the next to be decoded.
    pub(crate) fn start_at(&mut self, key_pts: i64) -> Result<()> {
        let (input, stream) = (&mut self.input, self.stream as i32);
        // SAFETY: the context is open. Where seeking fails, the search below does too.
        unsafe {
            ffi::av_seek_frame(input.as_mut_ptr(), stream, key_pts, ffi::AVSEEK_FLAG_BACKWARD)
        };
        let mut key = self.skip_to(key_pts)?;
        if key.is_none() {
            *self = Self::open(&self.path)?;
            key = self.skip_to(key_pts)?;
        }
        self.decoder.flush();
        self.first_wanted = key_pts;
        self.send(key)
    }

    fn skip_to(&mut self, key_pts: i64) -> Result<Option<Packet>> {
        while let Some(packet) = self.next_packet()? {
            if packet.pts() == Some(key_pts) {
                return Ok(Some(packet));
            } else if packet.is_key() && packet.pts() > Some(key_pts) {
                break;
            }
        }
        Ok(None)
    }

    /// The size that its stream begins with, until a frame is decoded.
    pub(crate) fn declared_size(&self) -> Size {
        Size::new(self.decoder.width(), self.decoder.height())
    }

    /// The size of the frame last decoded.
    pub fn size(&self) -> Size {
        Size::new(self.frame.width(), self.frame.height())
    }

    /// The frame last decoded, stretched to `size`.
    pub fn picture(&mut self, size: Size) -> Result<Picture> {
        let (mut colour, format) = (colour_of(&self.frame), self.frame.format());
        let mut converted = frame::Video::empty();
        let frame = if is_planar_8_bit(format) {
            &self.frame
        } else {
            let Size { width, height } = self.size();
            let flags = scaling::Flags::POINT;
            scaling::Context::get(format, width, height, Pixel::YUV444P, width, height, flags)
                .and_then(|mut context| context.run(&self.frame, &mut converted))
                .with_context(|| format!("{} has unusable pixels", self.path.display()))?;
            if self.frame.color_space() == color::Space::RGB {
                colour.range = YuvRange::Limited;
            }
            &converted
        };
        let planes = [0, 1, 2].map(|index| Rows {
            data: frame.data(index),
            size: Size::new(frame.plane_width(index), frame.plane_height(index)),
            stride: frame.stride(index) as u32,
        });
        Ok(self.scaler.decoded(planes, colour, size))
    }

    fn feed(&mut self) -> Result<()> {
        match self.next_packet()? {
            Some(packet) if packet.pts().is_some_and(|pts| pts < self.first_wanted) => Ok(()),
            packet => self.send(packet),
        }
    }

    fn send(&mut self, packet: Option<Packet>) -> Result<()> {
        if packet.is_some_and(|packet| self.decoder.send_packet(&packet).is_ok()) {
            return Ok(());
        }
        self.decoder.send_eof().with_context(|| format!("cannot decode {}", self.path.display()))
    }

    fn next_packet(&mut self) -> Result<Option<Packet>> {
        loop {
            let mut packet = Packet::empty();
            match packet.read(&mut self.input) {
                Ok(()) if packet.stream() != self.stream => {}
                Ok(()) => return Ok((!packet.is_corrupt()).then_some(packet)),
                Err(Error::Eof | Error::InvalidData) => return Ok(None),
                Err(error) => {
                    return Err(error)
                        .with_context(|| format!("cannot read {}", self.path.display()));
                }
            }
        }
    }
}

/// The decoder paints over most damage, and says so only here.
fn is_damaged(frame: &frame::Video) -> bool {
    // SAFETY: the pointer is to the frame's own, initialised structure.
    frame.is_corrupt() || unsafe { (*frame.as_ptr()).decode_error_flags } != 0
}

fn is_planar_8_bit(format: Pixel) -> bool {
    use Pixel::{YUV420P, YUV422P, YUV444P, YUVJ420P, YUVJ422P, YUVJ444P};
    matches!(format, YUV420P | YUV422P | YUV444P | YUVJ420P | YUVJ422P | YUVJ444P)
}

fn colour_of(frame: &frame::Video) -> Colour {
    Colour {
        range: match frame.color_range() {
            color::Range::JPEG => YuvRange::Full,
            _ => YuvRange::Limited,
        },
        matrix: match frame.color_space() {
            color::Space::BT709 => YuvStandardMatrix::Bt709,
            color::Space::BT2020NCL => YuvStandardMatrix::Bt2020,
            _ => YuvStandardMatrix::Bt601,
        },
    }
}
