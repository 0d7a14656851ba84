//! Follows the cursor's shape, the pointer's position, and whether a program has grabbed it.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use anyhow::{Context, Result};
use playtrace_schemas::{
    CursorImage, MILLISECOND_NS, Size,
    recording::{Event, EventKind},
};
use x11rb::{
    COPY_FROM_PARENT, CURRENT_TIME, NONE,
    connection::Connection,
    protocol::{
        xfixes::{ConnectionExt as _, CursorNotifyMask},
        xproto::{
            ConnectionExt, CreateWindowAux, EventMask, GrabMode, GrabStatus, Window, WindowClass,
        },
    },
};

use super::server::{Server, unless_refused};
use crate::system::clock;

/// The position is polled, because selecting motion events could take them from the game.
const MOVING_INTERVAL_NS: i64 = 4 * MILLISECOND_NS;
/// A resting pointer is polled too, since a game can warp it with no event at all.
const RESTING_INTERVAL_NS: i64 = 33 * MILLISECOND_NS;
const CACHED_SHAPES: usize = 64;

/// `None` is a hidden cursor: games hide it by making it transparent.
type Shape = Option<Arc<CursorImage>>;

#[derive(Default)]
struct Reported {
    shape: Option<Shape>,
    position: Option<(i16, i16)>,
    confined: Option<bool>,
}

pub struct Cursor {
    server: Rc<Server>,
    window: Window,
    /// This window is never mapped, so a grab on it reveals another grab without taking one.
    probe: Window,
    shapes: HashMap<u32, Shape>,
    reported: Reported,
    sampled_ns: i64,
    probed_ns: i64,
    /// The mouse has moved since the position was last read.
    pub moved: bool,
}

impl Cursor {
    pub fn watch(server: Rc<Server>, window: Window) -> Result<Self> {
        let conn = &server.conn;
        conn.xfixes_query_version(4, 0)
            .context("the display lacks XFixes, without which the cursor cannot be seen")?
            .reply()?;
        conn.xfixes_select_cursor_input(server.root, CursorNotifyMask::DISPLAY_CURSOR)?.check()?;
        let probe = conn.generate_id()?;
        let plain = CreateWindowAux::new();
        let class = WindowClass::INPUT_ONLY;
        conn.create_window(0, probe, server.root, 0, 0, 1, 1, 0, class, COPY_FROM_PARENT, &plain)?
            .check()?;
        Ok(Self {
            server,
            window,
            probe,
            shapes: HashMap::new(),
            reported: Reported::default(),
            sampled_ns: 0,
            probed_ns: 0,
            moved: false,
        })
    }

    /// Reports the cursor's whole state again, dated `t_ns`.
    pub fn restate(&mut self, t_ns: i64, events: &mut Vec<Event>) -> Result<()> {
        self.reported = Reported::default();
        self.shape_changed(None, t_ns, events)
    }

    /// Whether a program held the pointer at the last sample.
    pub fn is_grabbed(&self) -> bool {
        self.reported.confined == Some(true)
    }

    pub fn next_sample_ns(&self) -> i64 {
        let hidden = self.reported.shape == Some(None);
        let is_moving = self.moved && !hidden;
        self.sampled_ns + if is_moving { MOVING_INTERVAL_NS } else { RESTING_INTERVAL_NS }
    }

    /// `serial` identifies the new shape, which may already have been replaced by a newer one.
    pub fn shape_changed(
        &mut self,
        serial: Option<u32>,
        t_ns: i64,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        let shape = match serial.and_then(|serial| self.shapes.get(&serial)) {
            Some(shape) => Some(shape.clone()),
            None => self.fetch_shape()?,
        };
        // A cursor that appears does so at its new position, not at the last one sampled.
        self.report_position(Some(t_ns), events)?;
        if let Some(shape) = shape.filter(|shape| self.reported.shape.as_ref() != Some(shape)) {
            self.reported.shape = Some(shape.clone());
            events.push(Event { t_ns, ..Event::at(clock::now_ns(), EventKind::Cursor(shape)) });
        }
        Ok(())
    }

    pub fn sample(&mut self, events: &mut Vec<Event>) -> Result<()> {
        self.report_position(None, events)?;
        if self.sampled_ns - self.probed_ns < RESTING_INTERVAL_NS {
            return Ok(());
        }
        self.probed_ns = self.sampled_ns;
        let conn = &self.server.conn;
        let mask = EventMask::NO_EVENT;
        let mode = GrabMode::ASYNC;
        let grab =
            conn.grab_pointer(false, self.probe, mask, mode, mode, NONE, NONE, CURRENT_TIME)?;
        let confined = grab.reply()?.status == GrabStatus::ALREADY_GRABBED;
        if self.reported.confined.replace(confined) != Some(confined) {
            events.push(Event::at(clock::now_ns(), EventKind::Confined(confined)));
        }
        Ok(())
    }

    fn report_position(&mut self, t_ns: Option<i64>, events: &mut Vec<Event>) -> Result<()> {
        let pointer = unless_refused(self.server.conn.query_pointer(self.window)?.reply())?;
        self.sampled_ns = clock::now_ns();
        self.moved = false;
        let Some(position) = pointer.map(|pointer| (pointer.win_x, pointer.win_y)) else {
            return Ok(());
        };
        if self.reported.position.replace(position) != Some(position) {
            let kind = EventKind::Pointer { x: position.0.into(), y: position.1.into() };
            let t_ns = t_ns.unwrap_or(self.sampled_ns);
            events.push(Event { t_ns, ..Event::at(self.sampled_ns, kind) });
        }
        Ok(())
    }

    /// Reads the current shape. The server refuses that of a cursor whose program has quit.
    fn fetch_shape(&mut self) -> Result<Option<Shape>> {
        let reply = unless_refused(self.server.conn.xfixes_get_cursor_image()?.reply())?;
        Ok(reply.map(|reply| {
            let argb_to_rgba = |argb: &u32| argb.rotate_left(8).to_be_bytes();
            let image = CursorImage {
                size: Size::new(reply.width.into(), reply.height.into()),
                hotspot: [reply.xhot.into(), reply.yhot.into()],
                rgba: reply.cursor_image.iter().flat_map(argb_to_rgba).collect(),
            };
            let shape = (!image.is_transparent()).then(|| Arc::new(image));
            if self.shapes.len() == CACHED_SHAPES {
                self.shapes.clear();
            }
            self.shapes.insert(reply.cursor_serial, shape.clone());
            shape
        }))
    }
}
