//! Finds programs' top-level windows, with or without a window manager.

use anyhow::Result;
use x11rb::{
    CURRENT_TIME, NONE,
    protocol::{
        res::{ClientIdMask, ClientIdSpec, ConnectionExt as _},
        xproto::{self, ConnectionExt, EventMask, InputFocus, MapState, WindowClass},
    },
};

use super::server::{Server, unless_refused};
use crate::interface::Window;

const POINTER_ROOT: xproto::Window = 1;

pub fn list(server: &Server) -> Result<Vec<Window>> {
    let mut windows = Vec::new();
    for top in children(server, server.root)? {
        let attributes = unless_refused(server.conn.get_window_attributes(top)?.reply())?;
        if attributes.is_some_and(is_visible) {
            windows.extend(describe(server, client_in(server, top)?.unwrap_or(top))?);
        }
    }
    Ok(windows)
}

pub fn is_visible(attributes: xproto::GetWindowAttributesReply) -> bool {
    attributes.map_state == MapState::VIEWABLE && attributes.class != WindowClass::INPUT_ONLY
}

pub fn focused(server: &Server) -> Result<Option<xproto::Window>> {
    let focus = server.conn.get_input_focus()?.reply()?.focus;
    let top = if focus == POINTER_ROOT || focus == server.root {
        Some(server.conn.query_pointer(server.root)?.reply()?.child).filter(|&child| child != NONE)
    } else {
        lineage(server, focus)?.into_iter().rfind(|&window| window != server.root)
    };
    top.map(|top| Ok(client_in(server, top)?.unwrap_or(top))).transpose()
}

/// Whether the pointer is over a window of another process than that of `own`, such as a panel.
pub fn is_pointer_over_another_program(server: &Server, own: xproto::Window) -> Result<bool> {
    let top = server.conn.query_pointer(server.root)?.reply()?.child;
    if top == NONE || lineage(server, own)?.contains(&top) {
        return Ok(false);
    }
    let pointed = client_in(server, top)?.unwrap_or(top);
    Ok(window_pid(server, pointed) != window_pid(server, own))
}

pub fn offer_focus(server: &Server, window: xproto::Window) -> Result<()> {
    let masks = server.conn.get_window_attributes(server.root)?.reply()?.all_event_masks;
    if !masks.contains(EventMask::SUBSTRUCTURE_REDIRECT) {
        let request =
            server.conn.set_input_focus(InputFocus::POINTER_ROOT, window, CURRENT_TIME)?;
        unless_refused(request.check())?;
    }
    Ok(())
}

/// Returns `window`, its parent, and so on up to the root.
pub fn lineage(server: &Server, mut window: xproto::Window) -> Result<Vec<xproto::Window>> {
    let mut lineage = Vec::new();
    while let Some(tree) = unless_refused(server.conn.query_tree(window)?.reply())? {
        lineage.push(window);
        window = tree.parent;
    }
    Ok(lineage)
}

fn children(server: &Server, window: xproto::Window) -> Result<Vec<xproto::Window>> {
    let tree = unless_refused(server.conn.query_tree(window)?.reply())?;
    Ok(tree.map(|tree| tree.children).unwrap_or_default())
}

/// Finds the program's window, marked by `WM_STATE`, inside a window manager's frame. The search is
/// breadth first, since a frame's decorations are dozens of nested windows.
fn client_in(server: &Server, frame: xproto::Window) -> Result<Option<xproto::Window>> {
    let mut level = vec![frame];
    while !level.is_empty() {
        if let Some(client) = server.first_with_property(&level, "WM_STATE")? {
            return Ok(Some(client));
        }
        let below = level.iter().map(|&window| children(server, window));
        level = below.collect::<Result<Vec<_>>>()?.concat();
    }
    Ok(None)
}

pub fn describe(server: &Server, window: xproto::Window) -> Result<Option<Window>> {
    let Some(size) = server.size_of(window)? else { return Ok(None) };
    let title = match server.text_property(window, "_NET_WM_NAME")? {
        Some(title) => Some(title),
        None => server.text_property(window, "WM_NAME")?,
    };
    // WM_CLASS is an instance name and a class name, each ended by a zero.
    let names = server.text_property(window, "WM_CLASS")?.unwrap_or_default();
    let class = names.split('\0').rfind(|name| !name.is_empty()).map(String::from);
    let title = title.unwrap_or_default();
    Ok(Some(Window { id: window.into(), title, class, pid: window_pid(server, window), size }))
}

/// Asks the server for the process, since `_NET_WM_PID` is optional, and wrong in a container.
fn window_pid(server: &Server, window: xproto::Window) -> Option<u32> {
    let spec = ClientIdSpec { client: window, mask: ClientIdMask::LOCAL_CLIENT_PID };
    let reply = server.conn.res_query_client_ids(&[spec]).ok()?.reply().ok()?;
    reply.ids.first()?.value.first().copied()
}
