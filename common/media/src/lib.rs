//! Pixels: the one path from a captured frame to a model's input, and the only user of FFmpeg.
//!
//! A [`Scaler`] turns captured frames into [`Picture`]s, which a [`VideoWriter`] encodes and a
//! [`VideoReader`] gives back. Every picture is in limited range, and every video is tagged with its
//! [`Matrix`]. Of other people's video, the matrix and range are honoured (untagged means BT.601, as
//! in FFmpeg), and so are rotation and flips. HDR and wide gamuts are tone-mapped to sRGB. The whole
//! frame is stretched to the size that is asked for, which gives the same picture for any pixel aspect.

mod cursor;
mod decoded;
mod encoder;
mod excise;
mod frames;
mod orientation;
mod picture;
mod reader;
mod scaler;
mod splice;
mod tone_map;
mod writer;

pub use cursor::{arrow_cursor, draw_cursor};
pub use decoded::Stretcher;
pub use encoder::{Encoder, OldDriver};
pub use excise::copy_without;
pub use frames::{Frame, FrameDecoder, Video};
pub use picture::{Matrix, Picture};
pub use reader::VideoReader;
pub use scaler::{Scaler, halve_plane};
pub use splice::Splicer;
pub use writer::{EncodedPart, PartEncoder, VideoWriter};

/// FFmpeg's own log is silenced: its errors come back as ours, with the file's name.
fn start_ffmpeg() {
    static START: std::sync::Once = std::sync::Once::new();
    START.call_once(|| {
        ffmpeg_next::init().expect("since FFmpeg 4, this only fills a table of messages");
        ffmpeg_next::log::set_level(ffmpeg_next::log::Level::Quiet);
    });
}
