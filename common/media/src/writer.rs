//! Writing H.264 into a file.

use std::{
    fs::File,
    path::{Path, PathBuf},
    ptr,
};

use anyhow::{Context, Result};
use ffmpeg_next::{
    Error, Packet, Rational, codec, ffi,
    format::{self, context::StreamIo},
};
use playtrace_schemas::{Rate, Size};

use crate::{
    Encoder, Matrix, Picture,
    encoder::{Session, Use, checked},
};

pub struct VideoWriter {
    path: PathBuf,
    file: File,
    output: format::context::Output,
    session: Session,
    size: Size,
}

impl VideoWriter {
    /// Matroska with timestamps in milliseconds, readable up to the last [`Self::flush`].
    pub fn for_recording(path: &Path, size: Size, fps: Rate, encoder: Encoder) -> Result<Self> {
        Self::create(path, size, fps, Use::Recording(encoder), "matroska")
    }

    /// Constant-rate MP4 with timestamps in frames.
    pub fn for_corpus(path: &Path, size: Size, rate: Rate) -> Result<Self> {
        Self::for_parts(path, size, rate, Matrix::default())
    }

    /// The same, to [`Self::append`] parts to that were encoded with these settings.
    pub fn for_parts(path: &Path, size: Size, rate: Rate, matrix: Matrix) -> Result<Self> {
        Self::create(path, size, rate, Use::Corpus(matrix), "mp4")
    }

    fn create(path: &Path, size: Size, rate: Rate, purpose: Use, container: &str) -> Result<Self> {
        let session = Session::open(size, rate, purpose)?;
        let file = File::create_new(path).with_context(|| cannot_write(path))?;
        let start = || -> Result<_> {
            let io = StreamIo::from_write_seek(file.try_clone()?)?;
            let mut output = format::output_to_stream(io, None, Some(container))?;
            let mut stream = output.add_stream(codec::Id::H264)?;
            stream.set_parameters(&session.encoder);
            stream.set_time_base(session.time_base);
            stream.set_avg_frame_rate(Rational::new(rate.per_second() as i32, 1));
            output.write_header()?;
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

    /// Timestamps must rise. A `key` frame can be decoded with none before it.
    pub fn write(&mut self, picture: &Picture, timestamp: i64, key: bool) -> Result<()> {
        assert_eq!(picture.size(), self.size);
        let packets = self.session.encode(Some((picture, timestamp, key)));
        let packets = packets.context("the encoder has failed")?;
        self.write_packets(packets).with_context(|| cannot_write(&self.path))
    }

    /// Adds frames to a corpus's video, the first of which gets the number `first`.
    pub fn append(&mut self, EncodedPart(mut packets): EncodedPart, first: i64) -> Result<()> {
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
            let packets = self.session.encode(None)?;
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
pub struct PartEncoder {
    session: Session,
    packets: Vec<Packet>,
    frames: i64,
}

pub struct EncodedPart(pub(crate) Vec<Packet>);

impl PartEncoder {
    pub fn new(size: Size, rate: Rate, matrix: Matrix) -> Result<Self> {
        Ok(Self {
            session: Session::open(size, rate, Use::Corpus(matrix))?,
            packets: Vec::new(),
            frames: 0,
        })
    }

    pub fn write(&mut self, picture: &Picture, key: bool) -> Result<()> {
        self.frames += 1;
        self.encode(Some((picture, self.frames - 1, key)))
    }

    pub fn finish(mut self) -> Result<EncodedPart> {
        self.encode(None)?;
        Ok(EncodedPart(self.packets))
    }

    fn encode(&mut self, next: Option<(&Picture, i64, bool)>) -> Result<()> {
        self.packets.extend(self.session.encode(next).context("the encoder has failed")?);
        Ok(())
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
