//! Captures frames through shared memory, or through the socket if the server shares no memory.

use anyhow::{Result, ensure};
use memmap2::{Mmap, MmapOptions};
use playtrace_schemas::{Rect, Size};
use x11rb::{
    connection::Connection,
    protocol::{
        Event,
        shm::{ConnectionExt as _, Seg},
        xproto::{ConnectionExt, EventMask, ImageFormat, Window},
    },
};

use super::{
    focus::Focus,
    occlusion,
    server::{Server, unless_refused},
};
use crate::{
    capture::pixels::Canvas,
    interface::{Frame, FrameSource, Grab, Target},
    system::clock,
};

const BYTES_PER_PIXEL: usize = 4;
const ALL_PLANES: u32 = !0;

pub struct Frames {
    server: Server,
    window: Window,
    focus: Focus,
    /// The bounds of the windows above ours, or `None` if a window has moved since they were read.
    occluders: Option<Vec<Rect>>,
    transport: Transport,
    canvas: Canvas,
}

impl Frames {
    pub fn open(server: Server, target: Target) -> Result<Self> {
        let window = target.area.map_or(server.root, |window| window as Window);
        if let Some(geometry) = unless_refused(server.conn.get_geometry(window)?.reply())? {
            let depth = geometry.depth;
            ensure!(
                matches!(depth, 24 | 32),
                "the display has {depth}-bit colour; set it to 24-bit to record"
            );
        }
        let focus = Focus::watch(&server, target, EventMask::SUBSTRUCTURE_NOTIFY)?;
        let transport = Transport::shared(&server, 1).unwrap_or(Transport::Socket(Vec::new()));
        Ok(Self { server, window, focus, occluders: None, transport, canvas: Canvas::default() })
    }

    fn handle(&mut self, event: &Event) {
        self.focus.update(event);
        self.occluders.take_if(|_| occlusion::changes_layout(event));
    }

    fn has_focus(&mut self) -> Result<bool> {
        while let Some(event) = self.server.pending_event()? {
            self.handle(&event);
        }
        Ok(self.focus.is_held())
    }
}

impl FrameSource for Frames {
    fn method(&self) -> &'static str {
        match self.transport {
            Transport::Shared { .. } => "mit-shm",
            Transport::Socket(_) => "get-image",
        }
    }

    fn wait(&mut self, until_ns: i64) -> Result<()> {
        while let Some(event) = self.server.event_before(until_ns)? {
            let had_focus = self.focus.is_held();
            self.handle(&event);
            if self.focus.is_held() && !had_focus {
                break;
            }
        }
        Ok(())
    }

    fn grab(&mut self) -> Result<Grab<'_>> {
        let Self { ref server, window, .. } = *self;
        let position = server.conn.translate_coordinates(window, server.root, 0, 0)?;
        let screen = server.conn.get_geometry(server.root)?;
        let size = server.size_of(window)?;
        let position = unless_refused(position.reply())?;
        let screen = screen.reply()?;
        let had_focus = self.has_focus()?;
        let (Some(size), Some(position), false) = (size, position, self.focus.closed) else {
            return Ok(Grab::Closed);
        };
        let origin = [position.dst_x.into(), position.dst_y.into()];
        let bounds = Rect::at(origin, size);
        // The server refuses to capture any part that is off the screen.
        let screen = Rect::at([0, 0], Size::new(screen.width.into(), screen.height.into()));
        let part = screen.within(bounds).filter(|_| had_focus);
        let Some(part) = part else { return Ok(Grab::Unavailable) };

        let occluders = match &mut self.occluders {
            Some(rects) => rects,
            none => none.insert(occlusion::rects_above(&self.server, window)?),
        };
        let covered = occluders.iter().filter_map(|rect| rect.within(bounds)).collect();
        let fetched = self.transport.fetch(&self.server, window, part)?;
        let captured_ns = clock::now_ns();
        let is_window = window != self.server.root;
        // Events sent before the reply are in the queue by now, so this misses no loss of focus,
        // and no window that moved over the game.
        if !fetched || !self.has_focus()? || (is_window && self.occluders.is_none()) {
            return Ok(Grab::Unavailable);
        }
        let bgra = self.canvas.pad(&self.transport.pixels()[..bytes_in(part)], part, size);
        Ok(Grab::Frame(Frame { captured_ns, origin, size, bgra, covered }))
    }
}

enum Transport {
    Shared { segment: Seg, memory: Mmap },
    Socket(Vec<u8>),
}

impl Transport {
    fn shared(server: &Server, bytes: usize) -> Result<Self> {
        let segment = server.conn.generate_id()?;
        let reply = server.conn.shm_create_segment(segment, bytes.try_into()?, false)?.reply()?;
        // SAFETY: the server writes to the segment only during `fetch`, which borrows it mutably.
        let memory = unsafe { MmapOptions::new().len(bytes).map(&reply.shm_fd)? };
        Ok(Self::Shared { segment, memory })
    }

    /// Fetches `part` of the window. Returns false if it has just moved, shrunk or been hidden.
    fn fetch(&mut self, server: &Server, window: Window, part: Rect) -> Result<bool> {
        if let Self::Shared { segment, memory } = self
            && memory.len() < bytes_in(part)
        {
            server.conn.shm_detach(*segment)?;
            *self = Self::shared(server, bytes_in(part))?;
        }
        let conn = &server.conn;
        let format = ImageFormat::Z_PIXMAP;
        let x = part.left as i16;
        let y = part.top as i16;
        let width = part.size().width as u16;
        let height = part.size().height as u16;
        Ok(match self {
            Self::Shared { segment, .. } => {
                let format = format.into();
                let request = conn
                    .shm_get_image(window, x, y, width, height, ALL_PLANES, format, *segment, 0)?;
                unless_refused(request.reply())?.is_some()
            }
            Self::Socket(pixels) => {
                let request = conn.get_image(format, window, x, y, width, height, ALL_PLANES)?;
                unless_refused(request.reply())?.map(|reply| *pixels = reply.data).is_some()
            }
        })
    }

    fn pixels(&self) -> &[u8] {
        match self {
            Self::Shared { memory, .. } => memory,
            Self::Socket(pixels) => pixels,
        }
    }
}

fn bytes_in(part: Rect) -> usize {
    part.size().pixels() * BYTES_PER_PIXEL
}
