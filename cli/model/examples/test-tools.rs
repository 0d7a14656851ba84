//! Tools for the project's own scripts. As an example, this is never installed or packaged.

use std::path::PathBuf;

use clap::Parser;
use playtrace_loader::{Dataset, LoadOptions};
use playtrace_trainer::{
    ChosenDevice, Config, DEFAULT_PRESET, DeviceRequest, Settings, write_case,
};

#[derive(Parser)]
enum Tool {
    /// Decode a corpus's frames into its folder, for the bundle of scripts/gpu-check
    DecodeFrames { corpus: PathBuf },
    /// Write a pass of a run on the CPU, for python/compare_twin.py
    WriteCase { run: PathBuf, file: PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Tool::parse() {
        Tool::DecodeFrames { corpus } => {
            let size = Config::preset(DEFAULT_PRESET)?.picture_size();
            let terminal = playtrace_cli::terminal::Terminal::default();
            let dataset = Dataset::open(&[corpus], &LoadOptions::default(), &terminal)?;
            dataset.videos.iter().try_for_each(|video| video.store_decoded(size))
        }
        Tool::WriteCase { run, file } => {
            write_case(&run, &ChosenDevice::choose(DeviceRequest::Cpu, 0)?, &file, true)
        }
    }
}
