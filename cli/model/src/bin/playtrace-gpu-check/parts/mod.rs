//! The parts of the check, in the order in which they run.

mod autoencoders;
mod idm;
mod losses;
mod speed;
mod stage_hook;
mod updates;
mod wam;
mod world;

use anyhow::Result;
use playtrace_cli::model_args::Device;
use playtrace_schemas::run::Family;

use crate::{lab::Lab, log};

/// This part runs only with `--train`.
pub const TRAINING: &str = "training";

#[derive(Clone, Copy)]
pub struct Part {
    pub name: &'static str,
    /// On a GPU, the part counts as hung after this long.
    pub max_seconds: u64,
    /// Whether the part would take too long on a CPU.
    pub needs_gpu: bool,
    pub run: fn(&Lab) -> Result<()>,
}

impl Part {
    pub fn times_twin(&self) -> bool {
        self.name.ends_with("-twin")
    }

    /// Returns whether this is the part that is `asked` for, or makes the run that it needs.
    pub fn serves(&self, asked: &str) -> bool {
        self.name == asked || self.name == "speed" && asked.ends_with("-twin")
    }
}

const fn part(name: &'static str, max_seconds: u64, run: fn(&Lab) -> Result<()>) -> Part {
    Part { name, max_seconds, needs_gpu: false, run }
}

/// The first part always runs, and the others only if it has found the device.
pub const PARTS: [Part; 20] = [
    part("device", 120, device),
    part("autoencoder", 45, autoencoders::autoencoder),
    part("tokenizer", 45, autoencoders::tokenizer),
    part("wam", 75, wam::train),
    part("numbers", 45, wam::compare_with_cpu),
    part("twin", 60, wam::compare_with_twin),
    part("graphs", 45, updates::graphs),
    part("resuming", 45, updates::resuming),
    part("collectives", 45, updates::collectives),
    part("playing", 45, wam::play),
    part("wham", 75, |lab| world::check(lab, Family::Wham)),
    part("whamm", 75, |lab| world::check(lab, Family::Whamm)),
    part("idm", 45, idm::check),
    Part { needs_gpu: true, ..part("small", 75, speed::small) },
    part("speed", 150, speed::train),
    part("kernels", 90, speed::kernels),
    part(TRAINING, 240, wam::train_fully),
    part("eager-twin", 90, |lab| speed::twin(lab, false)),
    Part { needs_gpu: true, ..part("whamm-paper", 180, world::published_size) },
    Part { needs_gpu: true, ..part("compiled-twin", 480, |lab| speed::twin(lab, true)) },
];

fn device(lab: &Lab) -> Result<()> {
    log::figures(serde_json::json!({ "device": lab.device.name() }));
    playtrace_model_cli::diagnose(if lab.is_gpu() { Device::Cuda } else { Device::Cpu }, log::add);
    Ok(())
}
