//! Runs child processes, waits for them, and confines them to a private network or a small disk.

use std::{
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

/// This is generous, because it only runs out when something is broken.
const TIMEOUT: Duration = Duration::from_secs(120);
const IN_OWN_NETWORK: [&str; 6] =
    ["--map-root-user", "--net", "sh", "-c", "ip link set lo up && exec \"$@\"", "sh"];
const WITH_TMPFS: &str = r#"mount -t tmpfs -o size="$1" tmpfs "$2" || exit 99
disk=$2; shift 2; "$@"; status=$?; cp -r "$disk"/. "$disk-copy"; exit $status"#;

/// Polls until `is_done`. If that takes too long, the error says `what` was awaited.
pub fn wait_for(what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_done()? {
        ensure!(started.elapsed() < TIMEOUT, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// A child process that is ended when this is dropped.
pub struct ChildGuard(pub Child);

impl ChildGuard {
    /// Stops or resumes the process, which is all that a program sees of the machine's sleep.
    pub fn suspend(&self, frozen: bool) -> Result<()> {
        let signal = if frozen { Signal::STOP } else { Signal::CONT };
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        playtrace_desktop::process::ask_to_quit(&mut self.0);
        if wait_for("a process to quit", || Ok(self.0.try_wait()?.is_some())).is_err() {
            let _ = self.0.kill();
        }
    }
}

/// Runs a command to its end, and returns its stdout. If it fails, the error has its stderr.
pub fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::piped()).output();
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// Lists the processes that `parent` has started, and that are still there.
pub fn children_of(parent: u32) -> Result<Vec<u32>> {
    let names = fs_err::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
    let pids = names.filter_map(|name| name.to_str()?.parse().ok());
    Ok(pids
        .filter(|&pid| pid != parent && playtrace_desktop::process::descends_from(pid, parent))
        .collect())
}

/// Starts a `playtrace record` command, and returns once it is recording into `out`.
pub fn start_recorder(command: &mut Command, out: &Path) -> Result<ChildGuard> {
    let child = command.arg("--out").arg(out).stdin(Stdio::null()).spawn();
    let mut recorder = ChildGuard(child.with_context(|| format!("cannot start {command:?}"))?);
    wait_for("the recording to start", || {
        ensure!(recorder.0.try_wait()?.is_none(), "the recorder quit at once");
        Ok(out.join("recording.json").exists())
    })?;
    Ok(recorder)
}

/// A command that runs `program` in a network with only loopback. Where namespaces are not allowed
/// it runs unconfined, so also tell the program to keep to loopback.
pub fn isolated(program: &Path) -> Command {
    let unshare = |program: &Path| {
        let mut command = Command::new("unshare");
        command.args(IN_OWN_NETWORK).arg(program);
        command
    };
    if run(&mut unshare("true".as_ref())).is_ok() {
        unshare(program)
    } else {
        Command::new(program)
    }
}

/// Wraps `command` so that the folder `disk` holds only `bytes`, and is afterwards copied to
/// `DISK-copy`. Returns `None` where the system allows no private mounts.
pub fn on_small_disk(command: &Command, disk: &Path, bytes: u64) -> Option<Command> {
    let wrapper = || {
        let mut unshare = Command::new("/usr/bin/unshare");
        unshare.args(["--map-root-user", "--mount", "/bin/sh", "-c", WITH_TMPFS, "sh"]);
        unshare.arg(bytes.to_string()).arg(disk);
        unshare
    };
    std::fs::create_dir_all(disk).ok()?;
    run(wrapper().arg("true")).ok()?;
    let envs =
        command.get_envs().filter_map(|(name, value)| Some([name, value?].join("=".as_ref())));
    let mut wrapped = wrapper();
    wrapped.arg("env").args(envs).arg(command.get_program()).args(command.get_args());
    Some(wrapped)
}
