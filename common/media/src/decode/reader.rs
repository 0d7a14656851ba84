//! Decodes a video one frame at a time.

use std::{
    fs::File,
    io::{Read, Seek},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use ffmpeg_next::{
    Dictionary, Discard, Error, Packet, Rational, Rescale, codec, decoder,
    error::EAGAIN,
    ffi,
    format::{self, context::StreamIo},
    frame, media,
    packet::Ref,
};
use playtrace_schemas::{Rate, SECOND_NS, Size, limits::SIDE};

use super::{
    orientation::Orientation,
    stretch::{Stretcher, nearest_matrix, write_plain_rgb},
};
use crate::{ColourMatrix, Picture};

const NANOSECOND: Rational = Rational(1, SECOND_NS as i32);
const MICROSECOND_NS: i64 = 1000;

pub struct VideoReader {
    path: PathBuf,
    input: format::context::Input,
    stream: usize,
    time_base: Rational,
    decoder: decoder::Video,
    frame: frame::Video,
    stretcher: Stretcher,
    orientation: Orientation,
    /// Frames that are shown before the key frame last sought need pictures from before it.
    first_wanted: i64,
    /// The frames to decode, sorted. Others between them are skipped, unless these depend on them.
    pub(crate) wanted_ns: Vec<i64>,
}

/// What a packet says of its frame. `pts` is in the stream's own units of time.
pub(crate) struct PacketInfo {
    pub pts: i64,
    pub is_key: bool,
    /// An edit list hides some frames that others need.
    pub is_shown: bool,
}

impl VideoReader {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(open_file(path)?, path, &[])
    }

    /// Opens a corpus's video, and keeps FFmpeg from decoding its start to see what it holds.
    pub fn open_unprobed(path: &Path) -> Result<Self> {
        Self::from_reader(open_file(path)?, path)
    }

    /// Does as [`Self::open_unprobed`] for a video that is no file. Messages call it `path`.
    pub fn from_reader(content: impl Read + Seek + Send + 'static, path: &Path) -> Result<Self> {
        Self::open_with(content, path, &[("codec_whitelist", "none"), ("probesize", "32")])
    }

    fn open_with(
        content: impl Read + Seek + Send + 'static,
        path: &Path,
        options: &[(&str, &str)],
    ) -> Result<Self> {
        crate::start_ffmpeg();
        let open = || -> Result<Self, Error> {
            // A playlist under a video's name must not lead FFmpeg to other files or hosts.
            let mut options: Dictionary = options.iter().collect();
            options.set("format_whitelist", "matroska,mov");
            let io = StreamIo::from_read_seek(content)?;
            let input = format::input_from_stream(io, None, Some(options))?;
            let stream = input.streams().best(media::Type::Video).ok_or(Error::StreamNotFound)?;
            let mut context = codec::Context::from_parameters(stream.parameters())?;
            // This bounds a size that changes within the stream. FFmpeg counts the rows' padding too.
            // SAFETY: the pointer is to the context's own structure, which is not yet open.
            unsafe { (*context.as_mut_ptr()).max_pixels = i64::from(SIDE + 64).pow(2) };
            Ok(Self {
                path: path.into(),
                stream: stream.index(),
                time_base: stream.time_base(),
                decoder: context.decoder().video()?,
                input,
                frame: frame::Video::empty(),
                stretcher: Stretcher::default(),
                orientation: Orientation::default(),
                first_wanted: i64::MIN,
                wanted_ns: Vec::new(),
            })
        };
        let mut reader = open()
            .with_context(|| format!("{} is cut off, damaged or not a video", path.display()))?;
        reader.orientation = Orientation::from_stream(&reader.stream()).map_err(|cause| {
            anyhow!("{} cannot be used, as {cause}; encode it again with ffmpeg", path.display())
        })?;
        let declared = reader.stream().parameters();
        // SAFETY: the pointer is to the stream's own, initialised structure.
        let [width, height] = unsafe { [(*declared.as_ptr()).width, (*declared.as_ptr()).height] };
        ensure!(
            width.max(height) <= SIDE as i32,
            "{} is {width}x{height}, and a side may be {SIDE} at most; scale it down",
            path.display()
        );
        Ok(reader)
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

    /// In a corpus's video, goes to the last key frame at or before frame `number`.
    pub fn seek_frame(&mut self, number: i64, rate: Rate) -> Result<()> {
        self.seek(rate.start_ns(number) + rate.start_ns(1) / 4)
    }

    /// In a corpus's video, decodes on to frame `number`, and returns whether it is there.
    pub fn advance_to_frame(&mut self, number: i64, rate: Rate) -> Result<bool> {
        while let Some(time_ns) = self.advance()? {
            let decoded = rate.tick_after(time_ns + rate.start_ns(1) / 2) - 1;
            if decoded >= number {
                return Ok(decoded == number);
            }
        }
        Ok(false)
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

    /// Lists the rest of the stream's packets, and decodes nothing.
    pub(crate) fn list_packets(&mut self) -> Result<Vec<PacketInfo>> {
        let mut packets = Vec::new();
        while let Some(packet) = self.next_packet()? {
            // SAFETY: the pointer is to the packet's own, initialised structure.
            let is_shown = unsafe { (*packet.as_ptr()).flags } & ffi::AV_PKT_FLAG_DISCARD == 0;
            let info = |pts| PacketInfo { pts, is_key: packet.is_key(), is_shown };
            packets.extend(packet.pts().map(info));
        }
        Ok(packets)
    }

    /// Makes the key frame with exactly this `pts` the next to be decoded.
    pub(crate) fn start_at(&mut self, key_pts: i64) -> Result<()> {
        let input = &mut self.input;
        let flags = ffi::AVSEEK_FLAG_BACKWARD;
        // SAFETY: the context is open. Where seeking fails, the search below does too.
        unsafe { ffi::av_seek_frame(input.as_mut_ptr(), self.stream as i32, key_pts, flags) };
        let mut key = self.skip_to(key_pts)?;
        if key.is_none() {
            *self = Self::open(&self.path)?;
            key = self.skip_to(key_pts)?;
        }
        self.decoder.flush();
        self.decoder.skip_frame(Discard::Default);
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

    pub(crate) fn stream(&self) -> format::stream::Stream<'_> {
        self.input.stream(self.stream).expect("it was found in opening")
    }

    /// Returns the size that the stream begins with. It holds until a frame is decoded.
    pub(crate) fn declared_size(&self) -> Size {
        self.orientation.turn(Size::new(self.decoder.width(), self.decoder.height()))
    }

    pub(crate) fn declared_matrix(&self) -> ColourMatrix {
        nearest_matrix(self.decoder.color_space())
    }

    /// Returns the size of the frame last decoded.
    pub fn size(&self) -> Size {
        self.orientation.turn(Size::new(self.frame.width(), self.frame.height()))
    }

    /// Returns the frame last decoded, upright and stretched to `size`.
    pub fn picture(&mut self, size: Size) -> Result<Picture> {
        let picture = self.stretcher.picture(&self.frame, self.orientation.turn(size));
        let picture = picture.map(|stored| self.orientation.apply(stored));
        picture.with_context(|| format!("{} has unusable pixels", self.path.display()))
    }

    /// Writes the frame last decoded as rows of RGB, at the encodable size nearest to its own.
    pub(crate) fn write_rgb(&mut self, rgb: &mut [u8]) -> Result<()> {
        if self.orientation != Orientation::default() || !write_plain_rgb(&self.frame, rgb) {
            rgb.copy_from_slice(&self.picture(self.size().encodable())?.to_rgb());
        }
        Ok(())
    }

    fn feed(&mut self) -> Result<()> {
        let packet = self.next_packet()?;
        let pts = packet.as_ref().and_then(Packet::pts);
        if pts.is_some_and(|pts| pts < self.first_wanted) {
            return Ok(());
        }
        let gap = pts.and_then(|pts| self.wanted_ns.binary_search(&self.nanoseconds(pts)).err());
        let is_unwanted = gap.is_some_and(|index| (1..self.wanted_ns.len()).contains(&index));
        self.decoder.skip_frame(if is_unwanted { Discard::NonReference } else { Discard::Default });
        self.send(packet)
    }

    fn send(&mut self, packet: Option<Packet>) -> Result<()> {
        if packet.is_some_and(|packet| self.decoder.send_packet(&packet).is_ok()) {
            return Ok(());
        }
        self.decoder.send_eof().with_context(|| format!("cannot decode {}", self.path.display()))
    }

    pub(crate) fn next_packet(&mut self) -> Result<Option<Packet>> {
        loop {
            let mut packet = Packet::empty();
            match packet.read(&mut self.input) {
                Ok(()) if packet.stream() != self.stream => {}
                Ok(()) => return Ok((!packet.is_corrupt()).then_some(packet)),
                Err(Error::Eof | Error::InvalidData) => return Ok(None),
                Err(error) => {
                    return Err(error).context(format!("cannot read {}", self.path.display()));
                }
            }
        }
    }
}

fn open_file(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot open {}", path.display()))
}

/// The decoder paints over most damage, and says so only here.
fn is_damaged(frame: &frame::Video) -> bool {
    // SAFETY: the pointer is to the frame's own, initialised structure.
    frame.is_corrupt() || unsafe { (*frame.as_ptr()).decode_error_flags } != 0
}
