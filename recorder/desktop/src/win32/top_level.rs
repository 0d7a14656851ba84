//! Top-level windows, their places on the screen, and their processes.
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

use super::text;
use crate::{Target, Window, WindowId};

/// Windows that change places during a walk could make it endless.
const MAX_WINDOWS: usize = 16_384;

/// A [`Target`], with the monitor that is recorded if no window is.
#[derive(Clone, Copy)]
pub struct Place {
    pub target: Target,
    monitor: usize,
}

impl Place {
    pub fn of(target: Target) -> Self {
        let window = handle(target.focus.unwrap_or(0));
        // SAFETY: see the module's note.
        let monitor = unsafe { MonitorFromWindow(window, MONITOR_DEFAULTTOPRIMARY) };
        Self { target, monitor: monitor.0 as usize }
    }

    pub fn monitor(&self) -> HMONITOR {
        HMONITOR(self.monitor as *mut c_void)
    }

    pub fn is_focused(&self) -> bool {
        // SAFETY: see the module's note.
        let is_minimised = |id| unsafe { IsIconic(handle(id)) }.as_bool();
        self.target.focus.is_none_or(|id| foreground() == Some(id) && !is_minimised(id))
    }

    /// The window without its frame, or the monitor. `None` once it, or the focus's, has gone.
    pub fn bounds(&self) -> Option<Rect> {
        // SAFETY: see the module's note.
        let exists = |id| unsafe { IsWindow(Some(handle(id))) }.as_bool();
        if !self.target.focus.is_none_or(exists) {
            return None;
        }
        if let Some(id) = self.target.area {
            return client_area(id);
        }
        let mut info =
            MONITORINFO { cbSize: size_of::<MONITORINFO>() as u32, ..Default::default() };
        // SAFETY: `info` states its own size.
        unsafe { GetMonitorInfoW(self.monitor(), &mut info) }
            .as_bool()
            .then(|| rect(info.rcMonitor))
    }
}

struct Process {
    parent: u32,
    executable: String,
}

/// A dead parent's id is given out again, to a process that is then younger than the child.
pub fn parent_of(pid: u32) -> Option<u32> {
    let parent = processes().remove(&pid)?.parent;
    let is_younger = birth_of(parent).zip(birth_of(pid)).is_some_and(|(its, own)| its > own);
    (!is_younger).then_some(parent)
}

fn birth_of(pid: u32) -> Option<[u32; 2]> {
    let [mut birth, mut exit, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle is ours to close, and has the least right that there is.
    unsafe {
        let process = Owned::new(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, false, pid).ok()?);
        GetProcessTimes(*process, &mut birth, &mut exit, &mut kernel, &mut user).ok()?;
    }
    Some([birth.dwHighDateTime, birth.dwLowDateTime])
}

/// From a snapshot, since reading a game's process can upset its anti-cheat.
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
            let (parent, executable) = (entry.th32ParentProcessID, text(&entry.szExeFile));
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
        let (mut title, pid) = ([0; 512], pid_of(id));
        // SAFETY: see the module's note. For another process's window, it sends no message.
        unsafe { GetWindowTextW(handle(id), &mut title) };
        let executable = processes.get(&pid).map(|process| process.executable.to_lowercase());
        let class = executable.map(|name| name.trim_end_matches(".exe").to_owned());
        let size = client_area(id)?.size();
        Some(Window { id, title: text(&title), class, pid: Some(pid), size })
    };
    shown().into_iter().filter_map(describe).filter(|window| !window.title.is_empty()).collect()
}

pub fn close_windows_of(pid: u32) {
    for id in shown().into_iter().filter(|&id| crate::process::descends_from(pid_of(id), pid)) {
        // SAFETY: see the module's note.
        let _ = unsafe { PostMessageW(Some(handle(id)), WM_CLOSE, WPARAM(0), LPARAM(0)) };
    }
}

pub fn rects_above(window: WindowId) -> Vec<Rect> {
    shown().into_iter().take_while(|&id| id != window).filter_map(frame_bounds).collect()
}

pub fn foreground() -> Option<WindowId> {
    // SAFETY: it takes nothing.
    Some(unsafe { GetForegroundWindow() }.0 as WindowId).filter(|&id| id != 0)
}

pub fn pid_of(id: WindowId) -> u32 {
    let mut pid = 0;
    // SAFETY: see the module's note.
    unsafe { GetWindowThreadProcessId(handle(id), Some(&mut pid)) };
    pid
}

/// What can be seen of a window, its frame included.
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

fn client_area(id: WindowId) -> Option<Rect> {
    let (mut area, mut origin) = (RECT::default(), POINT::default());
    // SAFETY: see the module's note.
    unsafe {
        GetClientRect(handle(id), &mut area).ok()?;
        ClientToScreen(handle(id), &mut origin).ok().ok()?;
    }
    Some(Rect::at([origin.x, origin.y], Size::new(area.right as u32, area.bottom as u32)))
}

/// From the top down.
fn shown() -> Vec<WindowId> {
    // `EnumWindows` leaves out the shell's own windows, notifications among them.
    // SAFETY: see the module's note.
    let after = |window: Option<HWND>| unsafe { FindWindowExW(None, window, None, None) }.ok();
    let stack = std::iter::successors(after(None), |&window| after(Some(window)));
    let mut all: Vec<WindowId> =
        stack.take(MAX_WINDOWS).map(|window| window.0 as WindowId).collect();
    // SAFETY: see the module's note.
    let is_visible = |id| unsafe { IsWindowVisible(handle(id)) }.as_bool();
    all.retain(|&id| is_visible(id) && attribute::<u32>(id, DWMWA_CLOAKED).unwrap_or(0) == 0);
    all
}

fn attribute<T: Default>(id: WindowId, name: DWMWINDOWATTRIBUTE) -> Option<T> {
    let mut value = T::default();
    // SAFETY: it writes no more than the size given, and each `T` used here is plain integers.
    unsafe {
        DwmGetWindowAttribute(handle(id), name, (&raw mut value).cast(), size_of::<T>() as u32)
    }
    .ok()?;
    Some(value)
}
