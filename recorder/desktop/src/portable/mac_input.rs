//! Reads input on macOS through an event tap that only listens, and injects input.
//!
//! rdev is not used here: it ignores motion while a button is held, and looks up the keyboard
//! layout off the main thread, which crashes.

use anyhow::{Result, anyhow, ensure};
use core_foundation::{
    base::{CFType, TCFType},
    dictionary::CFDictionary,
    number::CFNumber,
    runloop::{CFRunLoop, kCFRunLoopCommonModes},
    string::CFString,
};
use core_graphics::{
    access::ScreenCaptureAccess,
    event::{
        CGEvent, CGEventTap, CGEventTapLocation, CGEventTapOptions, CGEventTapPlacement,
        CGEventType as Kind, CGMouseButton, CallbackResult, EventField as Field,
    },
    event_source::{CGEventSource, CGEventSourceStateID},
    window::{copy_window_info, kCGNullWindowID, kCGWindowListOptionOnScreenOnly},
};
use keycode::KeyMapping;
use playtrace_schemas::recording::{Button, Event, EventKind};

use crate::{
    input::{
        keys,
        polled::{Listener, Ready},
    },
    interface::Injector,
    system::clock,
};

const KINDS: [Kind; 14] = [
    Kind::KeyDown,
    Kind::KeyUp,
    Kind::FlagsChanged,
    Kind::LeftMouseDown,
    Kind::LeftMouseUp,
    Kind::RightMouseDown,
    Kind::RightMouseUp,
    Kind::OtherMouseDown,
    Kind::OtherMouseUp,
    Kind::MouseMoved,
    Kind::LeftMouseDragged,
    Kind::RightMouseDragged,
    Kind::OtherMouseDragged,
    Kind::ScrollWheel,
];

pub static LISTENER: Listener = Listener::new(listen);

#[link(name = "CoreGraphics", kind = "framework")]
unsafe extern "C" {
    safe fn CGEventSourceKeyState(state: CGEventSourceStateID, key: u16) -> bool;
    safe fn CGRequestListenEventAccess() -> bool;
}

pub fn pointer() -> Option<[f64; 2]> {
    let at = CGEvent::new(source().ok()?).ok()?.location();
    Some([at.x, at.y])
}

/// Without these permissions, macOS gives the wallpaper and no keys, and reports no error.
pub fn ask_permissions() -> Result<()> {
    for (name, granted) in [
        ("Screen Recording", ScreenCaptureAccess.request()),
        ("Input Monitoring", CGRequestListenEventAccess()),
    ] {
        ensure!(
            granted,
            "this terminal lacks the {name} permission; grant it in System Settings, under Privacy \
             & Security, and start the terminal again"
        );
    }
    Ok(())
}

/// Whether the window is on the screen, with no ordinary window of its program above it.
pub fn is_in_front(id: u32, pid: u32) -> bool {
    let Some(windows) = copy_window_info(kCGWindowListOptionOnScreenOnly, kCGNullWindowID) else {
        return false;
    };
    let numbers = windows.iter().map(|window| {
        // SAFETY: the list is documented to hold dictionaries whose keys are strings.
        let window: CFDictionary<CFString, CFType> =
            unsafe { TCFType::wrap_under_get_rule((*window).cast()) };
        ["kCGWindowNumber", "kCGWindowOwnerPID", "kCGWindowLayer"]
            .map(|key| window.find(CFString::new(key))?.downcast::<CFNumber>()?.to_i64())
    });
    let id = Some(id.into());
    let pid = Some(pid.into());
    let mut candidates =
        numbers.filter(|&[number, owner, layer]| number == id || (owner, layer) == (pid, Some(0)));
    candidates.next().is_some_and(|[number, ..]| number == id)
}

pub fn injector() -> Result<Box<dyn Injector>> {
    Ok(Box::new(EventPoster))
}

fn listen(ready: Ready) -> Result<()> {
    let on_event = |_, kind: Kind, event: &CGEvent| {
        if matches!(kind, Kind::TapDisabledByTimeout | Kind::TapDisabledByUserInput) {
            CFRunLoop::get_current().stop();
        } else if let Some(kind) = translate(kind, event) {
            LISTENER.send(Event::at(clock::now_ns(), kind));
        }
        CallbackResult::Keep
    };
    let location = CGEventTapLocation::Session;
    let order = CGEventTapPlacement::TailAppendEventTap;
    let refused = |()| anyhow!("input cannot be heard; grant this terminal Input Monitoring");
    let tap =
        CGEventTap::new(location, order, CGEventTapOptions::ListenOnly, KINDS.into(), on_event)
            .map_err(refused)?;
    let source = tap.mach_port().create_runloop_source(0).map_err(refused)?;
    // SAFETY: it is a constant of Core Foundation.
    CFRunLoop::get_current().add_source(&source, unsafe { kCFRunLoopCommonModes });
    ready();
    loop {
        tap.enable();
        CFRunLoop::run_current();
    }
}

fn translate(kind: Kind, event: &CGEvent) -> Option<EventKind> {
    let integer = |field| event.get_integer_value_field(field);
    let float = |field| event.get_double_value_field(field);
    let number = integer(Field::KEYBOARD_EVENT_KEYCODE) as u16;
    let key = |down| EventKind::Key { code: keys::key_code(KeyMapping::Mac, number), down };
    let button = |down| {
        let button = *Button::ALL.get(integer(Field::MOUSE_EVENT_BUTTON_NUMBER) as usize)?;
        Some(EventKind::Button { button, down })
    };
    match kind {
        Kind::KeyDown => (integer(Field::KEYBOARD_EVENT_AUTOREPEAT) == 0).then(|| key(true)),
        Kind::KeyUp => Some(key(false)),
        Kind::FlagsChanged => {
            Some(key(CGEventSourceKeyState(CGEventSourceStateID::HIDSystemState, number)))
        }
        Kind::LeftMouseDown | Kind::RightMouseDown | Kind::OtherMouseDown => button(true),
        Kind::LeftMouseUp | Kind::RightMouseUp | Kind::OtherMouseUp => button(false),
        Kind::ScrollWheel => Some(EventKind::Wheel {
            dx: -float(Field::SCROLL_WHEEL_EVENT_FIXED_POINT_DELTA_AXIS_2),
            dy: float(Field::SCROLL_WHEEL_EVENT_FIXED_POINT_DELTA_AXIS_1),
        }),
        _ => Some(EventKind::Motion {
            dx: float(Field::MOUSE_EVENT_DELTA_X),
            dy: float(Field::MOUSE_EVENT_DELTA_Y),
        }),
    }
}

fn source() -> Result<CGEventSource, ()> {
    CGEventSource::new(CGEventSourceStateID::HIDSystemState)
}

struct EventPoster;

impl EventPoster {
    fn post(event: Result<CGEvent, ()>, fields: &[(u32, i64)]) -> Result<()> {
        let event = event.map_err(|()| anyhow!("macOS made no event to inject"))?;
        fields.iter().for_each(|&(field, value)| event.set_integer_value_field(field, value));
        event.post(CGEventTapLocation::HID);
        Ok(())
    }

    fn mouse(kind: Kind, [dx, dy]: [f64; 2]) -> Result<CGEvent, ()> {
        let mut at = CGEvent::new(source()?)?.location();
        (at.x, at.y) = (at.x + dx, at.y + dy);
        CGEvent::new_mouse_event(source()?, kind, at, CGMouseButton::Left)
    }
}

impl Injector for EventPoster {
    fn key(&mut self, code: &str, down: bool) -> Result<()> {
        let number = keys::key_numbers(code)?.mac;
        Self::post(source().and_then(|from| CGEvent::new_keyboard_event(from, number, down)), &[])
    }

    fn button(&mut self, button: Button, down: bool) -> Result<()> {
        let kinds = match button {
            Button::Left => [Kind::LeftMouseUp, Kind::LeftMouseDown],
            Button::Right => [Kind::RightMouseUp, Kind::RightMouseDown],
            _ => [Kind::OtherMouseUp, Kind::OtherMouseDown],
        };
        let number = [(Field::MOUSE_EVENT_BUTTON_NUMBER, button as i64)];
        Self::post(Self::mouse(kinds[usize::from(down)], [0.0; 2]), &number)
    }

    fn motion(&mut self, dx: i16, dy: i16) -> Result<()> {
        let deltas =
            [(Field::MOUSE_EVENT_DELTA_X, dx.into()), (Field::MOUSE_EVENT_DELTA_Y, dy.into())];
        Self::post(Self::mouse(Kind::MouseMoved, [dx.into(), dy.into()]), &deltas)
    }

    fn wheel(&mut self, notches: i32) -> Result<()> {
        let event =
            source().and_then(CGEvent::new).inspect(|event| event.set_type(Kind::ScrollWheel));
        Self::post(event, &[(Field::SCROLL_WHEEL_EVENT_DELTA_AXIS_1, notches.into())])
    }
}
