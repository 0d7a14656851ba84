//! Receives Raw Input in a window that is never shown. Unlike a hook, this cannot hold up the game.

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

use super::top_level::from_wide;
use crate::{
    input::{
        polled::{Listener, PositionDeltas, Ready},
        raw_packets::{self, MousePacket, System},
    },
    system::clock,
};

const DESKTOP_USAGES: u16 = 1;
const MOUSE_AND_KEYBOARD: [u16; 2] = [2, 6];
const MAX_DEVICES: usize = 256;

static LISTENER: Listener = Listener::new(listen);
static MOVES_FROM_POSITIONS: AtomicUsize = AtomicUsize::new(0);

pub fn subscribe() -> Result<Receiver<Event>> {
    take_moves_from_positions();
    LISTENER.subscribe()
}

pub fn take_moves_from_positions() -> usize {
    MOVES_FROM_POSITIONS.swap(0, Ordering::Relaxed)
}

pub fn swaps_buttons() -> bool {
    // SAFETY: it takes a constant.
    unsafe { GetSystemMetrics(SM_SWAPBUTTON) != 0 }
}

/// Returns how long Windows holds packets back to merge them for a listener in the background.
pub fn throttle_ms() -> Option<u32> {
    let settings = windows_registry::CURRENT_USER.open("Control Panel\\Mouse").ok();
    let setting = |name| settings.as_ref()?.get_u32(name).ok();
    raw_packets::throttle_ms(
        windows_version::OsVersion::current().build,
        setting("RawMouseThrottleEnabled"),
        setting("RawMouseThrottleDuration"),
    )
}

/// Names keyboards and mice by vendor and product. The rest of a path can be a serial number.
pub fn devices() -> Vec<Device> {
    let name = |handle| {
        let mut path = [0u16; 512];
        let buffer = Some(path.as_mut_ptr().cast());
        // SAFETY: the length is the buffer's, in characters. On failure the buffer stays empty.
        unsafe { GetRawInputDeviceInfoW(Some(handle), RIDI_DEVICENAME, buffer, &mut 512) };
        // A Bluetooth device's address follows its product, after an underscore.
        let is_address = |part: &str| part.bytes().take_while(u8::is_ascii_hexdigit).count() >= 12;
        let path = from_wide(&path);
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
    let mut list = [RAWINPUTDEVICELIST::default(); MAX_DEVICES];
    let mut capacity = MAX_DEVICES as u32;
    let entry_size = size_of::<RAWINPUTDEVICELIST>() as u32;
    // SAFETY: `capacity` is the list's length.
    let count =
        unsafe { GetRawInputDeviceList(Some(list.as_mut_ptr()), &mut capacity, entry_size) };
    let found = list.get(..count as usize).unwrap_or_default().iter();
    found.filter(|device| device.dwType != RIM_TYPEHID).map(|device| device.hDevice).collect()
}

fn listen(ready: Ready) -> Result<()> {
    const NO_INPUT: &str =
        "input cannot be heard; run playtrace in the session that shows the game";
    // SAFETY: every argument is a constant, or lives through its call.
    unsafe {
        let class = w!("STATIC");
        let (style, ex_style) = Default::default();
        let parent = Some(HWND_MESSAGE);
        let window =
            CreateWindowExW(ex_style, class, None, style, 0, 0, 0, 0, parent, None, None, None)
                .context(NO_INPUT)?;
        let wanted = MOUSE_AND_KEYBOARD.map(|usage| RAWINPUTDEVICE {
            usUsagePage: DESKTOP_USAGES,
            usUsage: usage,
            dwFlags: RIDEV_INPUTSINK,
            hwndTarget: window,
        });
        RegisterRawInputDevices(&wanted, size_of::<RAWINPUTDEVICE>() as u32).context(NO_INPUT)?;
        // A message's own time is only good to 16 ms. Its receipt dates it, so that must be prompt.
        let _ = SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_HIGHEST);
    }
    ready();
    let handles = device_handles();
    let mut positions = HashMap::new();
    let mut message = MSG::default();
    // SAFETY: `message` is valid for the call to fill.
    while unsafe { GetMessageW(&mut message, None, 0, 0) }.0 > 0 {
        let now_ns = clock::now_ns();
        if message.message == WM_INPUT
            && let Some(packet) = read_packet(&message)
        {
            let from = packet.header.hDevice;
            let device = handles.iter().position(|&known| known == from).map(|id| id as u16);
            for kind in translate(&packet, positions.entry(from.0 as usize).or_default()) {
                LISTENER.send(Event { device, ..Event::at(now_ns, kind) });
            }
        }
        // SAFETY: the message is one just received. Handling it frees the packet.
        unsafe { DispatchMessageW(&message) };
    }
    bail!(NO_INPUT)
}

fn read_packet(message: &MSG) -> Option<RAWINPUT> {
    let handle = HRAWINPUT(message.lParam.0 as _);
    let mut packet = RAWINPUT::default();
    let mut size = size_of::<RAWINPUT>() as u32;
    let header = size_of::<RAWINPUTHEADER>() as u32;
    // SAFETY: `size` is the size of `packet`, which is aligned as Windows expects.
    let copied = unsafe {
        GetRawInputData(handle, RID_INPUT, Some((&raw mut packet).cast()), &mut size, header)
    };
    (copied != u32::MAX).then_some(packet)
}

fn translate(packet: &RAWINPUT, positions: &mut PositionDeltas) -> Vec<EventKind> {
    // SAFETY: both members are plain integers, and the header says which has meaning.
    let (mouse, key) = unsafe { (packet.data.mouse, packet.data.keyboard) };
    if packet.header.dwType == RIM_TYPEMOUSE.0 {
        // SAFETY: as above.
        let buttons = unsafe { mouse.Anonymous.Anonymous };
        let packet = MousePacket {
            flags: mouse.usFlags.0,
            button_flags: buttons.usButtonFlags,
            button_data: buttons.usButtonData,
            x: mouse.lLastX,
            y: mouse.lLastY,
            has_device: !packet.header.hDevice.0.is_null(),
            extra_information: mouse.ulExtraInformation,
        };
        // SAFETY: it takes a constant.
        let is_remote_session =
            packet.is_position() && unsafe { GetSystemMetrics(SM_REMOTESESSION) } != 0;
        let swaps_buttons = packet.button_flags != 0 && swaps_buttons();
        let system = System { swaps_buttons, is_remote_session };
        let input = raw_packets::mouse(&packet, positions, system, screen_size);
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
    raw_packets::key(scan_code, key.Flags, key.VKey).into_iter().filter(|_| is_key).collect()
}
