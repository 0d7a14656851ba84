//! Reads input on Wayland from the kernel's devices, without ever grabbing them.

use std::{collections::BTreeSet, path::PathBuf, thread, time::Duration};

use anyhow::{Result, ensure};
use evdev::{Device, EventSummary, InputEvent, KeyCode, RelativeAxisCode};
use keycode::KeyMapping;
use parking_lot::Mutex;
use playtrace_schemas::recording::{Button, Event, EventKind};

use crate::{
    input::{
        keys,
        polled::{Listener, Ready},
    },
    system::clock,
};

const RESCAN_INTERVAL: Duration = Duration::from_secs(2);
const REPEAT: i32 = 2;
/// Codes from here up are buttons, such as a gamepad's.
const FIRST_BUTTON: u16 = 0x100;

pub static LISTENER: Listener = Listener::new(listen);
static OPEN_DEVICES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn listen(ready: Ready) -> Result<()> {
    ensure!(
        open_new_devices() > 0,
        "on Wayland, input is read from /dev/input, where no keyboard or mouse is readable; run \
         `sudo usermod -aG input $USER` and log in again"
    );
    ready();
    loop {
        thread::sleep(RESCAN_INTERVAL);
        open_new_devices();
    }
}

/// Starts a thread for each device that is not open yet. Returns how many are keyboards or mice.
fn open_new_devices() -> usize {
    let is_new = |path: &PathBuf| OPEN_DEVICES.lock().insert(path.clone());
    let files = std::fs::read_dir("/dev/input").into_iter().flatten().flatten();
    let mut count = 0;
    for file in files {
        let path = file.path();
        let name = file.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("event")?.parse().ok());
        let Some(number) = number.filter(|_| is_new(&path)) else { continue };
        let device = Device::open(&path);
        count += usize::from(device.as_ref().is_ok_and(is_keyboard_or_mouse));
        thread::spawn(move || {
            device.into_iter().for_each(|device| read_until_unplugged(device, number));
            OPEN_DEVICES.lock().remove(&path);
        });
    }
    count
}

fn is_keyboard_or_mouse(device: &Device) -> bool {
    let keys = device.supported_keys();
    keys.is_some_and(|keys| keys.contains(KeyCode::KEY_W) || keys.contains(KeyCode::BTN_LEFT))
}

fn read_until_unplugged(mut device: Device, number: u16) {
    while let Ok(events) = device.fetch_events() {
        for event in events {
            let Some(kind) = translate(event) else { continue };
            let (t_ns, received_ns) = clock::event_and_receipt_ns(event.timestamp());
            LISTENER.send(Event { t_ns, received_ns, device: Some(number), kind });
        }
    }
}

fn translate(event: InputEvent) -> Option<EventKind> {
    use KeyCode as K;
    const BUTTONS: [K; 5] = [K::BTN_LEFT, K::BTN_RIGHT, K::BTN_MIDDLE, K::BTN_SIDE, K::BTN_EXTRA];
    let amount = f64::from(event.value());
    let down = event.value() != 0;
    Some(match event.destructure() {
        EventSummary::Key(_, _, REPEAT) => return None,
        EventSummary::Key(_, key, _) if key.0 < FIRST_BUTTON => {
            EventKind::Key { code: keys::key_code(KeyMapping::Evdev, key.0), down }
        }
        EventSummary::Key(_, key, _) => {
            let index = BUTTONS.iter().position(|&known| known == key)?;
            EventKind::Button { button: Button::ALL[index], down }
        }
        EventSummary::RelativeAxis(_, axis, _) => match axis {
            RelativeAxisCode::REL_X => EventKind::Motion { dx: amount, dy: 0.0 },
            RelativeAxisCode::REL_Y => EventKind::Motion { dx: 0.0, dy: amount },
            RelativeAxisCode::REL_WHEEL => EventKind::Wheel { dx: 0.0, dy: amount },
            RelativeAxisCode::REL_HWHEEL => EventKind::Wheel { dx: amount, dy: 0.0 },
            _ => return None,
        },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_events_become_ours_without_repeats_or_doubled_wheels() {
        let event = |kind, code, value| translate(InputEvent::new(kind, code, value));
        assert_eq!(event(1, 17, 1), Some(EventKind::Key { code: "KeyW".into(), down: true }));
        assert_eq!(event(1, 17, REPEAT), None);
        let release = EventKind::Button { button: Button::Back, down: false };
        assert_eq!(event(1, 0x113, 0), Some(release));
        assert_eq!(event(2, 1, -7), Some(EventKind::Motion { dx: 0.0, dy: -7.0 }));
        assert_eq!(event(2, 8, 1), Some(EventKind::Wheel { dx: 0.0, dy: 1.0 }));
        assert_eq!(event(2, 11, 120), None, "the same turn in finer units");
        assert_eq!(event(1, 0x130, 1), None, "a gamepad's button");
    }
}
