//! Runs one of `playtrace`'s tasks as a child process.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
};

use anyhow::{Context, Result};
use playtrace_schemas::protocol::tray::{COMMAND, Report, Request, Task};

/// Dropping this stops the task, and waits for its end.
pub struct RunningTask {
    child: Child,
}

impl RunningTask {
    /// Starts the task. `on_report` is called on another thread, and last of all with `None`.
    pub fn start(
        task: Task,
        config: &Path,
        on_report: impl Fn(Option<Report>) + Send + 'static,
    ) -> Result<Self> {
        let name = format!("playtrace{}", std::env::consts::EXE_SUFFIX);
        let program = std::env::current_exe()?.with_file_name(name);
        let mut command = Command::new(&program);
        command.args([COMMAND, &serde_json::to_string(&task)?, "--config"]).arg(config);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        #[cfg(windows)]
        {
            const CREATE_NO_WINDOW: u32 = 0x0800_0000;
            std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NO_WINDOW);
        }
        let started = command.spawn();
        let mut child = started.with_context(|| {
            format!("{} cannot be started; install playtrace again", program.display())
        })?;
        let reports = BufReader::new(child.stdout.take().expect("stdout is piped"));
        thread::spawn(move || {
            let lines = reports.lines().map_while(Result::ok);
            lines
                .filter_map(|line| serde_json::from_str(&line).ok())
                .for_each(|report| on_report(Some(report)));
            on_report(None);
        });
        Ok(Self { child })
    }

    /// A task that is ending takes no request.
    pub fn send(&mut self, request: Request) {
        let line = serde_json::to_string(&request).expect("a request is plain data");
        let _ = self.child.stdin.as_mut().map(|stdin| writeln!(stdin, "{line}"));
    }

    /// Asks the task to end in good order.
    pub fn stop(&mut self) {
        self.child.stdin = None;
    }

    pub fn is_stopping(&self) -> bool {
        self.child.stdin.is_none()
    }

    /// Waits for the task's end. Returns whether it crashed, and so has not said what went wrong.
    pub fn has_crashed(&mut self) -> bool {
        self.child.wait().is_ok_and(|status| !matches!(status.code(), Some(0 | 1)))
    }
}

impl Drop for RunningTask {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.child.wait();
    }
}
