//! Tracks whether keys go to the game, from the order of the server's events.
//!
//! Asking the server would give the state now, which need not be the state when the input still in
//! our queue was typed. Raw input also arrives while another program has grabbed the keyboard, as
//! screen lockers and password prompts do, so such a grab counts as a loss of focus.

use anyhow::Result;
use x11rb::protocol::{
    Event,
    xproto::{
        ChangeWindowAttributesAux, ConnectionExt, EventMask, FocusInEvent, NotifyDetail,
        NotifyMode, Window,
    },
};

use super::{
    server::{Server, unless_refused},
    windows,
};
use crate::interface::Target;

/// In a crossing event, this bit says that the window has the focus or lies inside one that has.
const WITHIN_FOCUS: u8 = 1;

#[derive(Default)]
pub struct Focus {
    /// With no window to watch, there is always focus.
    window: Option<Window>,
    /// The focus is set to the window, or to one inside it.
    explicit: bool,
    /// Keys follow the pointer, as with no window manager, and the pointer is in the window.
    under_pointer: bool,
    grabbed: bool,
    grabbed_by_window: bool,
    /// A window manager may hand the focus back for a moment to a window that is going.
    unmapped: bool,
    pub closed: bool,
}

impl Focus {
    /// A connection has one mask for each window, so the caller's `also_on_root` is set here too.
    pub fn watch(server: &Server, target: Target, also_on_root: EventMask) -> Result<Self> {
        let window = target.focus.map(|id| id as Window);
        let mut focus = Self { window, ..Self::default() };
        let Some(window) = window else { return Ok(focus) };
        let select = |window, mask| -> Result<_> {
            let mask = ChangeWindowAttributesAux::new().event_mask(mask | EventMask::FOCUS_CHANGE);
            unless_refused(server.conn.change_window_attributes(window, &mask)?.check())
        };
        select(server.root, also_on_root)?;
        let crossing = EventMask::ENTER_WINDOW | EventMask::LEAVE_WINDOW;
        focus.closed = select(window, crossing | EventMask::STRUCTURE_NOTIFY)?.is_none();

        let holder = server.conn.get_input_focus()?.reply()?.focus;
        focus.explicit = windows::lineage(server, holder)?.contains(&window);
        focus.under_pointer = !focus.explicit && windows::focused(server)? == Some(window);
        Ok(focus)
    }

    pub fn is_held(&self) -> bool {
        let receives_keys = self.explicit || (self.under_pointer && !self.grabbed);
        self.window.is_none() || (receives_keys && !self.unmapped && !self.closed)
    }

    /// Returns false in the middle of a grab or ungrab. A game that grabs the keyboard loses the
    /// focus in one event and has it back in the next, which is no interruption.
    pub fn update(&mut self, event: &Event) -> bool {
        let ours = |window| Some(window) == self.window;
        match event {
            Event::FocusIn(change) | Event::FocusOut(change) => {
                if ours(change.event) {
                    self.change(change, matches!(event, Event::FocusIn(_)));
                }
                match change.mode {
                    NotifyMode::GRAB => self.grabbed = true,
                    NotifyMode::UNGRAB => (self.grabbed, self.grabbed_by_window) = (false, false),
                    _ => return true,
                }
                return false;
            }
            Event::EnterNotify(enter) if ours(enter.event) => {
                self.under_pointer = !self.explicit && enter.same_screen_focus & WITHIN_FOCUS != 0;
            }
            Event::LeaveNotify(leave) if ours(leave.event) => {
                self.under_pointer &= leave.detail == NotifyDetail::INFERIOR;
            }
            Event::UnmapNotify(unmap) if ours(unmap.window) => self.unmapped = true,
            Event::MapNotify(map) if ours(map.window) => self.unmapped = false,
            Event::DestroyNotify(destroy) if ours(destroy.window) => self.closed = true,
            _ => {}
        }
        true
    }

    fn change(&mut self, change: &FocusInEvent, gained: bool) {
        // A grab that began between two other windows shows only in this mode.
        self.grabbed |= change.mode == NotifyMode::WHILE_GRABBED;
        if change.detail == NotifyDetail::POINTER {
            self.under_pointer = gained;
        } else if !gained {
            self.under_pointer = false;
            self.explicit &= change.detail == NotifyDetail::INFERIOR;
        } else if change.mode != NotifyMode::WHILE_GRABBED || self.grabbed_by_window {
            (self.explicit, self.under_pointer) = (true, false);
            self.grabbed_by_window |= change.mode == NotifyMode::GRAB;
        }
    }
}
