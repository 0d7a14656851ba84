//! What `playtrace` shares with the executables that link libtorch: the model commands'
//! arguments, and one way of showing progress, results and errors.

pub mod model_args;
pub mod output;
pub mod play_args;
pub mod terminal;
pub mod unblocking;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use signal_hook::consts::{SIGINT, SIGTERM};

/// A flag that Ctrl-C and SIGTERM set, instead of ending the process.
pub fn stop_flag() -> std::io::Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

/// The same, also for a lost terminal and Ctrl-\, when ending at once would leave keys held down.
pub fn wary_stop_flag() -> std::io::Result<Arc<AtomicBool>> {
    let flag = stop_flag()?;
    #[cfg(unix)]
    for signal in [signal_hook::consts::SIGHUP, signal_hook::consts::SIGQUIT] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

/// Parses an argument.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a number of seconds above 0")
}
