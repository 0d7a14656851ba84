//! A recording's newest frame and pointer, for a model that plays while it is recorded.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use playtrace_desktop::WindowId;
use playtrace_media::Picture;
use playtrace_schemas::{
    CursorImage, KeyCode, Rect, Size,
    recording::{Event, EventKind},
};

#[derive(Default)]
pub struct Monitor(Mutex<View>);

/// Just what the recording stores, masks included.
#[derive(Clone, Default)]
pub struct View {
    pub window: Option<WindowId>,
    /// While the game has focus and nothing is paused: how many times that has begun.
    pub opening: Option<u64>,
    /// With the size of the window that it shows.
    pub picture: Option<(Arc<Picture>, Size)>,
    /// The parts of that window which others are on top of.
    pub covered: Vec<Rect>,
    /// Those that would pause the recording until a person ends the chat.
    pub chat_keys: Vec<KeyCode>,
    pub cursor: Option<Arc<CursorImage>>,
    /// In pixels from the window's top left.
    pub pointer: Option<[f64; 2]>,
    pub stop_pressed: bool,
    pub openings: u64,
    /// How long the earlier openings lasted in all.
    earlier_open_ns: i64,
    opened_ns: i64,
}

impl Monitor {
    pub fn view(&self) -> View {
        self.lock().clone()
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, View> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl View {
    /// How long the game has had focus with nothing paused, up to `now_ns`.
    pub fn open_ns(&self, now_ns: i64) -> i64 {
        self.earlier_open_ns + self.opening.map_or(0, |_| now_ns - self.opened_ns)
    }

    pub(crate) fn hear(&mut self, Event { t_ns, kind: what, .. }: &Event) {
        if what.switches_on().is_some() {
            self.earlier_open_ns = self.open_ns(*t_ns);
            self.opened_ns = *t_ns;
        }
        match (what, what.switches_on()) {
            (_, Some(true)) => {
                self.openings += 1;
                self.opening = Some(self.openings);
            }
            (_, Some(false)) => (self.opening, self.picture, self.cursor) = (None, None, None),
            (EventKind::Cursor(shape), _) => self.cursor = shape.clone(),
            (EventKind::Pointer { x, y }, _) => self.pointer = Some([*x, *y]),
            _ => {}
        }
    }
}
