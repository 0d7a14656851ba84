//! Writes H.264 into a file.

use std::path::Path;

use anyhow::{Context, Result};
use ffmpeg_next::{Packet, Rational, codec};
use playtrace_schemas::{
    Rate, Size,
    audio::{Sample, first_sample_of_step},
};

use super::encoder::{Purpose, Session};
use crate::{
    ColourMatrix, Encoder, Picture,
    audio::{
        SAMPLE_TIME_BASE,
        encoder::{AAC, AudioEncoder},
    },
    container::Muxer,
};

const ENCODER_FAILED: &str = "the encoder has failed";
/// An MP4's index needs no more room than this.
const INDEX_HEADER_BYTES: i64 = 4096;
const INDEX_BYTES_PER_PACKET: i64 = 48;
const VIDEO_STREAM: usize = 0;
const AUDIO_STREAM: usize = 1;

pub struct VideoWriter {
    muxer: Muxer,
    session: Session,
    /// Only a clip has its sound in the same file.
    audio: Option<AudioEncoder>,
    size: Size,
}

impl VideoWriter {
    /// Creates an MKV with timestamps in milliseconds, readable up to the last [`Self::flush`].
    pub fn for_recording(path: &Path, size: Size, fps: Rate, encoder: Encoder) -> Result<Self> {
        Self::create(path, size, fps, Purpose::Recording(encoder), "matroska")
    }

    /// Creates a constant-rate MP4 with timestamps in frames.
    pub fn for_corpus(path: &Path, size: Size, rate: Rate) -> Result<Self> {
        Self::for_chunks(path, size, rate, ColourMatrix::default())
    }

    /// Creates a corpus's video, to which [`Self::append`] adds parts encoded with these settings.
    pub fn for_chunks(path: &Path, size: Size, rate: Rate, matrix: ColourMatrix) -> Result<Self> {
        Self::create(path, size, rate, Purpose::Corpus(matrix), "mp4")
    }

    /// Creates an MP4 of at most so many `frames`, which plays while it is still being downloaded.
    pub fn for_clip(
        path: &Path,
        size: Size,
        rate: Rate,
        frames: i64,
        has_audio: bool,
    ) -> Result<Self> {
        Self::create(path, size, rate, Purpose::Clip { frames, has_audio }, "mp4")
    }

    fn create(
        path: &Path,
        size: Size,
        rate: Rate,
        purpose: Purpose,
        container: &str,
    ) -> Result<Self> {
        let session = Session::open(size, rate, purpose)?;
        let has_audio = matches!(purpose, Purpose::Clip { has_audio: true, .. });
        let audio = has_audio.then(|| AudioEncoder::open(&AAC)).transpose()?;
        let index_bytes = match purpose {
            Purpose::Clip { frames, .. } => {
                let samples = first_sample_of_step(frames as usize, rate);
                let audio_packets =
                    audio.as_ref().map_or(0, |audio| samples / audio.frame_samples() as i64);
                Some(
                    (INDEX_HEADER_BYTES + INDEX_BYTES_PER_PACKET * (frames + audio_packets))
                        .to_string(),
                )
            }
            _ => None,
        };
        // This does what `faststart` does, which would have to open the file again by name.
        let options = index_bytes.as_deref().map(|bytes| ("moov_size", bytes));
        let muxer = Muxer::create(path, container, options.as_slice(), |output| {
            let mut stream = output.add_stream(codec::Id::H264)?;
            stream.set_parameters(&session.encoder);
            stream.set_time_base(session.time_base);
            stream.set_avg_frame_rate(Rational::new(rate.per_second() as i32, 1));
            if let Some(audio) = &audio {
                output.add_stream(codec::Id::AAC)?.set_parameters(&audio.encoder);
            }
            Ok(())
        })?;
        Ok(Self { muxer, session, audio, size })
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub(crate) fn parameters(&self) -> codec::Parameters {
        (&self.session.encoder).into()
    }

    /// Encodes a picture. Timestamps must rise. A `key` frame can be decoded with none before it.
    pub fn write(&mut self, picture: &Picture, timestamp: i64, key: bool) -> Result<()> {
        assert_eq!(picture.size(), self.size);
        let packets = self.session.encode(picture, timestamp, key).context(ENCODER_FAILED)?;
        self.write_packets(packets)
    }

    /// Adds frames to a corpus's video, the first of which gets the number `first`.
    pub fn append(&mut self, EncodedChunk(mut packets): EncodedChunk, first: i64) -> Result<()> {
        for packet in &mut packets {
            packet.set_pts(packet.pts().map(|number| first + number));
            packet.set_dts(packet.pts());
        }
        self.write_packets(packets)
    }

    /// Adds the next samples to a clip that was created with audio.
    pub fn write_audio(&mut self, samples: &[Sample]) -> Result<()> {
        let packets = self.audio.as_mut().context("the video has no audio")?.encode(samples)?;
        self.write_audio_packets(packets)
    }

    /// Hands all that was encoded to the system, where it survives the end of this process.
    pub fn flush(&mut self) -> Result<()> {
        self.muxer.flush()
    }

    pub fn finish(mut self) -> Result<()> {
        let packets = self.session.drain().context(ENCODER_FAILED)?;
        self.write_packets(packets)?;
        if let Some(mut audio) = self.audio.take() {
            self.write_audio_packets(audio.drain()?)?;
        }
        self.muxer.finish()
    }

    fn write_packets(&mut self, packets: Vec<Packet>) -> Result<()> {
        packets.into_iter().try_for_each(|mut packet| {
            // Without a duration, MP4 ends just before its last frame.
            packet.set_duration(1);
            self.muxer.write(packet, VIDEO_STREAM, self.session.time_base)
        })
    }

    fn write_audio_packets(&mut self, packets: Vec<Packet>) -> Result<()> {
        let mut packets = packets.into_iter();
        packets.try_for_each(|packet| self.muxer.write(packet, AUDIO_STREAM, SAMPLE_TIME_BASE))
    }
}

/// Encodes some frames of a corpus's video apart from the rest, and so on any thread.
pub struct ChunkEncoder {
    session: Session,
    packets: Vec<Packet>,
    frames: i64,
}

pub struct EncodedChunk(pub(crate) Vec<Packet>);

impl ChunkEncoder {
    pub fn new(size: Size, rate: Rate, matrix: ColourMatrix) -> Result<Self> {
        let session = Session::open(size, rate, Purpose::Corpus(matrix))?;
        Ok(Self { session, packets: Vec::new(), frames: 0 })
    }

    pub fn write(&mut self, picture: &Picture, key: bool) -> Result<()> {
        self.packets
            .extend(self.session.encode(picture, self.frames, key).context(ENCODER_FAILED)?);
        self.frames += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Result<EncodedChunk> {
        self.packets.extend(self.session.drain().context(ENCODER_FAILED)?);
        Ok(EncodedChunk(self.packets))
    }
}
