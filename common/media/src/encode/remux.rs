//! Copies frames from one video into another, and encodes as few of them again as it can.

use std::{ops::Range, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use ffmpeg_next::{
    Packet,
    codec::{self, Parameters},
};
use playtrace_schemas::{Rate, Size};

use crate::{
    ChunkEncoder, ColourMatrix, EncodedChunk, Frame, FrameDecoder, Video, VideoReader, VideoWriter,
    container::Muxer,
};

const START_CODE: [u8; 4] = [0, 0, 0, 1];
/// The types of NAL unit that say how to decode the rest: SPS and PPS.
const PARAMETER_SETS: [u8; 2] = [7, 8];

/// Copies a recording's video without the frames in `times_ns`, which must end at a key frame.
/// Returns the count of frames that were copied.
pub fn copy_without(from: &Path, to: &Path, times_ns: Range<i64>) -> Result<usize> {
    let mut reader = VideoReader::open(from)?;
    let time_base = reader.stream().time_base();
    let mut muxer = Muxer::create(to, "matroska", &[], |output| {
        let mut stream = output.add_stream(codec::Id::H264)?;
        stream.set_parameters(reader.stream().parameters());
        stream.set_time_base(time_base);
        stream.set_avg_frame_rate(reader.stream().avg_frame_rate());
        Ok(())
    })?;
    let mut copied = 0;
    while let Some(mut packet) = reader.next_packet()? {
        if packet.pts().is_some_and(|pts| !times_ns.contains(&reader.nanoseconds(pts))) {
            packet.set_dts(packet.pts());
            muxer.write(packet, 0, time_base)?;
            copied += 1;
        }
    }
    muxer.finish().map(|()| copied)
}

/// Joins spans of corpus videos into a new video.
pub struct Splicer {
    writer: VideoWriter,
    rate: Rate,
    pub matrix: ColourMatrix,
    pub frames: usize,
}

impl Splicer {
    pub fn create(path: &Path, size: Size, rate: Rate, matrix: ColourMatrix) -> Result<Self> {
        let writer = VideoWriter::for_chunks(path, size, rate, matrix)?;
        Ok(Self { writer, rate, matrix, frames: 0 })
    }

    /// Appends frames, and returns how many had to be encoded again: those before their first key
    /// frame, or all if the video was made with other settings.
    pub fn add(&mut self, video: &Arc<Video>, numbers: Range<usize>) -> Result<usize> {
        let lacks = |number| format!("{} lacks frame {number}", video.path().display());
        let frame = |number| video.frame(number).with_context(|| lacks(number));
        let frames: Vec<Frame> = numbers.clone().map(frame).collect::<Result<_>>()?;
        let mut reader = VideoReader::open_unprobed(video.path())?;
        let fits = decodes_alike(&self.writer.parameters(), &reader.stream().parameters());
        let encoded =
            frames.iter().position(|frame| fits && frame.is_key()).unwrap_or(frames.len());

        if encoded > 0 {
            let size = self.writer.size();
            let mut decoder = FrameDecoder::default();
            let mut encoder = ChunkEncoder::new(size, self.rate, self.matrix)?;
            for (frame, number) in frames[..encoded].iter().zip(numbers.start..) {
                let decoded = decoder.decode(frame)?.with_context(|| lacks(number))?;
                encoder.write(&decoded.picture(size)?, false)?;
            }
            self.writer.append(encoder.finish()?, self.frames as i64)?;
        }
        reader.seek_frame((numbers.start + encoded) as i64, self.rate)?;
        for (index, frame) in frames.iter().enumerate().skip(encoded) {
            let packet = annex_b_packet(&mut reader, frame)?;
            let packet = packet.with_context(|| lacks(numbers.start + index))?;
            self.writer.append(EncodedChunk(vec![packet]), (self.frames + index) as i64)?;
        }
        self.frames += frames.len();
        Ok(encoded)
    }

    pub fn finish(self) -> Result<()> {
        self.writer.finish()
    }
}

/// Reads a frame's packet as an encoder would give it, with a start code where MP4 has each length.
fn annex_b_packet(reader: &mut VideoReader, frame: &Frame) -> Result<Option<Packet>> {
    while let Some(stored) = reader.next_packet()? {
        if stored.pts().map(|pts| reader.nanoseconds(pts)) != Some(frame.time_ns()) {
            continue;
        }
        let mut bytes = stored.data().unwrap_or_default().to_vec();
        let mut at = 0;
        while let Some(length) = bytes.get_mut(at..).and_then(|rest| rest.first_chunk_mut()) {
            at += START_CODE.len()
                + u32::from_be_bytes(std::mem::replace(length, START_CODE)) as usize;
        }
        ensure!(at == bytes.len(), "a frame is damaged");
        let mut packet = Packet::copy(&bytes);
        packet.set_flags(stored.flags());
        packet.set_pts(Some(0));
        return Ok(Some(packet));
    }
    Ok(None)
}

/// Whether a stored stream has each of the encoder's parameter sets.
fn decodes_alike(encoder: &Parameters, stored: &Parameters) -> bool {
    let ours = extradata(encoder);
    let theirs = extradata(stored);
    let starts = (3..ours.len()).filter(|&at| ours[at - 3..at] == START_CODE[1..]);
    let bounds: Vec<usize> = starts.chain([ours.len() + 3]).collect();
    let units = bounds.windows(2).map(|pair| &ours[pair[0]..pair[1] - 3]);
    let units = units.map(|unit| unit.strip_suffix(&[0]).unwrap_or(unit));
    let sets: Vec<&[u8]> = units.filter(|unit| PARAMETER_SETS.contains(&(unit[0] & 31))).collect();
    !sets.is_empty() && sets.iter().all(|set| theirs.windows(set.len()).any(|found| found == *set))
}

fn extradata(parameters: &Parameters) -> &[u8] {
    // SAFETY: the structure is initialised, and owns so many bytes of extra data if it has any.
    unsafe {
        let own = &*parameters.as_ptr();
        match usize::try_from(own.extradata_size) {
            Ok(length @ 1..) => std::slice::from_raw_parts(own.extradata, length),
            _ => &[],
        }
    }
}
