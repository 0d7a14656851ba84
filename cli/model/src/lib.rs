//! What the executables that link libtorch share: `playtrace-model`, which runs the model commands,
//! and `playtrace-gpu-check`. Each wraps its work in [`run`].
//!
//! ```no_run
//! let exit_code = playtrace_model_cli::run(|| anyhow::bail!("this is printed as an error"));
//! ```

mod diagnose;

use std::{panic, process::ExitCode};

use anyhow::Result;
use playtrace_cli::{
    model_args::Device,
    output::{self, Facts},
};
use playtrace_trainer::{ChosenDevice, DeviceRequest, LESS_MEMORY_ADVICE, TrainReport};
use playtrace_util::progress::Progress;

pub use diagnose::diagnose;

/// libtorch has no types for its errors. These are its words for a GPU and for the CPU.
const OUT_OF_MEMORY: [&str; 3] = ["out of memory", "ALLOC_FAILED", "DefaultCPUAllocator"];

/// Runs a command. tch panics when libtorch fails, as on running out of memory, and adds pages of
/// C++ stack; the user gets the first line.
pub fn run(command: impl FnOnce() -> Result<()> + panic::UnwindSafe) -> ExitCode {
    playtrace_trainer::on_fallback(|message| output::say(&format!("warning: {message}")));
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if playtrace_torch::is_attempting() {
            return;
        }
        let cause = info.payload_as_str().and_then(playtrace_torch::libtorch_cause);
        let Some(cause) = cause else { return default_hook(info) };
        output::say(&format!("error: libtorch failed, and the last checkpoint is intact: {cause}"));
        if OUT_OF_MEMORY.iter().any(|words| cause.contains(words)) {
            output::say(&format!("To train in less memory: {LESS_MEMORY_ADVICE}"));
        }
    }));
    panic::catch_unwind(command).map_or(ExitCode::FAILURE, output::exit)
}

/// Chooses the device for one of this machine's processes, and tells the user which it is.
pub fn choose_device(
    device: Device,
    local_rank: usize,
    progress: &dyn Progress,
) -> Result<ChosenDevice> {
    let request = match device {
        Device::Auto => DeviceRequest::Auto,
        Device::Cpu => DeviceRequest::Cpu,
        Device::Cuda => DeviceRequest::Cuda,
    };
    let chosen = ChosenDevice::choose(request, local_rank)?;
    progress.note(&format!("device: {chosen}"));
    Ok(chosen)
}

pub fn add_speed(facts: &mut Facts, report: &TrainReport) {
    if let Some(speed) = report.windows_per_second {
        facts.add("speed", format_args!("{speed:.1} windows a second on {}", report.device));
    }
    for (label, share) in [("utilisation", report.utilisation), ("data wait", report.data_wait)] {
        if let Some(share) = share {
            facts.add(label, format_args!("{:.1}%", 100.0 * share));
        }
    }
    if let Some(bytes) = report.peak_bytes {
        facts.add("peak memory", gigabytes(bytes));
    }
}

pub fn gigabytes(bytes: u64) -> String {
    format!("{:.2} GB", bytes as f64 / 1e9)
}
