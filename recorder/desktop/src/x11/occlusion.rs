//! Tracks the windows above the game. Without a compositor, their pixels come with the game's.

use anyhow::Result;
use playtrace_schemas::{Rect, Size};
use x11rb::{
    connection::Connection,
    protocol::{
        Event,
        composite::ConnectionExt as _,
        xproto::{ConnectionExt, Window},
    },
};

use super::{
    server::{Server, unless_refused},
    windows,
};

/// Caches the bounds of the windows above one. It needs the root's `SubstructureNotify` events.
pub struct Occluders {
    window: Window,
    /// This is `None` from the time any window moves until the bounds are read again.
    cached: Option<Vec<Rect>>,
}

impl Occluders {
    pub fn new(window: Window) -> Self {
        Self { window, cached: None }
    }

    pub fn update(&mut self, event: &Event) {
        use Event::{CirculateNotify, ConfigureNotify, MapNotify, ReparentNotify, UnmapNotify};
        if let CirculateNotify(_) | ConfigureNotify(_) | MapNotify(_) | ReparentNotify(_)
        | UnmapNotify(_) = event
        {
            self.cached = None;
        }
    }

    /// Whether the last answer of [`Self::rects`] has held ever since.
    pub fn is_current(&self) -> bool {
        self.cached.is_some()
    }

    /// Returns the bounds, in screen coordinates.
    pub fn rects(&mut self, server: &Server) -> Result<&[Rect]> {
        let cached = self.cached.take().map_or_else(|| rects_above(server, self.window), Ok)?;
        Ok(self.cached.insert(cached))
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
    let mut requests = Vec::new();
    for &above in stack.iter().skip_while(|&&window| window != top).skip(1) {
        requests.push((conn.get_window_attributes(above)?, conn.get_geometry(above)?));
    }
    let mut rects = Vec::new();
    for (attributes, geometry) in requests {
        let is_visible = unless_refused(attributes.reply())?.is_some_and(windows::is_visible);
        if let Some(at) = unless_refused(geometry.reply())?.filter(|_| is_visible) {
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
