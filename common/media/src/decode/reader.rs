//! Decodes a video one frame at a time.

use std::{
    collections::VecDeque,
    io::{Read, Seek},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use ffmpeg_next::{
    Discard, Error, Packet, Rational, Rescale, codec, decoder,
    error::EAGAIN,
    ffi,
    format::{self, stream::Disposition},
    frame, media,
    packet::Ref,
};
use playtrace_schemas::{Rate, SECOND_NS, Size, corpus::Crop, limits::SIDE};

use super::{
    orientation::Orientation,
    stretch::{Stretcher, nearest_matrix, write_plain_rgb},
    view,
};
use crate::{
    ColourMatrix, Picture,
    container::{open_file, open_input},
};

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
    /// AVI stores no time at which to show a frame, and for H.264 and HEVC, FFmpeg cannot work it
    /// out. The frames then take their packets' times in order, and this queue has those not yet taken.
    untaken_pts: Option<VecDeque<i64>>,
}

/// What a packet says of its frame. `pts` is in the stream's own units of time.
pub(crate) struct PacketInfo {
    pub pts: i64,
    pub is_key: bool,
    /// An edit list hides some frames that others need.
    pub is_shown: bool,
    /// A hash of the packet's length and of its last bytes.
    pub hash: u64,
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
        let open = || -> Result<Self, Error> {
            let mut input = open_input(content, options)?;
            let is_avi = input.format().name() == "avi";
            if is_avi {
                // SAFETY: the pointer is to the open context's own structure.
                unsafe { (*input.as_mut_ptr()).flags |= ffi::AVFMT_FLAG_GENPTS };
            }
            let stream = main_video(&input).ok_or(Error::StreamNotFound)?;
            let is_untimed =
                is_avi && matches!(stream.parameters().id(), codec::Id::H264 | codec::Id::HEVC);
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
                untaken_pts: is_untimed.then(VecDeque::new),
            })
        };
        let mut reader = open().map_err(|cause| {
            let fault = match cause {
                Error::StreamNotFound => "has no video track",
                Error::DecoderNotFound => "is in a codec that this FFmpeg cannot decode",
                _ => "is cut off, damaged or not a video",
            };
            anyhow::Error::new(cause).context(format!("{} {fault}", path.display()))
        })?;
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
                    let queued = self.untaken_pts.as_mut().and_then(VecDeque::pop_front);
                    let timestamp = queued.or(self.frame.pts()).or(self.frame.timestamp());
                    let timestamp = timestamp.unwrap_or(0);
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
        self.flush();
        Ok(())
    }

    fn flush(&mut self) {
        self.decoder.flush();
        self.untaken_pts.iter_mut().for_each(VecDeque::clear);
    }

    pub(crate) fn nanoseconds(&self, pts: i64) -> i64 {
        pts.rescale(self.time_base, NANOSECOND)
    }

    /// Lists the rest of the stream's packets, and decodes nothing. A damaged packet is listed
    /// unless it is the last, which is only cut off.
    pub(crate) fn list_packets(&mut self) -> Result<Vec<PacketInfo>> {
        let mut packets = Vec::new();
        let mut whole_count = 0;
        while let Some(packet) = self.read_packet()? {
            // SAFETY: the pointer is to the packet's own, initialised structure.
            let is_shown = unsafe { (*packet.as_ptr()).flags } & ffi::AV_PKT_FLAG_DISCARD == 0;
            let hash = hash_end(packet.data().unwrap_or_default());
            let info = |pts| PacketInfo { pts, is_key: packet.is_key(), is_shown, hash };
            packets.extend(packet.pts().map(info));
            if !packet.is_corrupt() {
                whole_count = packets.len();
            }
        }
        packets.truncate(whole_count);
        Ok(packets)
    }

    /// Makes the key frame with exactly this `pts` the next to be decoded.
    pub(crate) fn start_at(&mut self, key_pts: i64) -> Result<()> {
        // A container with no index is searched by decoding times, which can overshoot the key frame.
        let earlier_pts = key_pts.saturating_sub(SECOND_NS.rescale(NANOSECOND, self.time_base));
        let mut key = None;
        for target in [key_pts, earlier_pts] {
            let flags = ffi::AVSEEK_FLAG_BACKWARD;
            // SAFETY: the context is open. Where seeking fails, the search below does too.
            unsafe {
                ffi::av_seek_frame(self.input.as_mut_ptr(), self.stream as i32, target, flags)
            };
            key = self.skip_to(key_pts)?;
            if key.is_some() {
                break;
            }
        }
        if key.is_none() {
            *self = Self::open(&self.path)?;
            key = self.skip_to(key_pts)?;
        }
        self.flush();
        self.decoder.skip_frame(Discard::Default);
        self.first_wanted = key_pts;
        self.send(key)
    }

    fn skip_to(&mut self, key_pts: i64) -> Result<Option<Packet>> {
        while let Some(packet) = self.read_packet()? {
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
        self.cropped_picture(None, size)
    }

    /// Does as [`Self::picture`] for only the part of the frame that a `crop` keeps.
    pub fn cropped_picture(&mut self, crop: Option<Crop>, size: Size) -> Result<Picture> {
        let shown = self.size();
        let pixels = crop.map(|crop| self.orientation.stored_rect(crop.in_frame(shown), shown));
        let picture = view::select(&self.frame, pixels).and_then(|view| {
            let frame = view.as_ref().unwrap_or(&self.frame);
            self.stretcher.picture(frame, self.orientation.turn(size))
        });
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
        let is_unwanted = gap.is_some_and(|index| (1..self.wanted_ns.len()).contains(&index))
            && self.untaken_pts.is_none();
        self.decoder.skip_frame(if is_unwanted { Discard::NonReference } else { Discard::Default });
        self.send(packet)
    }

    fn send(&mut self, packet: Option<Packet>) -> Result<()> {
        if let Some(packet) = packet.filter(|packet| self.decoder.send_packet(packet).is_ok()) {
            self.untaken_pts.iter_mut().for_each(|queue| queue.extend(packet.pts()));
            return Ok(());
        }
        self.decoder.send_eof().with_context(|| format!("cannot decode {}", self.path.display()))
    }

    /// Returns `None` at the end of the stream, and at a damaged packet.
    pub(crate) fn next_packet(&mut self) -> Result<Option<Packet>> {
        Ok(self.read_packet()?.filter(|packet| !packet.is_corrupt()))
    }

    fn read_packet(&mut self) -> Result<Option<Packet>> {
        loop {
            let mut packet = Packet::empty();
            match packet.read(&mut self.input) {
                Ok(()) if packet.stream() != self.stream => {}
                Ok(()) => {
                    if self.untaken_pts.is_some() {
                        packet.set_pts(packet.dts());
                    }
                    return Ok(Some(packet));
                }
                Err(Error::Eof | Error::InvalidData) => return Ok(None),
                Err(error) => {
                    return Err(error).context(format!("cannot read {}", self.path.display()));
                }
            }
        }
    }
}

/// Returns the stream that a player would show. Cover art is a video stream too.
fn main_video(input: &format::context::Input) -> Option<format::stream::Stream<'_>> {
    let moves = |stream: &format::stream::Stream| {
        stream.parameters().medium() == media::Type::Video
            && !stream.disposition().contains(Disposition::ATTACHED_PIC)
    };
    input.streams().best(media::Type::Video).filter(moves).or_else(|| input.streams().find(moves))
}

/// Returns an FNV-1a hash. The end of a compressed frame depends on all that comes before it.
fn hash_end(bytes: &[u8]) -> u64 {
    const PRIME: u64 = 0x100_0000_01b3;
    let end = bytes.iter().rev().take(64);
    end.fold(bytes.len() as u64, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(PRIME))
}

/// The decoder paints over most damage, and says so only here.
fn is_damaged(frame: &frame::Video) -> bool {
    // SAFETY: the pointer is to the frame's own, initialised structure.
    frame.is_corrupt() || unsafe { (*frame.as_ptr()).decode_error_flags } != 0
}
