//! Decodes a still image, such as a screenshot.

use anyhow::{Context as _, Result, bail};
use ffmpeg_next::{
    Error, Packet, codec, decoder,
    format::Pixel,
    frame,
    software::scaling::{Context, Flags},
};
use playtrace_schemas::{Size, limits::SIDE};

/// An image that has been stretched to a size of the caller's choice.
pub struct StillImage {
    /// The size that the file has.
    pub original_size: Size,
    /// Unpadded rows of BGRA.
    pub bgra: Vec<u8>,
}

impl StillImage {
    /// Decodes the content of a PNG or JPEG file, and stretches it to `size`.
    pub fn decode(file: &[u8], size: Size) -> Result<Self> {
        crate::start_ffmpeg();
        let format = match file {
            [0x89, b'P', b'N', b'G', ..] => codec::Id::PNG,
            [0xff, 0xd8, ..] => codec::Id::MJPEG,
            _ => bail!("it is neither PNG nor JPEG; save it as one of those"),
        };
        decode_as(format, file, size).with_context(|| {
            format!(
                "it is cut off, damaged or larger than {SIDE}x{SIDE}; save it again, or smaller"
            )
        })
    }
}

fn decode_as(format: codec::Id, file: &[u8], size: Size) -> Result<StillImage, Error> {
    let codec = decoder::find(format).ok_or(Error::DecoderNotFound)?;
    let mut context = codec::Context::new_with_codec(codec);
    // SAFETY: the pointer is to the context's own structure, which is not yet open.
    unsafe { (*context.as_mut_ptr()).max_pixels = i64::from(SIDE + 64).pow(2) };
    let mut decoder = context.decoder();
    decoder.check(decoder::Check::EXPLODE);
    let mut decoder = decoder.open_as(codec)?.video()?;
    decoder.send_packet(&Packet::copy(file))?;
    decoder.send_eof()?;
    let mut frame = frame::Video::empty();
    decoder.receive_frame(&mut frame)?;

    let from = Size::new(frame.width(), frame.height());
    let Size { width, height } = size;
    let flags = Flags::BICUBIC | Flags::FULL_CHR_H_INT | Flags::ACCURATE_RND;
    let mut stretched = frame::Video::empty();
    Context::get(frame.format(), from.width, from.height, Pixel::BGRA, width, height, flags)?
        .run(&frame, &mut stretched)?;
    let rows = stretched.data(0).chunks(stretched.stride(0)).take(height as usize);
    let rows: Vec<&[u8]> = rows.map(|padded| &padded[..4 * width as usize]).collect();
    Ok(StillImage { original_size: from, bgra: rows.concat() })
}
