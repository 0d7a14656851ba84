//! Injects input through `SendInput`.

use anyhow::{Result, ensure};
use playtrace_schemas::recording::Button;
use windows::Win32::UI::Input::KeyboardAndMouse::{
    INPUT, INPUT_0, INPUT_KEYBOARD, INPUT_MOUSE, KEYBDINPUT, KEYEVENTF_EXTENDEDKEY,
    KEYEVENTF_KEYUP, KEYEVENTF_SCANCODE, MAPVK_VSC_TO_VK_EX, MOUSE_EVENT_FLAGS,
    MOUSEEVENTF_LEFTDOWN, MOUSEEVENTF_MIDDLEDOWN, MOUSEEVENTF_MOVE, MOUSEEVENTF_RIGHTDOWN,
    MOUSEEVENTF_WHEEL, MOUSEEVENTF_XDOWN, MOUSEINPUT, MapVirtualKeyW, SendInput, VIRTUAL_KEY,
};

use super::raw_input::swaps_buttons;
use crate::{
    input::{
        keys,
        raw_packets::{SENT_BY_US, as_received},
    },
    interface::Injector,
};

const NOTCH: i32 = 120;

pub struct SendInputInjector;

impl Injector for SendInputInjector {
    fn key(&mut self, code: &str, down: bool) -> Result<()> {
        let scan_code = keys::key_numbers(code)?.win;
        let mut flags = KEYEVENTF_SCANCODE;
        if scan_code > 0xff {
            flags |= KEYEVENTF_EXTENDEDKEY;
        }
        if !down {
            flags |= KEYEVENTF_KEYUP;
        }
        // SAFETY: it takes two numbers. Windows ignores the virtual key, but wine needs it.
        let key =
            VIRTUAL_KEY(unsafe { MapVirtualKeyW(scan_code.into(), MAPVK_VSC_TO_VK_EX) } as u16);
        let ki =
            KEYBDINPUT { wVk: key, wScan: scan_code & 0xff, dwFlags: flags, ..Default::default() };
        send(INPUT { r#type: INPUT_KEYBOARD, Anonymous: INPUT_0 { ki } })
    }

    fn button(&mut self, button: Button, down: bool) -> Result<()> {
        let (press, which) = match as_received(button, swaps_buttons()) {
            Button::Left => (MOUSEEVENTF_LEFTDOWN, 0),
            Button::Right => (MOUSEEVENTF_RIGHTDOWN, 0),
            Button::Middle => (MOUSEEVENTF_MIDDLEDOWN, 0),
            Button::Back => (MOUSEEVENTF_XDOWN, 1),
            Button::Forward => (MOUSEEVENTF_XDOWN, 2),
        };
        // Each release's flag is the bit above its press's.
        send_mouse(MOUSE_EVENT_FLAGS(press.0 << u32::from(!down)), [0, 0], which)
    }

    fn motion(&mut self, dx: i16, dy: i16) -> Result<()> {
        send_mouse(MOUSEEVENTF_MOVE, [dx.into(), dy.into()], 0)
    }

    fn wheel(&mut self, notches: i32) -> Result<()> {
        send_mouse(MOUSEEVENTF_WHEEL, [0, 0], notches * NOTCH)
    }
}

fn send_mouse(flags: MOUSE_EVENT_FLAGS, [dx, dy]: [i32; 2], data: i32) -> Result<()> {
    let mi = MOUSEINPUT {
        dx,
        dy,
        mouseData: data as u32,
        dwFlags: flags,
        time: 0,
        dwExtraInfo: SENT_BY_US as usize,
    };
    send(INPUT { r#type: INPUT_MOUSE, Anonymous: INPUT_0 { mi } })
}

fn send(input: INPUT) -> Result<()> {
    // SAFETY: the input's type names the member that was filled.
    let sent = unsafe { SendInput(&[input], size_of::<INPUT>() as i32) };
    ensure!(sent == 1, "Windows refused injected input; unlock the desktop");
    Ok(())
}
