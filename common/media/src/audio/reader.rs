//! Decodes a file's audio as stereo at 48 kHz, whatever it was stored as.

use std::{
    io::{Read, Seek},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use ffmpeg_next::{
    ChannelLayout, Error, Packet, Rational, Rescale, codec, decoder,
    format::{self, context::Input, sample::Type},
    frame, media,
    software::resampling,
};
use playtrace_schemas::audio::{SAMPLE_RATE, Sample, mix, sample_at, sample_ns};

use super::SAMPLE_TIME_BASE;
use crate::container::{Muxer, open_file, open_input};

const STEREO_FLOATS: format::Sample = format::Sample::F32(Type::Packed);
/// A decoder gives the right sound only once it has had this many samples before it.
const PRE_ROLL: i64 = SAMPLE_RATE / 4;
/// Containers round timestamps, so a frame that is nearer than this to the last one follows on.
const MAX_JITTER: i64 = SAMPLE_RATE / 100;
/// A resampler may hold this many samples back, and give them out with the next frame.
const MAX_HELD_SAMPLES: usize = 1024;

/// Reads forward through a file's main audio stream.
pub struct AudioReader {
    path: PathBuf,
    input: Input,
    stream: usize,
    time_base: Rational,
    decoder: decoder::Audio,
    resampler: Option<resampling::Context>,
    /// The frame that was decoded last, and the position of its first sample.
    samples: Vec<Sample>,
    position: i64,
    /// The number of packets that could not be decoded, and were read as silence.
    pub damaged_packets: usize,
}

impl AudioReader {
    /// Returns `None` if the file has no audio.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        Self::from_reader(open_file(path)?, path)
    }

    /// Does as [`Self::open`] for content that is no file. Messages call it `path`.
    pub fn from_reader(
        content: impl Read + Seek + Send + 'static,
        path: &Path,
    ) -> Result<Option<Self>> {
        let open = || -> Result<_, Error> {
            let input = open_input(content, &[])?;
            let Some(stream) = input.streams().best(media::Type::Audio) else { return Ok(None) };
            let mut decoder = codec::Context::from_parameters(stream.parameters())?.decoder();
            decoder.set_packet_time_base(stream.time_base());
            Ok(Some(Self {
                path: path.into(),
                stream: stream.index(),
                time_base: stream.time_base(),
                decoder: decoder.audio()?,
                input,
                resampler: None,
                samples: Vec::new(),
                position: i64::MIN,
                damaged_packets: 0,
            }))
        };
        open().with_context(|| format!("the audio of {} cannot be read", path.display()))
    }

    /// Jumps to shortly before `position`, by the index that a corpus's audio has.
    pub fn seek(&mut self, position: i64) -> Result<()> {
        let microseconds = sample_ns((position - PRE_ROLL).max(0)) / 1000;
        let sought = self.input.seek(microseconds, ..microseconds);
        self.decoder.flush();
        self.samples.clear();
        self.position = i64::MIN;
        sought.with_context(|| format!("cannot seek in {}", self.path.display()))
    }

    /// Adds the samples from `start` on to `out`, which stays as it is where the file has none.
    /// `start` must not be before the end of what was read last.
    pub fn read(&mut self, start: i64, out: &mut [Sample]) -> Result<()> {
        let end = start + out.len() as i64;
        loop {
            let frame_end = self.position.saturating_add(self.samples.len() as i64);
            let shared = self.position.max(start)..frame_end.min(end);
            if !shared.is_empty() {
                let from =
                    |first: i64| (shared.start - first) as usize..(shared.end - first) as usize;
                mix(&mut out[from(start)], &self.samples[from(self.position)]);
            }
            if frame_end >= end || !self.decode_frame(start - PRE_ROLL)? {
                return Ok(());
            }
        }
    }

    /// Returns the position at which the audio begins. It decodes nothing.
    pub fn first_position(mut self) -> Result<Option<i64>> {
        Ok(self.next_packet()?.and_then(|packet| self.position_of(packet.pts())))
    }

    /// Decodes the next frame, and skips the packets that end before `from`. Returns false at the end.
    fn decode_frame(&mut self, from: i64) -> Result<bool> {
        let mut frame = frame::Audio::empty();
        while self.decoder.receive_frame(&mut frame).is_err() {
            let Some(packet) = self.next_packet()? else { return Ok(false) };
            let end =
                self.position_of(packet.pts().map(|pts| pts.saturating_add(packet.duration())));
            if end.is_none_or(|end| end >= from) {
                self.damaged_packets += usize::from(self.decoder.send_packet(&packet).is_err());
            }
        }
        let expected = self.position.saturating_add(self.samples.len() as i64);
        let stamped = self.position_of(frame.timestamp().or(frame.pts()));
        let has_jumped = |stamped: &i64| stamped.abs_diff(expected) > MAX_JITTER as u64;
        self.position = stamped.filter(has_jumped).unwrap_or(expected);
        if self.position != expected {
            // What the resampler still holds belongs before the jump.
            self.resampler = None;
        }
        self.samples = self.resample(frame).unwrap_or_else(|_| {
            self.damaged_packets += 1;
            Vec::new()
        });
        Ok(true)
    }

    fn resample(&mut self, mut frame: frame::Audio) -> Result<Vec<Sample>, Error> {
        // Raw samples come with only a count of channels.
        if frame.channel_layout().bits() == 0 {
            frame.set_channel_layout(ChannelLayout::default(frame.channels().into()));
        }
        let (format, layout, rate) = (frame.format(), frame.channel_layout(), frame.rate());
        let fits = |resampler: &resampling::Context| {
            let input = resampler.input();
            (input.format, input.channel_layout.bits(), input.rate) == (format, layout.bits(), rate)
        };
        let mut resampler = match self.resampler.take().filter(fits) {
            Some(resampler) => resampler,
            None => {
                let (stereo, our_rate) = (ChannelLayout::STEREO, SAMPLE_RATE as u32);
                resampling::Context::get(format, layout, rate, STEREO_FLOATS, stereo, our_rate)?
            }
        };
        let room = frame.samples() * SAMPLE_RATE as usize / rate as usize + MAX_HELD_SAMPLES;
        let mut converted = frame::Audio::new(STEREO_FLOATS, room, ChannelLayout::STEREO);
        resampler.run(&frame, &mut converted)?;
        self.resampler = Some(resampler);
        Ok(converted.plane::<(f32, f32)>(0).iter().map(|&sample| sample.into()).collect())
    }

    fn position_of(&self, timestamp: Option<i64>) -> Option<i64> {
        timestamp.map(|timestamp| timestamp.rescale(self.time_base, SAMPLE_TIME_BASE))
    }

    /// Returns `None` at the end of the file, and where it is cut off.
    fn next_packet(&mut self) -> Result<Option<Packet>> {
        loop {
            let mut packet = Packet::empty();
            match packet.read(&mut self.input) {
                Ok(()) if packet.stream() != self.stream => {}
                Ok(()) => return Ok(Some(packet)),
                Err(Error::Eof | Error::InvalidData) => return Ok(None),
                Err(cause) => {
                    return Err(cause).context(format!("cannot read {}", self.path.display()));
                }
            }
        }
    }
}

/// Copies a recording's audio without the packets that start in `times_ns`, and returns how many
/// packets were copied.
pub fn copy_audio_without(from: &Path, to: &Path, times_ns: Range<i64>) -> Result<usize> {
    let reader = AudioReader::open(from)?;
    let mut reader = reader.with_context(|| format!("{} has no audio", from.display()))?;
    let mut muxer = Muxer::create(to, "matroska", &[], |output| {
        let original = reader.input.stream(reader.stream).ok_or(Error::StreamNotFound)?;
        output.add_stream(codec::Id::OPUS)?.set_parameters(original.parameters());
        Ok(())
    })?;
    let erased = sample_at(times_ns.start)..sample_at(times_ns.end);
    let mut copied = 0;
    while let Some(packet) = reader.next_packet()? {
        if reader.position_of(packet.pts()).is_some_and(|position| !erased.contains(&position)) {
            muxer.write(packet, 0, reader.time_base)?;
            copied += 1;
        }
    }
    muxer.finish().map(|()| copied)
}
