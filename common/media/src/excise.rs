//! Leaving frames out of a recording's video, with none encoded again.

use std::{fs::File, ops::Range, path::Path};

use anyhow::{Context, Result};
use ffmpeg_next::{
    codec,
    format::{self, context::StreamIo},
};

use crate::VideoReader;

/// Copies all frames but those at `times_ns`, which must end at a key frame, and counts them.
pub fn copy_without(from: &Path, to: &Path, times_ns: Range<i64>) -> Result<usize> {
    let mut reader = VideoReader::open(from)?;
    let mut copy = || -> Result<usize> {
        let io = StreamIo::from_write_seek(File::create_new(to)?)?;
        let mut output = format::output_to_stream(io, None, Some("matroska"))?;
        let (mut stream, original) = (output.add_stream(codec::Id::H264)?, reader.stream());
        let time_base = original.time_base();
        stream.set_parameters(original.parameters());
        stream.set_time_base(time_base);
        stream.set_avg_frame_rate(original.avg_frame_rate());
        output.write_header()?;
        let new_time_base = output.stream(0).context("it has no stream")?.time_base();
        let mut copied = 0;
        while let Some(mut packet) = reader.next_packet()? {
            if packet.pts().is_some_and(|pts| !times_ns.contains(&reader.nanoseconds(pts))) {
                packet.set_dts(packet.pts());
                packet.set_stream(0);
                packet.rescale_ts(time_base, new_time_base);
                packet.write(&mut output)?;
                copied += 1;
            }
        }
        output.write_trailer()?;
        Ok(copied)
    };
    copy().with_context(|| format!("cannot write {}", to.display()))
}
