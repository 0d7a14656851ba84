//! Writes H.264 into a file.

use std::{
    fs::File,
    path::{Path, PathBuf},
    ptr,
};

use anyhow::{Context, Result};
use ffmpeg_next::{
    Dictionary, Error, Packet, Rational, codec, ffi,
    format::{self, context::StreamIo},
};
use playtrace_schemas::{Rate, Size};

use super::encoder::{Purpose, Session, checked};
use crate::{ColourMatrix, Encoder, Picture};

const ENCODER_FAILED: &str = "the encoder has failed";
/// An MP4's index needs no more room than this.
const INDEX_HEADER_BYTES: i64 = 4096;
const INDEX_BYTES_PER_FRAME: i64 = 48;

pub struct VideoWriter {
    path: PathBuf,
    file: File,
    output: format::context::Output,
    session: Session,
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
    pub fn for_clip(path: &Path, size: Size, rate: Rate, frames: i64) -> Result<Self> {
        Self::create(path, size, rate, Purpose::Clip { frames }, "mp4")
    }

    fn create(
        path: &Path,
        size: Size,
        rate: Rate,
        purpose: Purpose,
        container: &str,
    ) -> Result<Self> {
        let session = Session::open(size, rate, purpose)?;
        let file = File::create_new(path).with_context(|| cannot_write(path))?;
        let start = || -> Result<_> {
            let io = StreamIo::from_write_seek(file.try_clone()?)?;
            let mut output = format::output_to_stream(io, None, Some(container))?;
            let mut stream = output.add_stream(codec::Id::H264)?;
            stream.set_parameters(&session.encoder);
            stream.set_time_base(session.time_base);
            stream.set_avg_frame_rate(Rational::new(rate.per_second() as i32, 1));
            let mut options = Dictionary::new();
            if let Purpose::Clip { frames } = purpose {
                // This does what `faststart` does, which would have to open the file again by name.
                let index_bytes = INDEX_HEADER_BYTES + INDEX_BYTES_PER_FRAME * frames;
                options.set("moov_size", &index_bytes.to_string());
            }
            output.write_header_with(options)?;
            Ok(output)
        };
        let output = start().with_context(|| cannot_write(path))?;
        Ok(Self { path: path.into(), file, output, session, size })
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
        self.write_packets(packets).with_context(|| cannot_write(&self.path))
    }

    /// Adds frames to a corpus's video, the first of which gets the number `first`.
    pub fn append(&mut self, EncodedChunk(mut packets): EncodedChunk, first: i64) -> Result<()> {
        for packet in &mut packets {
            packet.set_pts(packet.pts().map(|number| first + number));
            packet.set_dts(packet.pts());
        }
        self.write_packets(packets).with_context(|| cannot_write(&self.path))
    }

    /// Hands all that was encoded to the system, where it survives the end of this process.
    pub fn flush(&mut self) -> Result<()> {
        // SAFETY: the context is open and its header written; a null packet asks for a flush.
        let status = unsafe { ffi::av_write_frame(self.output.as_mut_ptr(), ptr::null_mut()) };
        checked(status).with_context(|| cannot_write(&self.path))
    }

    pub fn finish(mut self) -> Result<()> {
        let mut finish = || -> Result<()> {
            let packets = self.session.drain()?;
            self.write_packets(packets)?;
            self.output.write_trailer()?;
            Ok(self.file.sync_data()?)
        };
        finish().with_context(|| cannot_write(&self.path))
    }

    fn write_packets(&mut self, packets: Vec<Packet>) -> Result<(), Error> {
        let stream_time_base = self.output.stream(0).ok_or(Error::StreamNotFound)?.time_base();
        for mut packet in packets {
            // Without a duration, MP4 ends just before its last frame.
            packet.set_duration(1);
            packet.set_stream(0);
            packet.rescale_ts(self.session.time_base, stream_time_base);
            packet.write(&mut self.output)?;
        }
        Ok(())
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

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
