//! The windows on top of the game. Without a compositor, their pixels come with the game's.

use anyhow::Result;
use playtrace_schemas::{Rect, Size};
use x11rb::{
    connection::Connection,
    protocol::{
        Event,
        composite::ConnectionExt as _,
        xproto::{ConnectionExt, MapState, Window, WindowClass},
    },
};

use super::{
    server::{Server, unless_refused},
    windows,
};

/// The server must have been asked for the root's `SubstructureNotify` events.
pub struct Covers {
    window: Window,
    /// `None` after any window has moved, until it is worked out again.
    known: Option<Vec<Rect>>,
}

impl Covers {
    pub fn of(window: Window) -> Self {
        Self { window, known: None }
    }

    pub fn update(&mut self, event: &Event) {
        use Event::{CirculateNotify, ConfigureNotify, MapNotify, ReparentNotify, UnmapNotify};
        if let CirculateNotify(_) | ConfigureNotify(_) | MapNotify(_) | ReparentNotify(_)
        | UnmapNotify(_) = event
        {
            self.known = None;
        }
    }

    /// Whether the last answer of [`Self::rects`] has held ever since.
    pub fn is_current(&self) -> bool {
        self.known.is_some()
    }

    /// On the screen.
    pub fn rects(&mut self, server: &Server) -> Result<&[Rect]> {
        let known = self.known.take().map_or_else(|| rects_above(server, self.window), Ok)?;
        Ok(self.known.insert(known))
    }
}

pub fn rects_above(server: &Server, window: Window) -> Result<Vec<Rect>> {
    let conn = &server.conn;
    let lineage = windows::lineage(server, window)?;
    let Some(&top) = lineage.iter().rfind(|&&ancestor| ancestor != server.root) else {
        return Ok(Vec::new());
    };
    if is_composited(server, top)? {
        return Ok(Vec::new());
    }
    let stack = conn.query_tree(server.root)?.reply()?.children;
    let mut asked = Vec::new();
    for &above in stack.iter().skip_while(|&&window| window != top).skip(1) {
        asked.push((conn.get_window_attributes(above)?, conn.get_geometry(above)?));
    }
    let mut rects = Vec::new();
    for (look, at) in asked {
        if let (Some(look), Some(at)) = (unless_refused(look.reply())?, unless_refused(at.reply())?)
            && look.map_state == MapState::VIEWABLE
            && look.class != WindowClass::INPUT_ONLY
        {
            let [width, height] =
                [at.width, at.height].map(|side| u32::from(side) + 2 * u32::from(at.border_width));
            rects.push(Rect::at([at.x.into(), at.y.into()], Size::new(width, height)));
        }
    }
    Ok(rects)
}

/// A compositor gives each window pixels of its own, and only such a window can name its pixmap.
fn is_composited(server: &Server, top: Window) -> Result<bool> {
    let conn = &server.conn;
    let Ok(version) = conn.composite_query_version(0, 2) else { return Ok(false) };
    version.reply()?;
    let pixmap = conn.generate_id()?;
    let named = unless_refused(conn.composite_name_window_pixmap(top, pixmap)?.check())?.is_some();
    if named {
        conn.free_pixmap(pixmap)?;
    }
    Ok(named)
}
