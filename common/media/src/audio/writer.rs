//! Writes Opus into a Matroska file, with gaps wherever nothing was heard.
//!
//! Each packet is stamped with the time of the sound that it decodes to, and the file declares no
//! codec delay. Versions of FFmpeg apply such a delay differently, and a cut would remove the
//! packet that it refers to. Packets start at multiples of 20 ms, which Matroska stores exactly.

use std::path::Path;

use anyhow::Result;
use ffmpeg_next::{Packet, codec};
use playtrace_schemas::audio::{SILENCE, Sample};

use super::{
    SAMPLE_TIME_BASE,
    encoder::{AudioEncoder, OPUS},
};
use crate::container::Muxer;

/// The place of the pre-skip, which has two bytes, in the header of an Opus stream (RFC 7845).
const PRE_SKIP_OFFSET: usize = 10;
/// A gap of fewer frames is stored as silence, since ending and starting a run takes as many.
const MIN_GAP_FRAMES: i64 = 3;
/// A reader seeks to the start of a cluster. `bitexact` leaves out the file's random id.
const MUXER_OPTIONS: [(&str, &str); 2] = [("cluster_time_limit", "2000"), ("fflags", "+bitexact")];

pub struct AudioWriter {
    muxer: Muxer,
    encoder: AudioEncoder,
    /// The position that the next packet decodes to.
    packet_position: i64,
    /// The position of the sample that the encoder expects next, once it has had any.
    next_position: Option<i64>,
}

impl AudioWriter {
    /// Creates a file that is readable up to the last [`Self::flush`].
    pub fn create(path: &Path) -> Result<Self> {
        let encoder = AudioEncoder::open(&OPUS)?;
        let muxer = Muxer::create(path, "matroska", &MUXER_OPTIONS, |output| {
            let mut stream = output.add_stream(codec::Id::OPUS)?;
            stream.set_parameters(&encoder.encoder);
            stream.set_time_base(SAMPLE_TIME_BASE);
            // SAFETY: the stream owns these parameters, and an Opus header has at least 19 bytes.
            unsafe {
                let parameters = (*stream.as_mut_ptr()).codecpar;
                (*parameters).initial_padding = 0;
                (*parameters).extradata.add(PRE_SKIP_OFFSET).write_bytes(0, 2);
            }
            Ok(())
        })?;
        Ok(Self { muxer, encoder, packet_position: 0, next_position: None })
    }

    /// Adds samples, the first of which is at `position`. Any that are earlier than the end of
    /// what was added before are left out, and so are those within the encoder's delay of 0.
    pub fn write(&mut self, position: i64, samples: &[Sample]) -> Result<()> {
        let frame = self.encoder.frame_samples() as i64;
        let next_position = match self.next_position {
            Some(next) if position - next < MIN_GAP_FRAMES * frame => next,
            _ => {
                self.end_run()?;
                self.packet_position = (position - self.encoder.delay()).max(0) / frame * frame;
                self.packet_position + self.encoder.delay()
            }
        };
        self.encode(&vec![SILENCE; (position - next_position).max(0) as usize])?;
        self.encode(samples.get((next_position - position).max(0) as usize..).unwrap_or_default())?;
        self.next_position = Some(next_position.max(position + samples.len() as i64));
        Ok(())
    }

    /// Hands all that was encoded to the system, where it survives the end of this process.
    pub fn flush(&mut self) -> Result<()> {
        self.muxer.flush()
    }

    pub fn finish(mut self) -> Result<()> {
        self.end_run()?;
        self.muxer.finish()
    }

    /// Pushes the last samples through the encoder, so that none of them sounds after a gap.
    fn end_run(&mut self) -> Result<()> {
        if self.next_position.take().is_some() {
            let packets = self.encoder.complete_frame()?;
            self.store(packets)?;
            self.encode(&vec![SILENCE; self.encoder.frame_samples()])?;
        }
        Ok(())
    }

    fn encode(&mut self, samples: &[Sample]) -> Result<()> {
        let packets = self.encoder.encode(samples)?;
        self.store(packets)
    }

    fn store(&mut self, packets: Vec<Packet>) -> Result<()> {
        let frame = self.encoder.frame_samples() as i64;
        for encoded in packets {
            // A copy has none of the side data by which the encoder declares its delay.
            let mut packet = Packet::copy(encoded.data().unwrap_or_default());
            packet.set_flags(encoded.flags());
            packet.set_pts(Some(self.packet_position));
            packet.set_dts(packet.pts());
            packet.set_duration(frame);
            self.packet_position += frame;
            self.muxer.write(packet, 0, SAMPLE_TIME_BASE)?;
        }
        Ok(())
    }
}
