//! A window whose every pixel, cursor and focus a test controls.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use anyhow::{Result, ensure};
use playtrace_schemas::Size;
use x11rb::{
    COPY_FROM_PARENT, CURRENT_TIME, NONE,
    connection::Connection,
    protocol::{
        Event,
        xproto::{
            AtomEnum, ChangeWindowAttributesAux, ClientMessageEvent, ConfigureWindowAux,
            ConnectionExt, CreateGCAux, CreateWindowAux, Cursor, EventMask, GrabMode, GrabStatus,
            InputFocus, MapState, PropMode, Rectangle, Window, WindowClass,
        },
    },
    rust_connection::RustConnection,
    wrapper::ConnectionExt as _,
};

use super::{display::Display, process::wait_for};

const CURSOR_SIDE: u16 = 16;

/// The window starts dark blue, and turns white the moment that any key is pressed in it.
#[derive(Clone)]
pub struct TestWindow {
    conn: Arc<RustConnection>,
    pub id: Window,
    clicks: Arc<Mutex<Vec<u8>>>,
}

impl TestWindow {
    pub const DARK_BLUE: u32 = 0x20_30_60;

    pub fn open(display: &Display, title: &str, [x, y]: [i16; 2], size: Size) -> Result<Self> {
        let (conn, screen) = RustConnection::connect(Some(&display.name))?;
        let root = conn.setup().roots[screen].root;
        let id = conn.generate_id()?;
        let width = size.width as u16;
        let height = size.height as u16;
        let class = WindowClass::INPUT_OUTPUT;
        let style = CreateWindowAux::new()
            .background_pixel(Self::DARK_BLUE)
            .event_mask(EventMask::KEY_PRESS | EventMask::BUTTON_PRESS);
        conn.create_window(0, id, root, x, y, width, height, 0, class, COPY_FROM_PARENT, &style)?;
        let names = [(AtomEnum::WM_NAME, title), (AtomEnum::WM_CLASS, "testwindow\0TestWindow\0")];
        for (name, text) in names {
            conn.change_property8(PropMode::REPLACE, id, name, AtomEnum::STRING, text.as_bytes())?;
        }
        conn.map_window(id)?.check()?;
        wait_for("a window to show", || {
            Ok(conn.get_window_attributes(id)?.reply()?.map_state == MapState::VIEWABLE)
        })?;

        let window = Self { conn: Arc::new(conn), id, clicks: Arc::default() };
        let listener = window.clone();
        // The thread ends when the display does.
        thread::spawn(move || -> Result<()> {
            loop {
                match listener.conn.wait_for_event()? {
                    Event::KeyPress(_) => listener.paint(0xff_ff_ff)?,
                    Event::ButtonPress(press) => listener.clicks().push(press.detail),
                    _ => {}
                }
            }
        });
        Ok(window)
    }

    /// The X button numbers of the clicks that the window has received.
    pub fn clicks(&self) -> MutexGuard<'_, Vec<u8>> {
        self.clicks.lock().expect("nothing panics while holding it")
    }

    /// Gives the first buttons other numbers on the whole display, as `xmodmap` does.
    pub fn map_buttons(&self, first: &[u8]) -> Result<()> {
        let mut map = self.conn.get_pointer_mapping()?.reply()?.map;
        map[..first.len()].copy_from_slice(first);
        self.conn.set_pointer_mapping(&map)?.reply()?;
        Ok(())
    }

    pub fn paint(&self, rgb: u32) -> Result<()> {
        let background = ChangeWindowAttributesAux::new().background_pixel(rgb);
        self.conn.change_window_attributes(self.id, &background)?;
        Ok(self.conn.clear_area(false, self.id, 0, 0, 0, 0)?.check()?)
    }

    pub fn focus(&self) -> Result<()> {
        self.give_focus_to(self.id)
    }

    pub fn give_focus_to(&self, window: Window) -> Result<()> {
        Ok(self.conn.set_input_focus(InputFocus::POINTER_ROOT, window, CURRENT_TIME)?.check()?)
    }

    /// Takes or returns the keyboard, as a game or a password prompt does.
    pub fn grab_keyboard(&self, grab: bool) -> Result<()> {
        if !grab {
            return Ok(self.conn.ungrab_keyboard(CURRENT_TIME)?.check()?);
        }
        let mode = GrabMode::ASYNC;
        let grab = self.conn.grab_keyboard(false, self.id, CURRENT_TIME, mode, mode)?;
        ensure!(grab.reply()?.status == GrabStatus::SUCCESS, "the keyboard is taken");
        Ok(())
    }

    /// The number of keys that are down on the whole display.
    pub fn keys_down(&self) -> Result<u32> {
        Ok(self.conn.query_keymap()?.reply()?.keys.iter().map(|bits| bits.count_ones()).sum())
    }

    pub fn move_pointer_to(&self, x: i16, y: i16) -> Result<()> {
        Ok(self.conn.warp_pointer(NONE, self.id, 0, 0, 0, 0, x, y)?.check()?)
    }

    pub fn move_pointer_on_screen(&self, [x, y]: [i16; 2]) -> Result<()> {
        Ok(self.conn.warp_pointer(NONE, self.root()?, 0, 0, 0, 0, x, y)?.check()?)
    }

    /// Asks the window manager to raise any window and to focus it, as a task bar does.
    pub fn activate(&self, window: Window) -> Result<()> {
        const FROM_A_PAGER: u32 = 2;
        let kind = self.conn.intern_atom(false, b"_NET_ACTIVE_WINDOW")?.reply()?.atom;
        let message = ClientMessageEvent::new(32, window, kind, [FROM_A_PAGER, 0, 0, 0, 0]);
        Ok(self
            .conn
            .send_event(false, self.root()?, EventMask::SUBSTRUCTURE_REDIRECT, message)?
            .check()?)
    }

    /// Lists the display's top-level windows that are shown, menus included, each with its height.
    pub fn visible_windows(&self) -> Result<Vec<(Window, u16)>> {
        let with_height = |window: Window| {
            let state = self.conn.get_window_attributes(window).ok()?.reply().ok()?.map_state;
            let height = self.conn.get_geometry(window).ok()?.reply().ok()?.height;
            (state == MapState::VIEWABLE).then_some((window, height))
        };
        let children = self.conn.query_tree(self.root()?)?.reply()?.children;
        Ok(children.into_iter().filter_map(with_height).collect())
    }

    fn root(&self) -> Result<Window> {
        Ok(self.conn.query_tree(self.id)?.reply()?.root)
    }

    /// Shows a red square of 16 pixels, held by its top left, or hides the cursor as games do.
    pub fn show_cursor(&self, visible: bool) -> Result<()> {
        let cursor = ChangeWindowAttributesAux::new().cursor(self.square_cursor(visible)?);
        Ok(self.conn.change_window_attributes(self.id, &cursor)?.check()?)
    }

    pub fn resize(&self, size: Size) -> Result<()> {
        let size = ConfigureWindowAux::new().width(size.width).height(size.height);
        Ok(self.conn.configure_window(self.id, &size)?.check()?)
    }

    /// Takes the window off the screen, as minimising does, or puts it back.
    pub fn show(&self, shown: bool) -> Result<()> {
        let request =
            if shown { self.conn.map_window(self.id) } else { self.conn.unmap_window(self.id) };
        Ok(request?.check()?)
    }

    pub fn close(&self) -> Result<()> {
        Ok(self.conn.destroy_window(self.id)?.check()?)
    }

    fn square_cursor(&self, opaque: bool) -> Result<Cursor> {
        let conn = &self.conn;
        let bitmap = conn.generate_id()?;
        let brush = conn.generate_id()?;
        let cursor = conn.generate_id()?;
        conn.create_pixmap(1, bitmap, self.id, CURSOR_SIDE, CURSOR_SIDE)?;
        conn.create_gc(brush, bitmap, &CreateGCAux::new().foreground(u32::from(opaque)))?;
        let square = Rectangle { x: 0, y: 0, width: CURSOR_SIDE, height: CURSOR_SIDE };
        conn.poly_fill_rectangle(bitmap, brush, &[square])?;
        conn.create_cursor(cursor, bitmap, bitmap, u16::MAX, 0, 0, 0, 0, 0, 0, 0)?;
        Ok(cursor)
    }
}
