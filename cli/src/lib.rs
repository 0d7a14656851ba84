//! What `playtrace` shares with the executables that link libtorch.
//!
//! [`model_args`] has the arguments of the model commands, [`terminal::Terminal`] shows progress,
//! and [`output`] prints results and errors. The commands themselves are in `src/commands/`.
//!
//! ```
//! let text = playtrace_cli::output::Facts::default().add("steps", 1200).text();
//! assert_eq!(text, "steps         1200\n");
//! ```

pub mod child;
pub mod finding;
pub mod model_args;
pub mod output;
pub mod selection_args;
pub mod terminal;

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

/// A [`stop_flag`] that a closed terminal and Ctrl-\ also set. `play` needs it, because ending at
/// once would leave keys held down.
pub fn wary_stop_flag() -> std::io::Result<Arc<AtomicBool>> {
    let flag = stop_flag()?;
    #[cfg(unix)]
    for signal in [signal_hook::consts::SIGHUP, signal_hook::consts::SIGQUIT] {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

/// Parses an argument that is a positive number of seconds.
pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("give a number of seconds above 0")
}
