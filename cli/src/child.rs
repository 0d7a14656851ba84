//! Starts the processes that link libtorch.

use std::{
    env,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};

/// An idle OpenMP thread spins before it sleeps: by default for 300,000 turns with GNU's runtime, and
/// for 200 ms with Intel's or LLVM's. If another process has the core of the thread that it waits
/// for, all that time is lost. These limits still span most gaps between two operators.
const SPIN_LIMITS: [(&str, &str); 2] = [("GOMP_SPINCOUNT", "3000"), ("KMP_BLOCKTIME", "1")];
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Makes the command's OpenMP threads share their cores, unless the user has said how they should
/// wait. OpenMP reads its settings while it is loaded, so a process cannot do this for itself.
pub fn limit_spinning(command: &mut Command) -> &mut Command {
    let is_set = |name: &str| env::var_os(name).is_some_and(|value| !value.is_empty());
    command.envs(
        SPIN_LIMITS.into_iter().filter(|(name, _)| !is_set(name) && !is_set("OMP_WAIT_POLICY")),
    )
}

/// Returns the command's output, which must be short enough to fit in a pipe. Fails if the command
/// does, and kills it if it outlasts the `timeout`.
pub fn output_within(command: &mut Command, timeout: Duration) -> Result<Vec<u8>> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let began = Instant::now();
    while child.try_wait()?.is_none() {
        if began.elapsed() > timeout {
            // A process that hangs in a GPU's driver may never end, so it is not waited for.
            child.kill()?;
            bail!("it was stopped after {} s", timeout.as_secs());
        }
        thread::sleep(POLL_INTERVAL);
    }
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "it ended with {}", output.status);
    Ok(output.stdout)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_crash_and_a_hang_become_errors() {
        let run = |script, seconds| {
            let output = output_within(
                Command::new("sh").args(["-c", script]),
                Duration::from_secs(seconds),
            );
            output.map_or_else(|cause| cause.to_string(), |bytes| String::from_utf8(bytes).unwrap())
        };
        assert_eq!(run("echo done", 600), "done\n");
        assert!(run("kill -KILL $$", 600).contains("SIGKILL"));
        assert_eq!(run("exec sleep 600", 0), "it was stopped after 0 s");
    }
}
