//! Opens the files that hold video and audio, through Rust's own I/O and never by FFmpeg's names.

use std::{
    fs::File,
    io::{Read, Seek},
    path::{Path, PathBuf},
    ptr,
};

use anyhow::{Context, Result};
use ffmpeg_next::{
    Dictionary, Error, Packet, Rational, ffi,
    format::{
        self,
        context::{Input, Output, StreamIo},
    },
};

/// A playlist under a video's name must not lead FFmpeg to other files or hosts.
const READABLE_CONTAINERS: &str = "matroska,mov,flv,mpegts,avi";

pub fn open_file(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot open {}", path.display()))
}

pub fn open_input(
    content: impl Read + Seek + Send + 'static,
    options: &[(&str, &str)],
) -> Result<Input, Error> {
    crate::start_ffmpeg();
    let mut options: Dictionary = options.iter().collect();
    options.set("format_whitelist", READABLE_CONTAINERS);
    format::input_from_stream(StreamIo::from_read_seek(content)?, None, Some(options))
}

/// A new file that packets are written to. Its errors name the file.
pub struct Muxer {
    path: PathBuf,
    file: File,
    output: Output,
}

impl Muxer {
    /// Creates the file, lets `add_streams` describe its streams, and writes its header.
    pub fn create(
        path: &Path,
        container: &str,
        options: &[(&str, &str)],
        add_streams: impl FnOnce(&mut Output) -> Result<(), Error>,
    ) -> Result<Self> {
        let start = || -> Result<Self> {
            let file = File::create_new(path)?;
            let io = StreamIo::from_write_seek(file.try_clone()?)?;
            let mut output = format::output_to_stream(io, None, Some(container))?;
            add_streams(&mut output)?;
            output.write_header_with(options.iter().collect())?;
            Ok(Self { path: path.into(), file, output })
        };
        start().with_context(|| cannot_write(path))
    }

    /// Writes a packet whose times are in units of `time_base`.
    pub fn write(&mut self, mut packet: Packet, stream: usize, time_base: Rational) -> Result<()> {
        let stored_time_base =
            self.output.stream(stream).expect("the stream was added").time_base();
        packet.set_stream(stream);
        packet.rescale_ts(time_base, stored_time_base);
        packet.write(&mut self.output).map(drop).with_context(|| cannot_write(&self.path))
    }

    /// Hands all that was written to the system, where it survives the end of this process.
    pub fn flush(&mut self) -> Result<()> {
        // SAFETY: the context is open and its header written; a null packet asks for a flush.
        let status = unsafe { ffi::av_write_frame(self.output.as_mut_ptr(), ptr::null_mut()) };
        checked(status).with_context(|| cannot_write(&self.path))
    }

    pub fn finish(mut self) -> Result<()> {
        self.output.write_trailer().with_context(|| cannot_write(&self.path))?;
        self.file.sync_data().with_context(|| cannot_write(&self.path))
    }
}

/// Turns the status that one of FFmpeg's functions returned into a result.
pub fn checked(status: i32) -> Result<(), Error> {
    if status < 0 { Err(Error::from(status)) } else { Ok(()) }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
