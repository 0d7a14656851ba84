//! Reads frames of a corpus's video by their numbers, as a model's input.

use anyhow::Result;
use playtrace_schemas::{Rate, Size};

#[cfg(target_arch = "x86_64")]
use crate::decode::{
    baseline::Decoder,
    reader::{extradata, frame_number},
};
use crate::{Scaler, VideoReader};

/// Decodes with playtrace's own decoder where it can, and otherwise with FFmpeg's. Both give the
/// same pixels.
pub struct CorpusReader {
    video: VideoReader,
    rate: Rate,
    scaler: Scaler,
    /// The number of the frame last decoded.
    decoded: Option<i64>,
    /// It is dropped at the first frame that it refuses.
    #[cfg(target_arch = "x86_64")]
    own_decoder: Option<Decoder>,
}

impl CorpusReader {
    /// Beyond this many frames, which is a group of pictures, seeking is cheaper than reading on.
    const NEAR_FRAMES: i64 = 16;

    pub fn new(video: VideoReader, rate: Rate) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            own_decoder: own_decoder_for(&video),
            video,
            rate,
            scaler: Scaler::default(),
            decoded: None,
        }
    }

    /// Writes a frame as rows of RGB, stretched to `size`. Returns false if the video lacks the
    /// frame, or is damaged between it and its key frame.
    pub fn write_rgb(&mut self, number: i64, size: Size, rgb: &mut [u8]) -> Result<bool> {
        #[cfg(target_arch = "x86_64")]
        if self.write_with_own_decoder(number, size, rgb)? {
            return Ok(true);
        }
        if self.decoded != Some(number) {
            self.seek_unless_near(number)?;
            if !self.video.advance_to_frame(number, self.rate)? {
                return Ok(false);
            }
            self.decoded = Some(number);
        }
        self.scaler.write_rgb(&mut self.video, size, rgb).map(|()| true)
    }

    /// Forgets the frame last decoded, and returns whether it had to seek.
    fn seek_unless_near(&mut self, number: i64) -> Result<bool> {
        let is_near = |last: i64| (1..=Self::NEAR_FRAMES).contains(&(number - last));
        if self.decoded.take().is_some_and(is_near) {
            return Ok(false);
        }
        self.video.seek_frame(number, self.rate).map(|()| true)
    }
}

#[cfg(target_arch = "x86_64")]
impl CorpusReader {
    /// Returns false if the frame is left to FFmpeg.
    fn write_with_own_decoder(&mut self, number: i64, size: Size, rgb: &mut [u8]) -> Result<bool> {
        let Some(mut decoder) = self.own_decoder.take() else { return Ok(false) };
        if self.decoded != Some(number) && !self.decode_up_to(number, &mut decoder)? {
            return Ok(false);
        }
        self.decoded = Some(number);
        self.scaler.write_stretched(decoder.size(), size, rgb, |rgb| {
            decoder.write_rgb(rgb);
            Ok(())
        })?;
        self.own_decoder = Some(decoder);
        Ok(true)
    }

    /// Decodes a frame, and only those before it that it depends on. Returns whether it could, and
    /// forgets the frame last decoded in either case.
    fn decode_up_to(&mut self, number: i64, decoder: &mut Decoder) -> Result<bool> {
        if self.seek_unless_near(number)? {
            decoder.flush();
        }
        let mut needed = Vec::new();
        while let Some(packet) = self.video.next_packet()? {
            let Some(pts) = packet.pts() else { break };
            let found = frame_number(self.video.nanoseconds(pts), self.rate);
            if packet.is_key() {
                needed.clear();
            }
            needed.push(packet);
            if found >= number {
                let mut packets = needed.iter().map(|packet| packet.data().unwrap_or_default());
                return Ok(found == number && packets.all(|bytes| decoder.decode(bytes).is_some()));
            }
        }
        Ok(false)
    }
}

#[cfg(target_arch = "x86_64")]
fn own_decoder_for(video: &VideoReader) -> Option<Decoder> {
    let decoder = Decoder::new(extradata(&video.stream().parameters()))?;
    let size = decoder.size();
    (video.is_upright() && size == video.declared_size() && size == size.encodable())
        .then_some(decoder)
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
