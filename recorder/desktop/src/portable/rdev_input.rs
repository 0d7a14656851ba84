//! Reads input on X11 through rdev, which gives the pointer's positions and no timestamps.

use std::{thread, time::Duration};

use anyhow::{Result, anyhow};
use keycode::KeyMapping;
use parking_lot::Mutex;
use playtrace_schemas::recording::{Event, EventKind};
use rdev::{EventType, Key};

use crate::{
    input::{
        keys,
        polled::{Listener, PositionDeltas, Ready},
    },
    interface::{Desktop, Injector},
    system::clock,
    x11::{X11, buttons, server::Server},
};

/// rdev says when it fails, but not when it has begun.
const START_TIME: Duration = Duration::from_millis(300);

pub static LISTENER: Listener = Listener::new(listen);
static POINTER: Mutex<Option<[f64; 2]>> = Mutex::new(None);

pub fn pointer() -> Option<[f64; 2]> {
    *POINTER.lock()
}

/// Injects through X11, since rdev sets the pointer's position, which games read as a huge turn.
pub fn injector() -> Result<Box<dyn Injector>> {
    X11::connect(None)?.injector()
}

fn listen(ready: Ready) -> Result<()> {
    let server = Server::connect(None)?;
    let listening = thread::spawn(|| {
        let mut positions = PositionDeltas::default();
        rdev::listen(move |event| {
            if let Some(kind) = translate(event.event_type, &server, &mut positions) {
                LISTENER.send(Event::at(clock::now_ns(), kind));
            }
        })
    });
    thread::sleep(START_TIME);
    if !listening.is_finished() {
        ready();
    }
    let outcome = listening.join().map_err(|_| anyhow!("rdev crashed"))?;
    outcome.map_err(|cause| anyhow!("input cannot be heard ({cause:?}); leave out --backend"))
}

fn translate(event: EventType, server: &Server, moves: &mut PositionDeltas) -> Option<EventKind> {
    let button_event = |number, down| buttons::through_core_map(server, number, down);
    Some(match event {
        EventType::KeyPress(key) => EventKind::Key { code: key_code(key), down: true },
        EventType::KeyRelease(key) => EventKind::Key { code: key_code(key), down: false },
        EventType::ButtonPress(button) => button_event(x11_number(button), true)?,
        EventType::ButtonRelease(button) => button_event(x11_number(button), false)?,
        EventType::Wheel { delta_x, delta_y } => match (delta_x, delta_y) {
            (_, 1..) => button_event(buttons::WHEEL_AWAY, true)?,
            (_, ..=-1) => button_event(buttons::WHEEL_TOWARD, true)?,
            (..=-1, _) => button_event(buttons::WHEEL_LEFT, true)?,
            _ => button_event(buttons::WHEEL_RIGHT, true)?,
        },
        EventType::MouseMove { x, y } => {
            *POINTER.lock() = Some([x, y]);
            moves.motion_to([x, y])?
        }
    })
}

fn x11_number(button: rdev::Button) -> u8 {
    match button {
        rdev::Button::Left => 1,
        rdev::Button::Middle => 2,
        rdev::Button::Right => 3,
        rdev::Button::Unknown(number) => number,
    }
}

/// Returns the key's W3C code. Most of rdev's names are such codes already.
fn key_code(key: Key) -> String {
    let name = format!("{key:?}");
    match key {
        Key::Unknown(number) => keys::key_code(KeyMapping::Xkb, number as u16),
        Key::Alt => "AltLeft".into(),
        Key::AltGr => "AltRight".into(),
        Key::Return => "Enter".into(),
        Key::BackQuote => "Backquote".into(),
        Key::BackSlash => "Backslash".into(),
        Key::SemiColon => "Semicolon".into(),
        Key::Dot => "Period".into(),
        Key::LeftBracket => "BracketLeft".into(),
        Key::RightBracket => "BracketRight".into(),
        Key::KpReturn => "NumpadEnter".into(),
        Key::KpMinus => "NumpadSubtract".into(),
        Key::KpPlus => "NumpadAdd".into(),
        Key::KpDelete => "NumpadDecimal".into(),
        Key::NumLock => name,
        Key::UpArrow | Key::DownArrow | Key::LeftArrow | Key::RightArrow => {
            format!("Arrow{}", name.trim_end_matches("Arrow"))
        }
        _ if name.starts_with("Num") => name.replacen("Num", "Digit", 1),
        _ if name.starts_with("Kp") => name.replacen("Kp", "Numpad", 1),
        _ => name,
    }
}
