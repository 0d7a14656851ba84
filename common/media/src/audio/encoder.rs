//! Opens and runs an audio encoder.

use anyhow::{Context, Result};
use ffmpeg_next::{
    ChannelLayout, Packet, codec, encoder,
    format::{self, sample::Type},
    frame,
};
use playtrace_schemas::audio::{SAMPLE_RATE, SILENCE, Sample};

use super::SAMPLE_TIME_BASE;
use crate::encode::encoder::receive_packets;

const FAILED: &str = "the audio encoder has failed";

pub struct AudioCodec {
    name: &'static str,
    layout: Type,
    bits_per_second: usize,
    options: &'static [(&'static str, &'static str)],
}

/// Recordings and corpora store Opus. A level above 4 doubles its CPU time, for a search that
/// helps little at this bit rate.
pub const OPUS: AudioCodec = AudioCodec {
    name: "libopus",
    layout: Type::Packed,
    bits_per_second: 96_000,
    options: &[("compression_level", "4")],
};
/// Clips have AAC, which every player knows in an MP4.
pub const AAC: AudioCodec =
    AudioCodec { name: "aac", layout: Type::Planar, bits_per_second: 128_000, options: &[] };

/// Takes samples in any amounts, and encodes them in the codec's own frames.
pub struct AudioEncoder {
    pub encoder: encoder::audio::Encoder,
    /// These samples do not fill a frame yet.
    pending: Vec<Sample>,
    encoded_samples: i64,
}

impl AudioEncoder {
    pub fn open(codec: &AudioCodec) -> Result<Self> {
        crate::start_ffmpeg();
        let name = codec.name;
        let found = encoder::find_by_name(name).with_context(|| {
            format!("this FFmpeg was built without {name}; install one with it")
        })?;
        let mut audio = codec::Context::new_with_codec(found).encoder().audio()?;
        audio.set_rate(SAMPLE_RATE as i32);
        audio.set_channel_layout(ChannelLayout::STEREO);
        audio.set_format(format::Sample::F32(codec.layout));
        audio.set_bit_rate(codec.bits_per_second);
        audio.set_time_base(SAMPLE_TIME_BASE);
        audio.set_flags(codec::Flags::GLOBAL_HEADER);
        let encoder = audio.open_with(codec.options.iter().collect());
        let encoder = encoder.with_context(|| format!("{name} does not open"))?;
        Ok(Self { encoder, pending: Vec::new(), encoded_samples: 0 })
    }

    pub fn frame_samples(&self) -> usize {
        self.encoder.frame_size() as usize
    }

    /// Returns by how many samples the decoded sound lags behind what was encoded.
    pub fn delay(&self) -> i64 {
        // SAFETY: the pointer is to the open encoder's own structure.
        unsafe { (*self.encoder.as_ptr()).initial_padding }.into()
    }

    /// Returns the packets that are ready.
    pub fn encode(&mut self, samples: &[Sample]) -> Result<Vec<Packet>> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend(samples);
        let mut frames = pending.chunks_exact(self.frame_samples());
        let mut packets = Vec::new();
        for samples in &mut frames {
            let frame = self.frame_of(samples);
            self.encoder.send_frame(&frame).context(FAILED)?;
            self.encoded_samples += samples.len() as i64;
            packets.extend(receive_packets(&mut self.encoder).context(FAILED)?);
        }
        self.pending = frames.remainder().into();
        Ok(packets)
    }

    /// Fills the frame that has been begun with silence.
    pub fn complete_frame(&mut self) -> Result<Vec<Packet>> {
        let missing =
            self.pending.len().next_multiple_of(self.frame_samples()) - self.pending.len();
        self.encode(&vec![SILENCE; missing])
    }

    /// Ends the stream, and returns the packets that the encoder still held.
    pub fn drain(&mut self) -> Result<Vec<Packet>> {
        let mut packets = self.complete_frame()?;
        self.encoder.send_eof().context(FAILED)?;
        packets.extend(receive_packets(&mut self.encoder).context(FAILED)?);
        Ok(packets)
    }

    fn frame_of(&self, samples: &[Sample]) -> frame::Audio {
        let mut frame =
            frame::Audio::new(self.encoder.format(), samples.len(), ChannelLayout::STEREO);
        frame.set_rate(SAMPLE_RATE as u32);
        frame.set_pts(Some(self.encoded_samples));
        // The encoders refuse what is not a number, and a game may play anything.
        let bounded = |value: f32| if value.is_nan() { 0.0 } else { value.clamp(-1.0, 1.0) };
        let samples = samples.iter().map(|sample| sample.map(bounded));
        if frame.is_packed() {
            let slots = frame.plane_mut::<(f32, f32)>(0).iter_mut();
            slots.zip(samples).for_each(|(slot, sample)| *slot = sample.into());
        } else {
            for channel in 0..2 {
                let slots = frame.plane_mut::<f32>(channel).iter_mut();
                slots.zip(samples.clone()).for_each(|(slot, sample)| *slot = sample[channel]);
            }
        }
        frame
    }
}
