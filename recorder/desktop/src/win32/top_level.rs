//! Lists top-level windows, and finds their bounds and their processes.
//!
//! A handle whose window has gone makes any of these calls fail, and nothing worse.

use std::{collections::HashMap, ffi::c_void};

use playtrace_schemas::{Rect, Size};
use windows::{
    Win32::{
        Foundation::{FILETIME, HWND, LPARAM, POINT, RECT, WPARAM},
        Graphics::{
            Dwm::{
                DWMWA_CLOAKED, DWMWA_EXTENDED_FRAME_BOUNDS, DWMWINDOWATTRIBUTE,
                DwmGetWindowAttribute,
            },
            Gdi::{
                ClientToScreen, GetMonitorInfoW, HMONITOR, MONITOR_DEFAULTTOPRIMARY, MONITORINFO,
                MonitorFromWindow,
            },
        },
        System::{
            Diagnostics::ToolHelp::{
                CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW,
                TH32CS_SNAPPROCESS,
            },
            Threading::{GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION},
        },
        UI::WindowsAndMessaging::{
            FindWindowExW, GetClientRect, GetForegroundWindow, GetWindowRect, GetWindowTextW,
            GetWindowThreadProcessId, IsIconic, IsWindow, IsWindowVisible, PostMessageW, WM_CLOSE,
        },
    },
    core::Owned,
};

use crate::interface::{Target, Window, WindowId};

/// Windows that change places during a walk could make it endless.
const MAX_WINDOWS: usize = 16_384;

/// A [`Target`], with the monitor that is recorded if no window is.
#[derive(Clone, Copy)]
pub struct Win32Target {
    pub ids: Target,
    monitor: usize,
}

impl Win32Target {
    pub fn new(ids: Target) -> Self {
        let window = handle(ids.focus.unwrap_or(0));
        // SAFETY: see the module's note.
        let monitor = unsafe { MonitorFromWindow(window, MONITOR_DEFAULTTOPRIMARY) };
        Self { ids, monitor: monitor.0 as usize }
    }

    pub fn monitor(&self) -> HMONITOR {
        HMONITOR(self.monitor as *mut c_void)
    }

    pub fn is_focused(&self) -> bool {
        // SAFETY: see the module's note.
        let is_minimised = |id| unsafe { IsIconic(handle(id)) }.as_bool();
        self.ids.focus.is_none_or(|id| foreground() == Some(id) && !is_minimised(id))
    }

    /// Returns the window's client area, or the monitor. It is `None` once either window has gone.
    pub fn bounds(&self) -> Option<Rect> {
        // SAFETY: see the module's note.
        let exists = |id| unsafe { IsWindow(Some(handle(id))) }.as_bool();
        if !self.ids.focus.is_none_or(exists) {
            return None;
        }
        if let Some(id) = self.ids.area {
            return client_area(id);
        }
        let mut info =
            MONITORINFO { cbSize: size_of::<MONITORINFO>() as u32, ..Default::default() };
        // SAFETY: `info` states its own size.
        let exists = unsafe { GetMonitorInfoW(self.monitor(), &mut info) }.as_bool();
        exists.then(|| rect(info.rcMonitor))
    }
}

struct Process {
    parent: u32,
    executable: String,
}

/// Returns a process's parent. A dead parent's id can be reused, but only by a younger process.
pub fn parent_pid(pid: u32) -> Option<u32> {
    let parent = processes().remove(&pid)?.parent;
    let is_younger =
        creation_time(parent).zip(creation_time(pid)).is_some_and(|(parent, child)| parent > child);
    (!is_younger).then_some(parent)
}

pub fn executable_of(pid: u32) -> Option<String> {
    Some(processes().remove(&pid)?.executable)
}

fn creation_time(pid: u32) -> Option<[u32; 2]> {
    let [mut creation, mut exit, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle is ours to close, and has the least right that there is.
    unsafe {
        let process = Owned::new(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, false, pid).ok()?);
        GetProcessTimes(*process, &mut creation, &mut exit, &mut kernel, &mut user).ok()?;
    }
    Some([creation.dwHighDateTime, creation.dwLowDateTime])
}

/// Lists the processes from a snapshot, since reading a game's process can upset its anti-cheat.
fn processes() -> HashMap<u32, Process> {
    let mut found = HashMap::new();
    let mut entry =
        PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    // SAFETY: the snapshot is ours to close, and `entry` states its own size.
    unsafe {
        let Ok(snapshot) = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0) else { return found };
        let snapshot = Owned::new(snapshot);
        let mut next = Process32FirstW(*snapshot, &mut entry);
        while next.is_ok() {
            let parent = entry.th32ParentProcessID;
            let executable = from_wide(&entry.szExeFile);
            found.insert(entry.th32ProcessID, Process { parent, executable });
            next = Process32NextW(*snapshot, &mut entry);
        }
    }
    found
}

/// Minimised windows are listed too: a fullscreen game is one while its command is typed.
pub fn list() -> Vec<Window> {
    let processes = processes();
    let describe = |id: WindowId| {
        let pid = window_pid(id);
        let mut title = [0; 512];
        // SAFETY: see the module's note. For another process's window, it sends no message.
        unsafe { GetWindowTextW(handle(id), &mut title) };
        let executable = processes.get(&pid).map(|process| process.executable.to_lowercase());
        let class = executable.map(|name| name.trim_end_matches(".exe").to_owned());
        let size = client_area(id)?.size();
        Some(Window { id, title: from_wide(&title), class, pid: Some(pid), size })
    };
    let windows = visible_windows().into_iter().filter_map(describe);
    windows.filter(|window| !window.title.is_empty()).collect()
}

/// Asks the windows of each process that `is_owner` accepts to close.
pub fn close_windows(is_owner: impl Fn(u32) -> bool) {
    for id in visible_windows().into_iter().filter(|&id| is_owner(window_pid(id))) {
        // SAFETY: see the module's note.
        let _ = unsafe { PostMessageW(Some(handle(id)), WM_CLOSE, WPARAM(0), LPARAM(0)) };
    }
}

pub fn rects_above(window: WindowId) -> Vec<Rect> {
    visible_windows().into_iter().take_while(|&id| id != window).filter_map(frame_bounds).collect()
}

pub fn foreground() -> Option<WindowId> {
    // SAFETY: it takes nothing.
    Some(unsafe { GetForegroundWindow() }.0 as WindowId).filter(|&id| id != 0)
}

pub fn window_pid(id: WindowId) -> u32 {
    let mut pid = 0;
    // SAFETY: see the module's note.
    unsafe { GetWindowThreadProcessId(handle(id), Some(&mut pid)) };
    pid
}

/// Returns the visible bounds of a window, with its frame and without its shadow.
pub fn frame_bounds(id: WindowId) -> Option<Rect> {
    let mut with_shadow = RECT::default();
    // SAFETY: see the module's note.
    unsafe { GetWindowRect(handle(id), &mut with_shadow) }.ok()?;
    Some(rect(attribute(id, DWMWA_EXTENDED_FRAME_BOUNDS).unwrap_or(with_shadow)))
}

pub fn handle(id: WindowId) -> HWND {
    HWND(id as *mut c_void)
}

pub fn rect(RECT { left, top, right, bottom }: RECT) -> Rect {
    Rect { left, top, right, bottom }
}

/// Decodes UTF-16 up to the first zero.
pub fn from_wide(wide: &[u16]) -> String {
    String::from_utf16_lossy(wide.split(|&unit| unit == 0).next().unwrap_or_default())
}

fn client_area(id: WindowId) -> Option<Rect> {
    let mut area = RECT::default();
    let mut origin = POINT::default();
    // SAFETY: see the module's note.
    unsafe {
        GetClientRect(handle(id), &mut area).ok()?;
        ClientToScreen(handle(id), &mut origin).ok().ok()?;
    }
    Some(Rect::at([origin.x, origin.y], Size::new(area.right as u32, area.bottom as u32)))
}

/// Lists the visible windows from the top of the stack down.
fn visible_windows() -> Vec<WindowId> {
    // `EnumWindows` leaves out the shell's own windows, notifications among them.
    // SAFETY: see the module's note.
    let after = |window: Option<HWND>| unsafe { FindWindowExW(None, window, None, None) }.ok();
    let stack = std::iter::successors(after(None), |&window| after(Some(window)));
    // SAFETY: see the module's note.
    let is_visible = |id| unsafe { IsWindowVisible(handle(id)) }.as_bool();
    let is_cloaked = |id| attribute::<u32>(id, DWMWA_CLOAKED).unwrap_or(0) != 0;
    let all = Vec::from_iter(stack.take(MAX_WINDOWS).map(|window| window.0 as WindowId));
    all.into_iter().filter(|&id| is_visible(id) && !is_cloaked(id)).collect()
}

fn attribute<T: Default>(id: WindowId, name: DWMWINDOWATTRIBUTE) -> Option<T> {
    let mut value = T::default();
    let size = size_of::<T>() as u32;
    // SAFETY: it writes no more than the size given, and each `T` used here is plain integers.
    unsafe { DwmGetWindowAttribute(handle(id), name, (&raw mut value).cast(), size) }.ok()?;
    Some(value)
}
