//! Raw Input, received by a window that is never shown. Unlike a hook, it cannot hold up the game.

use std::{
    collections::HashMap,
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc::Receiver,
    },
};

use anyhow::{Context, Result, bail};
use playtrace_schemas::{
    Size,
    recording::{Device, Event, EventKind},
};
use windows::{
    Win32::{
        Foundation::HANDLE,
        System::Threading::{GetCurrentThread, SetThreadPriority, THREAD_PRIORITY_HIGHEST},
        UI::{
            Input::{
                GetRawInputData, GetRawInputDeviceInfoW, GetRawInputDeviceList, HRAWINPUT,
                KeyboardAndMouse::{MAPVK_VK_TO_VSC_EX, MapVirtualKeyW},
                RAWINPUT, RAWINPUTDEVICE, RAWINPUTDEVICELIST, RAWINPUTHEADER, RID_INPUT,
                RIDEV_INPUTSINK, RIDI_DEVICENAME, RIM_TYPEHID, RIM_TYPEKEYBOARD, RIM_TYPEMOUSE,
                RegisterRawInputDevices,
            },
            WindowsAndMessaging::{
                CreateWindowExW, DispatchMessageW, GetMessageW, GetSystemMetrics, HWND_MESSAGE,
                MSG, SM_CXSCREEN, SM_CXVIRTUALSCREEN, SM_CYSCREEN, SM_CYVIRTUALSCREEN,
                SM_REMOTESESSION, SM_SWAPBUTTON, WM_INPUT,
            },
        },
    },
    core::w,
};

use super::text;
use crate::{
    clock,
    polled::{Differences, Listener, Ready},
    win32_packets::{self, MousePacket, System},
};

const DESKTOP_USAGES: u16 = 1;
const MOUSE_AND_KEYBOARD: [u16; 2] = [2, 6];
const MAX_DEVICES: usize = 256;

static LISTENER: Listener = Listener::new();
static MOVES_FROM_POSITIONS: AtomicUsize = AtomicUsize::new(0);

pub fn subscribe() -> Result<Receiver<Event>> {
    take_moves_from_positions();
    LISTENER.subscribe(listen)
}

pub fn take_moves_from_positions() -> usize {
    MOVES_FROM_POSITIONS.swap(0, Ordering::Relaxed)
}

pub fn swaps_buttons() -> bool {
    // SAFETY: it takes a constant.
    unsafe { GetSystemMetrics(SM_SWAPBUTTON) != 0 }
}

/// How long Windows holds our packets back to merge them, as we listen from the background.
pub fn throttle_ms() -> Option<u32> {
    let settings = windows_registry::CURRENT_USER.open("Control Panel\\Mouse").ok();
    let setting = |name| settings.as_ref()?.get_u32(name).ok();
    win32_packets::throttle_ms(
        windows_version::OsVersion::current().build,
        setting("RawMouseThrottleEnabled"),
        setting("RawMouseThrottleDuration"),
    )
}

/// Keyboards and mice by vendor and product. The rest of a device's path can be its serial number.
pub fn devices() -> Vec<Device> {
    let name = |handle| {
        let (mut path, mut length) = ([0u16; 512], 512);
        // SAFETY: `length` is the buffer's, in characters. On failure the buffer stays empty.
        unsafe {
            GetRawInputDeviceInfoW(
                Some(handle),
                RIDI_DEVICENAME,
                Some(path.as_mut_ptr().cast()),
                &mut length,
            )
        };
        // A Bluetooth device's address follows its product, after an underscore.
        let is_address = |part: &str| part.bytes().take_while(u8::is_ascii_hexdigit).count() >= 12;
        let path = text(&path);
        let parts = path.split('#').nth(1).unwrap_or("unknown").split('_');
        parts.take_while(|part| !is_address(part)).collect::<Vec<_>>().join("_")
    };
    (0..).zip(device_handles()).map(|(id, handle)| Device { id, name: name(handle) }).collect()
}

pub fn screen_size(whole_desktop: bool) -> Size {
    let sides = if whole_desktop {
        [SM_CXVIRTUALSCREEN, SM_CYVIRTUALSCREEN]
    } else {
        [SM_CXSCREEN, SM_CYSCREEN]
    };
    // SAFETY: it takes a constant.
    let [width, height] = sides.map(|side| unsafe { GetSystemMetrics(side) } as u32);
    Size::new(width, height)
}

fn device_handles() -> Vec<HANDLE> {
    let (mut list, mut room) = ([RAWINPUTDEVICELIST::default(); MAX_DEVICES], MAX_DEVICES as u32);
    // SAFETY: `room` is the list's length.
    let count = unsafe {
        GetRawInputDeviceList(
            Some(list.as_mut_ptr()),
            &mut room,
            size_of::<RAWINPUTDEVICELIST>() as u32,
        )
    };
    let found = list.get(..count as usize).unwrap_or_default().iter();
    found.filter(|device| device.dwType != RIM_TYPEHID).map(|device| device.hDevice).collect()
}

fn listen(ready: Ready) -> Result<()> {
    const DEAF: &str = "input cannot be heard; run playtrace in the session that shows the game";
    // SAFETY: every argument is a constant, or lives through its call.
    unsafe {
        let (class, style, more_style) = (w!("STATIC"), Default::default(), Default::default());
        let window = CreateWindowExW(
            more_style,
            class,
            None,
            style,
            0,
            0,
            0,
            0,
            Some(HWND_MESSAGE),
            None,
            None,
            None,
        )
        .context(DEAF)?;
        let wanted = MOUSE_AND_KEYBOARD.map(|usage| RAWINPUTDEVICE {
            usUsagePage: DESKTOP_USAGES,
            usUsage: usage,
            dwFlags: RIDEV_INPUTSINK,
            hwndTarget: window,
        });
        RegisterRawInputDevices(&wanted, size_of::<RAWINPUTDEVICE>() as u32).context(DEAF)?;
        // A message's own time is only good to 16 ms, so receipt dates it, and must be prompt.
        let _ = SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_HIGHEST);
    }
    ready();
    let (handles, mut positions, mut message) = (device_handles(), HashMap::new(), MSG::default());
    // SAFETY: `message` is valid for the call to fill.
    while unsafe { GetMessageW(&mut message, None, 0, 0) }.0 > 0 {
        let now_ns = clock::now_ns();
        if let Some(packet) = (message.message == WM_INPUT).then(|| packet_of(&message)).flatten() {
            let from = packet.header.hDevice;
            let device = handles.iter().position(|&known| known == from).map(|id| id as u16);
            for what in translate(&packet, positions.entry(from.0 as usize).or_default()) {
                LISTENER.send(Event { device, ..Event::at(now_ns, what) });
            }
        }
        // SAFETY: the message is one just received. Handling it frees the packet.
        unsafe { DispatchMessageW(&message) };
    }
    bail!(DEAF)
}

fn packet_of(message: &MSG) -> Option<RAWINPUT> {
    let (mut packet, mut room) = (RAWINPUT::default(), size_of::<RAWINPUT>() as u32);
    let (handle, header) = (HRAWINPUT(message.lParam.0 as _), size_of::<RAWINPUTHEADER>() as u32);
    // SAFETY: `room` is the size of `packet`, which is aligned as Windows expects.
    let copied = unsafe {
        GetRawInputData(handle, RID_INPUT, Some((&raw mut packet).cast()), &mut room, header)
    };
    (copied != u32::MAX).then_some(packet)
}

fn translate(packet: &RAWINPUT, positions: &mut Differences) -> Vec<EventKind> {
    // SAFETY: both members are plain integers, and the header says which has meaning.
    let (mouse, key) = unsafe { (packet.data.mouse, packet.data.keyboard) };
    if packet.header.dwType == RIM_TYPEMOUSE.0 {
        // SAFETY: as above.
        let buttons = unsafe { mouse.Anonymous.Anonymous };
        let (button_flags, button_data) = (buttons.usButtonFlags, buttons.usButtonData);
        let packet = MousePacket {
            flags: mouse.usFlags.0,
            button_flags,
            button_data,
            x: mouse.lLastX,
            y: mouse.lLastY,
            has_device: !packet.header.hDevice.0.is_null(),
            extra_information: mouse.ulExtraInformation,
        };
        // SAFETY: it takes a constant.
        let is_remote_session =
            packet.is_position() && unsafe { GetSystemMetrics(SM_REMOTESESSION) } != 0;
        let system =
            System { swaps_buttons: button_flags != 0 && swaps_buttons(), is_remote_session };
        let input = win32_packets::mouse(&packet, positions, system, screen_size);
        if packet.is_position() && matches!(input.first(), Some(EventKind::Motion { .. })) {
            MOVES_FROM_POSITIONS.fetch_add(1, Ordering::Relaxed);
        }
        return input;
    }
    let scan_code = match key.MakeCode {
        // Remappers and on-screen keyboards may give only the virtual key.
        // SAFETY: it takes two numbers.
        0 => (unsafe { MapVirtualKeyW(key.VKey.into(), MAPVK_VK_TO_VSC_EX) }) as u16,
        scan_code => scan_code,
    };
    let is_key = packet.header.dwType == RIM_TYPEKEYBOARD.0;
    win32_packets::key(scan_code, key.Flags, key.VKey).into_iter().filter(|_| is_key).collect()
}
