//! The one path of pixels from a captured frame to a model's input, and the only user of FFmpeg.
//!
//! A [`Scaler`] turns captured frames into [`Picture`]s, which a [`VideoWriter`] encodes and a
//! [`VideoReader`] gives back. Every picture is in limited range, and every video is tagged with its
//! [`ColourMatrix`]. Of other people's video, the matrix and range are honoured (untagged means BT.601, as
//! in FFmpeg), and so are rotation and flips. HDR and wide gamuts are tone-mapped to sRGB. The whole
//! frame is stretched to the size that is asked for, which gives the same picture for any pixel aspect.
//!
//! An [`AudioWriter`] stores sound as Opus, and an [`AudioReader`] gives back that of any file.
//!
//! ```no_run
//! use playtrace_media::{Scaler, VideoReader};
//! use playtrace_schemas::Size;
//!
//! let mut reader = VideoReader::open("play.mp4".as_ref())?;
//! while let Some(time_ns) = reader.advance()? {
//!     let picture = reader.picture(Size::new(224, 224))?;
//!     let model_input: Vec<u8> = Scaler::default().rgb(&picture, Size::new(64, 64));
//! }
//! # anyhow::Ok(())
//! ```

mod audio;
mod container;
mod cursor;
mod decode;
mod encode;
mod picture;
mod scaler;

pub use audio::{
    reader::{AudioReader, copy_audio_without},
    track::AudioTrack,
    writer::AudioWriter,
};
pub use cursor::{arrow_cursor, draw_cursor};
pub use decode::{
    image::StillImage,
    reader::VideoReader,
    stretch::Stretcher,
    video::{Frame, FrameDecoder, Video},
};
pub use encode::{
    encoder::{Encoder, OldDriver, max_bits_per_second},
    remux::{Splicer, copy_without},
    writer::{ChunkEncoder, EncodedChunk, VideoWriter},
};
pub use picture::{ColourMatrix, Picture};
pub use scaler::{Scaler, halve_plane};

/// Initialises FFmpeg and silences its log. Its errors come back as ours, with the file's name.
fn start_ffmpeg() {
    static START: std::sync::Once = std::sync::Once::new();
    START.call_once(|| {
        ffmpeg_next::init().expect("since FFmpeg 4, this only fills a table of messages");
        ffmpeg_next::log::set_level(ffmpeg_next::log::Level::Quiet);
    });
}
