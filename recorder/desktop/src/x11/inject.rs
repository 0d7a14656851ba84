//! Injects input through XTEST, which programs cannot tell from a real device.

use anyhow::{Context, Result, bail};
use playtrace_schemas::recording::Button;
use x11rb::{
    CURRENT_TIME, NONE,
    protocol::{
        xproto::{
            BUTTON_PRESS_EVENT, BUTTON_RELEASE_EVENT, KEY_PRESS_EVENT, KEY_RELEASE_EVENT,
            MOTION_NOTIFY_EVENT,
        },
        xtest::ConnectionExt,
    },
};

use super::{
    buttons::{BUTTON_NUMBERS, ButtonMap, WHEEL_AWAY, WHEEL_TOWARD},
    devices,
    server::Server,
};
use crate::{input::keys, interface::Injector};

const RELATIVE: u8 = 1;

pub struct XTest {
    server: Server,
    /// The server's own pointer device, from which injected input comes.
    device: u16,
}

impl XTest {
    pub fn open(server: Server) -> Result<Self> {
        let mut devices = devices::list(&server)?.into_iter();
        let device = devices.find(|device| device.name.ends_with("XTEST pointer"));
        let device = device.context("the display lacks XTEST; turn that extension on")?.id;
        Ok(Self { server, device })
    }

    fn fake(&self, kind: u8, detail: u8, x: i16, y: i16) -> Result<()> {
        Ok(self.server.conn.xtest_fake_input(kind, detail, CURRENT_TIME, NONE, x, y, 0)?.check()?)
    }

    /// Sends the button that the game receives as `logical`.
    fn numbered_button(&self, logical: u8, down: bool) -> Result<()> {
        let number = ButtonMap::query(&self.server, self.device)?.physical(logical);
        let Some(number) = number else {
            bail!("the pointer's map turns button {logical} off; restore it with xmodmap or xinput")
        };
        self.fake(if down { BUTTON_PRESS_EVENT } else { BUTTON_RELEASE_EVENT }, number, 0, 0)
    }
}

impl Injector for XTest {
    fn key(&mut self, code: &str, down: bool) -> Result<()> {
        let keycode = keys::key_numbers(code)?.xkb.try_into()?;
        self.fake(if down { KEY_PRESS_EVENT } else { KEY_RELEASE_EVENT }, keycode, 0, 0)
    }

    fn button(&mut self, button: Button, down: bool) -> Result<()> {
        self.numbered_button(BUTTON_NUMBERS[button as usize], down)
    }

    fn motion(&mut self, dx: i16, dy: i16) -> Result<()> {
        self.fake(MOTION_NOTIFY_EVENT, RELATIVE, dx, dy)
    }

    fn wheel(&mut self, notches: i32) -> Result<()> {
        let number = if notches > 0 { WHEEL_AWAY } else { WHEEL_TOWARD };
        for _ in 0..notches.unsigned_abs() {
            self.numbered_button(number, true)?;
            self.numbered_button(number, false)?;
        }
        Ok(())
    }
}
