//! What `playtrace-model` and `playtrace-gpu-check` share.

use std::{panic, process::ExitCode};

use anyhow::Result;
use playtrace_cli::{
    model_args::Device,
    output::{self, Facts},
};
use playtrace_trainer::{ChosenDevice, DeviceRequest, LESS_MEMORY, TrainReport};
use playtrace_util::progress::Progress;

/// As libtorch says it of a GPU, and of the CPU.
const OUT_OF_MEMORY: [&str; 3] = ["out of memory", "ALLOC_FAILED", "DefaultCPUAllocator"];

/// Runs a command. tch panics when libtorch fails, as on running out of memory, and adds pages of
/// C++ stack; the user gets the first line.
pub fn run(command: impl FnOnce() -> Result<()> + panic::UnwindSafe) -> ExitCode {
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        match info.payload_as_str().and_then(|text| text.split_once("Torch(\"")) {
            Some((_, cause)) => {
                let cause = cause.split("\\n").next().unwrap_or(cause);
                let is_memory = OUT_OF_MEMORY.iter().any(|words| cause.contains(words));
                let advice = if is_memory {
                    format!("\nTo train in less memory: {LESS_MEMORY}")
                } else {
                    String::new()
                };
                output::say(&format!(
                    "error: libtorch failed, and the last checkpoint is whole: {cause}{advice}"
                ));
            }
            None => default_hook(info),
        }
    }));
    panic::catch_unwind(command).map_or(ExitCode::FAILURE, output::exit)
}

/// Says which device it chose.
pub fn choose_device(device: Device, progress: &dyn Progress) -> Result<ChosenDevice> {
    choose_device_for(0, device, progress)
}

/// The same, for one of a machine's processes.
pub fn choose_device_for(
    local_rank: usize,
    device: Device,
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
