//! Reports raw keys, buttons and motion, in order with the changes of the focus and the cursor.

use std::{collections::HashMap, rc::Rc};

use anyhow::Result;
use keycode::KeyMapping;
use playtrace_schemas::{
    MILLISECOND_NS,
    recording::{Event, EventKind},
};
use x11rb::protocol::{
    Event as XEvent,
    xinput::{self, ConnectionExt as _, EventMask, KeyEventFlags, PointerEventFlags, XIEventMask},
    xproto::{self, ConnectionExt, Timestamp, Window},
};

use super::{
    buttons::{ButtonMap, button_or_notch},
    cursor::Cursor,
    devices::Axes,
    focus::Focus,
    server::{Server, event_and_receipt_ns},
    windows,
};
use crate::{
    input::keys,
    interface::{InputSource, Target},
    system::clock,
};

const MAX_POLL_NS: i64 = 33 * MILLISECOND_NS;
/// Events carry the server's times, so a fast mouse need not wake this thread for each.
const BATCH_NS: i64 = 16 * MILLISECOND_NS;

pub struct Input {
    server: Rc<Server>,
    focus: Focus,
    /// The game's window, unless the whole screen is recorded.
    window: Option<Window>,
    /// The focus as last reported.
    focused: Option<bool>,
    cursor: Cursor,
    axes: Axes,
    /// The number that the game received for each button that is down, by device and raw number.
    pressed_as: HashMap<(u16, u8), u8>,
    moves_from_positions: usize,
    events: Vec<Event>,
}

impl Input {
    pub fn open(server: Server, target: Target) -> Result<Self> {
        let server = Rc::new(server);
        let axes = Axes::query(&server)?;
        let focus = Focus::watch(&server, target, xproto::EventMask::NO_EVENT)?;
        let window = target.area.map_or(server.root, |id| id as Window);
        let cursor = Cursor::watch(server.clone(), window)?;
        let raw = XIEventMask::RAW_KEY_PRESS
            | XIEventMask::RAW_KEY_RELEASE
            | XIEventMask::RAW_BUTTON_PRESS
            | XIEventMask::RAW_BUTTON_RELEASE
            | XIEventMask::RAW_MOTION;
        let masks = [
            EventMask { deviceid: xinput::Device::ALL_MASTER.into(), mask: vec![raw] },
            EventMask { deviceid: xinput::Device::ALL.into(), mask: vec![XIEventMask::HIERARCHY] },
        ];
        server.conn.xinput_xi_select_events(server.root, &masks)?.check()?;

        let mut input = Self {
            server,
            focus,
            window: target.area.map(|id| id as Window),
            focused: None,
            cursor,
            axes,
            pressed_as: HashMap::new(),
            moves_from_positions: 0,
            events: Vec::new(),
        };
        input.report_focus()?;
        input.report_held_keys()?;
        Ok(input)
    }

    fn report_held_keys(&mut self) -> Result<()> {
        let held = self.server.conn.query_keymap()?.reply()?.keys;
        let is_held = |keycode: &u8| held[usize::from(keycode / 8)] >> (keycode % 8) & 1 == 1;
        for code in (0..=u8::MAX).filter(is_held).map(xkb_code) {
            self.events.push(Event::at(clock::now_ns(), EventKind::Key { code, down: true }));
        }
        Ok(())
    }

    fn report_focus(&mut self) -> Result<()> {
        let focused = self.focus.is_held();
        if self.focused.replace(focused) != Some(focused) {
            let now_ns = clock::now_ns();
            self.events.push(Event::at(now_ns, EventKind::Focus(focused)));
            if focused {
                self.cursor.restate(now_ns, &mut self.events)?;
            }
        }
        Ok(())
    }

    fn handle(&mut self, event: &XEvent) -> Result<()> {
        if self.focus.update(event) {
            self.report_focus()?;
        }
        // A wheel's turn arrives both as motion and as a button; the server marks its own copy.
        let is_copy =
            |flags: PointerEventFlags| flags.contains(PointerEventFlags::POINTER_EMULATED);
        match event {
            XEvent::XinputRawKeyPress(raw) | XEvent::XinputRawKeyRelease(raw)
                if !raw.flags.contains(KeyEventFlags::KEY_REPEAT) =>
            {
                let down = matches!(event, XEvent::XinputRawKeyPress(_));
                let key = u8::try_from(raw.detail).ok().map(xkb_code);
                self.report(raw.time, raw.sourceid, key.map(|code| EventKind::Key { code, down }));
            }
            XEvent::XinputRawButtonPress(raw) | XEvent::XinputRawButtonRelease(raw)
                if !is_copy(raw.flags) =>
            {
                let down = matches!(event, XEvent::XinputRawButtonPress(_));
                let number = self.logical_button(raw.sourceid, raw.detail as u8, down)?;
                if !down || self.has_pointer()? {
                    self.report(raw.time, raw.sourceid, button_or_notch(number, down));
                }
            }
            XEvent::XinputRawMotion(raw) if !is_copy(raw.flags) => {
                for kind in self.axes.read(raw.sourceid, &raw.valuator_mask, &raw.axisvalues_raw) {
                    let kind = match kind {
                        EventKind::Wheel { .. } if !self.has_pointer()? => continue,
                        EventKind::Wheel { dx, dy } => {
                            ButtonMap::query(&self.server, raw.sourceid)?.scroll(dx, dy)
                        }
                        motion => {
                            self.moves_from_positions +=
                                usize::from(self.axes.reports_positions(raw.sourceid));
                            motion
                        }
                    };
                    self.report(raw.time, raw.sourceid, Some(kind));
                }
                self.cursor.moved = true;
            }
            XEvent::XinputHierarchy(_) => self.axes = Axes::query(&self.server)?,
            XEvent::XfixesCursorNotify(notify) if self.focus.is_held() => {
                let (t_ns, _) = event_and_receipt_ns(notify.timestamp);
                let serial = Some(notify.cursor_serial);
                self.cursor.shape_changed(serial, t_ns, &mut self.events)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the game gets a click. A panel takes clicks, and leaves the focus with the game.
    fn has_pointer(&self) -> Result<bool> {
        match self.window.filter(|_| self.focus.is_held() && !self.cursor.is_grabbed()) {
            Some(own) => Ok(!windows::is_pointer_over_another_program(&self.server, own)?),
            None => Ok(true),
        }
    }

    fn logical_button(&mut self, device: u16, physical: u8, down: bool) -> Result<u8> {
        let logical = match self.pressed_as.remove(&(device, physical)) {
            Some(logical) => logical,
            None => ButtonMap::query(&self.server, device)?.logical(physical),
        };
        self.pressed_as.extend(down.then_some(((device, physical), logical)));
        Ok(logical)
    }

    fn report(&mut self, stamp: Timestamp, device: u16, kind: Option<EventKind>) {
        let (t_ns, received_ns) = event_and_receipt_ns(stamp);
        let event = |kind| Event { t_ns, received_ns, device: Some(device), kind };
        self.events.extend(kind.map(event));
    }

    fn handle_pending(&mut self) -> Result<()> {
        while let Some(event) = self.server.pending_event()? {
            self.handle(&event)?;
        }
        Ok(())
    }
}

fn xkb_code(keycode: u8) -> String {
    keys::key_code(KeyMapping::Xkb, keycode.into())
}

impl InputSource for Input {
    fn poll(&mut self, events: &mut Vec<Event>) -> Result<()> {
        let until_ns = match self.focus.is_held() {
            true => self.cursor.next_sample_ns(),
            false => clock::now_ns() + MAX_POLL_NS,
        };
        if let Some(event) = self.server.event_before(until_ns)? {
            self.handle(&event)?;
            if matches!(event, XEvent::XinputRawMotion(_)) {
                clock::sleep_until(self.cursor.next_sample_ns().min(clock::now_ns() + BATCH_NS));
            }
            self.handle_pending()?;
        }
        if self.focused != Some(self.focus.is_held()) {
            // The rest of a grab's events may be on their way.
            self.server.sync()?;
            self.handle_pending()?;
            self.report_focus()?;
        }
        if self.focus.is_held() && clock::now_ns() >= self.cursor.next_sample_ns() {
            self.cursor.sample(&mut self.events)?;
        }
        events.append(&mut self.events);
        Ok(())
    }

    fn take_moves_from_positions(&mut self) -> usize {
        std::mem::take(&mut self.moves_from_positions)
    }
}
