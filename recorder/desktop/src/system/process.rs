//! Traces a window's process back to the game that was started, and asks that game to quit.

use std::process::Child;

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};

#[cfg(windows)]
use crate::win32::top_level::{close_windows, parent_pid};

/// This is deeper than any launcher. Process ids are reused, so a lineage can loop.
const MAX_GENERATIONS: usize = 32;

/// Whether `pid` is `ancestor` or was started by it, perhaps through launcher scripts.
pub fn descends_from(pid: u32, ancestor: u32) -> bool {
    let lineage = std::iter::successors(Some(pid), |&pid| parent_pid(pid));
    lineage.take(MAX_GENERATIONS).any(|pid| pid == ancestor)
}

/// Asks a child to quit, so that it can save first.
pub fn ask_to_quit(child: &mut Child) {
    if matches!(child.try_wait(), Ok(None)) {
        #[cfg(windows)]
        close_windows(|pid| descends_from(pid, child.id()));
        // A failure means that the child has just quit by itself.
        #[cfg(unix)]
        let _ = kill_process(Pid::from_child(child), Signal::TERM);
    }
}

/// Returns the name of a process's executable on Linux. Elsewhere, a window's class is that name.
pub fn executable_name(pid: u32) -> Option<String> {
    let path = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    Some(path.file_name()?.to_string_lossy().into_owned())
}

/// Returns the id that a process has in its innermost namespace, such as a Flatpak's.
#[cfg(target_os = "linux")]
pub(crate) fn inner_pid(pid: u32) -> Option<u32> {
    last_number_in_status(pid, "NSpid:")
}

#[cfg(target_os = "linux")]
fn parent_pid(pid: u32) -> Option<u32> {
    last_number_in_status(pid, "PPid:")
}

#[cfg(target_os = "linux")]
fn last_number_in_status(pid: u32, field: &str) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let numbers = status.lines().find_map(|line| line.strip_prefix(field))?;
    numbers.split_whitespace().last()?.parse().ok()
}

#[cfg(target_os = "macos")]
fn parent_pid(pid: u32) -> Option<u32> {
    let ps =
        std::process::Command::new("ps").args(["-o", "ppid=", "-p", &pid.to_string()]).output();
    String::from_utf8_lossy(&ps.ok()?.stdout).trim().parse().ok()
}
