//! Input on X11 through rdev, which gives the pointer's positions and no times.

use std::{
    sync::{Mutex, PoisonError, mpsc::Receiver},
    thread,
    time::Duration,
};

use anyhow::{Result, anyhow};
use keycode::KeyMapping;
use playtrace_schemas::recording::{Event, EventKind};
use rdev::{EventType, Key};

use crate::{
    Backend, Injector, clock, keys,
    polled::{Differences, Listener, Ready},
    x11::{self, CorePointer},
};

/// rdev says when it fails, but not when it has begun.
const START_TIME: Duration = Duration::from_millis(300);

static LISTENER: Listener = Listener::new();
static POINTER: Mutex<Option<[f64; 2]>> = Mutex::new(None);

pub fn subscribe() -> Result<Receiver<Event>> {
    LISTENER.subscribe(listen)
}

pub fn pointer() -> Option<[f64; 2]> {
    *POINTER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// rdev's own moves the pointer to positions, which games read as huge turns.
pub fn injector() -> Result<Box<dyn Injector>> {
    crate::connect(Backend::X11)?.injector()
}

fn listen(ready: Ready) -> Result<()> {
    let pointer = CorePointer::connect()?;
    let listening = thread::spawn(|| {
        let mut positions = Differences::default();
        rdev::listen(move |event| {
            if let Some(what) = translate(event.event_type, &pointer, &mut positions) {
                LISTENER.send(Event::at(clock::now_ns(), what));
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

fn translate(
    event: EventType,
    pointer: &CorePointer,
    positions: &mut Differences,
) -> Option<EventKind> {
    Some(match event {
        EventType::KeyPress(key) => EventKind::Key { code: code_of(key), down: true },
        EventType::KeyRelease(key) => EventKind::Key { code: code_of(key), down: false },
        EventType::ButtonPress(button) => pointer.as_received(number_of(button), true)?,
        EventType::ButtonRelease(button) => pointer.as_received(number_of(button), false)?,
        EventType::Wheel { delta_x, delta_y } => {
            let number = match (delta_x, delta_y) {
                (_, 1..) => x11::WHEEL_AWAY,
                (_, ..=-1) => x11::WHEEL_TOWARD,
                (..=-1, _) => x11::WHEEL_LEFT,
                _ => x11::WHEEL_RIGHT,
            };
            pointer.as_received(number, true)?
        }
        EventType::MouseMove { x, y } => {
            *POINTER.lock().unwrap_or_else(PoisonError::into_inner) = Some([x, y]);
            positions.motion_to([x, y])?
        }
    })
}

/// X's number for it.
fn number_of(button: rdev::Button) -> u8 {
    match button {
        rdev::Button::Left => 1,
        rdev::Button::Middle => 2,
        rdev::Button::Right => 3,
        rdev::Button::Unknown(number) => number,
    }
}

/// Most of rdev's names are W3C's already.
fn code_of(key: Key) -> String {
    let name = format!("{key:?}");
    match key {
        Key::Unknown(number) => keys::code_of(KeyMapping::Xkb, number as u16),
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
        _ => {
            match (name.strip_suffix("Arrow"), name.strip_prefix("Num"), name.strip_prefix("Kp")) {
                (Some(direction), ..) => format!("Arrow{direction}"),
                (_, Some(digit), _) => format!("Digit{digit}"),
                (.., Some(key)) => format!("Numpad{key}"),
                _ => name,
            }
        }
    }
}
