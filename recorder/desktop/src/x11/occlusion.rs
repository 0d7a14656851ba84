//! Finds the windows above the game. Without a compositor, their pixels come with the game's.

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

/// Whether `event`, one of the root's `SubstructureNotify`, may change what lies above a window.
pub fn changes_layout(event: &Event) -> bool {
    use Event::{CirculateNotify, ConfigureNotify, MapNotify, ReparentNotify, UnmapNotify};
    matches!(
        event,
        CirculateNotify(_) | ConfigureNotify(_) | MapNotify(_) | ReparentNotify(_) | UnmapNotify(_)
    )
}

/// Returns the bounds of the windows above `window`, in screen coordinates.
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
