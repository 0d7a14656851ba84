//! Shares a recording's newest frame and pointer with a model that plays while it is recorded.

use std::sync::Arc;

use parking_lot::Mutex;
use playtrace_desktop::WindowId;
use playtrace_media::Picture;
use playtrace_schemas::{
    CursorImage, KeyCode, Rect, Size,
    recording::{Event, EventKind},
};

/// The recorder's threads wait while this is locked, so a reader clones it and lets go.
pub type LiveFeed = Mutex<Snapshot>;

/// The newest state of the game. It shows only what the recording stores, with the masks applied.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub window: Option<WindowId>,
    /// The number of the current span, if one is running. In a span, the game has focus and the
    /// recording is not paused.
    pub span: Option<u64>,
    /// The newest frame, and the size of the window that it shows.
    pub picture: Option<(Arc<Picture>, Size)>,
    /// The parts of that window that lie under other windows.
    pub covered: Vec<Rect>,
    /// The keys that open a chat, which would pause the recording until a person closes it.
    pub chat_keys: Vec<KeyCode>,
    pub cursor: Option<Arc<CursorImage>>,
    /// The pointer's position, in pixels from the window's top left.
    pub pointer: Option<[f64; 2]>,
    pub stop_pressed: bool,
    pub span_count: u64,
    /// The total length of the spans that have ended.
    earlier_spans_ns: i64,
    span_start_ns: i64,
}

impl Snapshot {
    /// How long the game has had focus with nothing paused, up to `now_ns`.
    pub fn active_ns(&self, now_ns: i64) -> i64 {
        self.earlier_spans_ns + self.span.map_or(0, |_| now_ns - self.span_start_ns)
    }

    pub(crate) fn update(&mut self, Event { t_ns, kind, .. }: &Event) {
        if kind.starts_recording().is_some() {
            self.earlier_spans_ns = self.active_ns(*t_ns);
            self.span_start_ns = *t_ns;
        }
        match (kind, kind.starts_recording()) {
            (_, Some(true)) => {
                self.span_count += 1;
                self.span = Some(self.span_count);
            }
            (_, Some(false)) => (self.span, self.picture, self.cursor) = (None, None, None),
            (EventKind::Cursor(shape), _) => self.cursor = shape.clone(),
            (EventKind::Pointer { x, y }, _) => self.pointer = Some([*x, *y]),
            _ => {}
        }
    }
}
