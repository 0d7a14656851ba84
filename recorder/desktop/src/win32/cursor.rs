//! Samples the cursor's shape, position and confinement.

use std::sync::Arc;

use playtrace_schemas::{CursorImage, Size, recording::EventKind};
use windows::{
    Win32::{
        Foundation::RECT,
        Graphics::Gdi::{
            BITMAP, BITMAPINFO, BITMAPINFOHEADER, CreateCompatibleDC, CreateDIBSection,
            DIB_RGB_COLORS, DeleteDC, GdiFlush, GetObjectW, SelectObject,
        },
        UI::WindowsAndMessaging::{
            CURSOR_SHOWING, CURSORINFO, DI_NORMAL, DrawIconEx, GetClipCursor, GetCursorInfo,
            GetIconInfo, HICON, ICONINFO,
        },
    },
    core::Owned,
};

use super::{
    raw_input::{self, screen_size},
    top_level::{Win32Target, rect},
};
use crate::input::polled::Sampler;

pub struct CursorSampler {
    target: Win32Target,
    /// The last cursor that showed, and its image unless that is transparent.
    shape: Option<(HICON, Option<Arc<CursorImage>>)>,
}

impl CursorSampler {
    pub fn new(target: Win32Target) -> Self {
        Self { target, shape: None }
    }

    fn cached_image(&mut self, cursor: HICON) -> Option<Arc<CursorImage>> {
        if self.shape.as_ref().is_none_or(|(known, _)| *known != cursor) {
            // A cursor that cannot be read still shows, and the mode labels depend on that.
            let dot =
                || CursorImage { size: Size::new(2, 2), hotspot: [0, 0], rgba: vec![255; 16] };
            let image = read_image(cursor).unwrap_or_else(dot);
            self.shape = Some((cursor, (!image.is_transparent()).then(|| Arc::new(image))));
        }
        self.shape.as_ref()?.1.clone()
    }
}

impl Sampler for CursorSampler {
    fn take_moves_from_positions(&mut self) -> usize {
        raw_input::take_moves_from_positions()
    }

    fn has_focus(&mut self) -> bool {
        self.target.is_focused()
    }

    fn cursor(&mut self) -> Vec<EventKind> {
        let mut info = CURSORINFO { cbSize: size_of::<CURSORINFO>() as u32, ..Default::default() };
        let mut clip = RECT::default();
        // SAFETY: each fills the structure that it is given.
        let queried = unsafe { GetCursorInfo(&mut info).and(GetClipCursor(&mut clip)) };
        let (Ok(()), Some(area)) = (queried, self.target.bounds()) else { return Vec::new() };
        let is_visible = info.flags.0 & CURSOR_SHOWING.0 != 0 && !info.hCursor.is_invalid();
        let at = info.ptScreenPos;
        vec![
            EventKind::Pointer { x: (at.x - area.left).into(), y: (at.y - area.top).into() },
            EventKind::Cursor(is_visible.then(|| self.cached_image(info.hCursor.into())).flatten()),
            EventKind::Confined(rect(clip).size() != screen_size(true)),
        ]
    }
}

/// Draws the cursor on black and on white, which gives the colour and opacity of any kind.
fn read_image(cursor: HICON) -> Option<CursorImage> {
    let mut info = ICONINFO::default();
    let mut mask = BITMAP::default();
    // SAFETY: each call fills the structure that it is given, and the bitmaps are ours to delete.
    let has_colour = unsafe {
        GetIconInfo(cursor, &mut info).ok()?;
        let bitmap = Owned::new(info.hbmMask);
        let colour = Owned::new(info.hbmColor);
        GetObjectW((*bitmap).into(), size_of::<BITMAP>() as i32, Some((&raw mut mask).cast()));
        !colour.is_invalid()
    };
    // A cursor with no colour has two masks, one above the other.
    let masks = if has_colour { 1 } else { 2 };
    let size = Size::new(mask.bmWidth as u32, mask.bmHeight as u32 / masks);
    let on_black = draw(cursor, size, 0)?;
    let on_white = draw(cursor, size, 255)?;
    let pixel = |(dark, light): (&[u8], &[u8])| {
        [dark[2], dark[1], dark[0], 255 - light[1].saturating_sub(dark[1])]
    };
    let rgba = on_black.chunks(4).zip(on_white.chunks(4)).flat_map(pixel).collect();
    Some(CursorImage { size, hotspot: [info.xHotspot, info.yHotspot], rgba })
}

fn draw(cursor: HICON, size: Size, background: u8) -> Option<Vec<u8>> {
    let width = size.width as i32;
    let height = size.height as i32;
    let top_down = BITMAPINFOHEADER {
        biSize: size_of::<BITMAPINFOHEADER>() as u32,
        biWidth: width,
        biHeight: -height,
        biPlanes: 1,
        biBitCount: 32,
        ..Default::default()
    };
    let format = BITMAPINFO { bmiHeader: top_down, ..Default::default() };
    let mut bits = std::ptr::null_mut();
    let length = size.pixels() * 4;
    // SAFETY: `bits` has `length` bytes while `bitmap` lives, and GDI is flushed before they are read.
    unsafe {
        let bitmap =
            Owned::new(CreateDIBSection(None, &format, DIB_RGB_COLORS, &mut bits, None, 0).ok()?);
        bits.cast::<u8>().write_bytes(background, length);
        let canvas = CreateCompatibleDC(None);
        SelectObject(canvas, (*bitmap).into());
        let drawn = DrawIconEx(canvas, 0, 0, cursor, width, height, 0, None, DI_NORMAL);
        let _ = (GdiFlush(), DeleteDC(canvas));
        drawn.ok().map(|()| std::slice::from_raw_parts(bits.cast::<u8>(), length).to_vec())
    }
}
