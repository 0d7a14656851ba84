//! Processes, as far as finding and ending a game needs them.

use std::process::Child;

#[cfg(windows)]
use crate::win32::parent_of;

/// Deeper than any launcher. Ids are reused, so a lineage can loop.
const MAX_GENERATIONS: usize = 32;

/// Whether `pid` is `ancestor` or was started by it, perhaps through launcher scripts.
pub fn descends_from(pid: u32, ancestor: u32) -> bool {
    let lineage = std::iter::successors(Some(pid), |&pid| parent_of(pid));
    lineage.take(MAX_GENERATIONS).any(|pid| pid == ancestor)
}

/// Asks a child to quit, so that it can save first.
pub fn ask_to_quit(child: &mut Child) {
    if matches!(child.try_wait(), Ok(None)) {
        #[cfg(windows)]
        crate::win32::close_windows_of(child.id());
        // Failing means that it has just quit by itself.
        #[cfg(unix)]
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(child),
            rustix::process::Signal::TERM,
        );
    }
}

/// The name of a process's executable, where that is not its windows' class already.
pub fn executable_of(pid: u32) -> Option<String> {
    let path = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    Some(path.file_name()?.to_string_lossy().into_owned())
}

#[cfg(target_os = "linux")]
fn parent_of(pid: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

#[cfg(target_os = "macos")]
fn parent_of(pid: u32) -> Option<u32> {
    let ps =
        std::process::Command::new("ps").args(["-o", "ppid=", "-p", &pid.to_string()]).output();
    String::from_utf8_lossy(&ps.ok()?.stdout).trim().parse().ok()
}
