//! Selects part of a decoded frame, without copying its pixels.

use ffmpeg_next::{Error, ffi, frame};
use playtrace_schemas::Rect;

/// Returns a frame that shows only the `pixels` of another, and only the first field of an
/// interlaced one, whose two fields show different moments. `None` stands for the frame itself.
pub fn select(frame: &frame::Video, pixels: Option<Rect>) -> Result<Option<frame::Video>, Error> {
    if pixels.is_none() && !frame.is_interlaced() {
        return Ok(None);
    }
    let mut view = frame::Video::empty();
    // SAFETY: both frames are initialised. The view holds its own references to the buffers, and
    // both cropping and taking every second row leave it within them.
    unsafe {
        let own = &mut *view.as_mut_ptr();
        checked(ffi::av_frame_ref(own, frame.as_ptr()))?;
        if let Some(Rect { left, top, right, bottom }) = pixels {
            own.crop_left = left as usize;
            own.crop_top = top as usize;
            own.crop_right = (own.width - right) as usize;
            own.crop_bottom = (own.height - bottom) as usize;
            checked(ffi::av_frame_apply_cropping(own, ffi::AV_FRAME_CROP_UNALIGNED as i32))?;
        }
        if frame.is_interlaced() && own.height >= 8 {
            let first_row = isize::from(!frame.is_top_first());
            for plane in 0..frame.planes() {
                own.data[plane] = own.data[plane].offset(first_row * own.linesize[plane] as isize);
                own.linesize[plane] *= 2;
            }
            own.height = own.height / 4 * 2;
        }
    }
    Ok(Some(view))
}

fn checked(status: i32) -> Result<(), Error> {
    if status < 0 { Err(Error::from(status)) } else { Ok(()) }
}
