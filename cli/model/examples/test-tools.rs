//! Tools for the project's own scripts. As an example, this is never installed or packaged.

use std::path::PathBuf;

use clap::Parser;
use playtrace_loader::{Dataset, LoadOptions};
use playtrace_schemas::run::Family;
use playtrace_trainer::{
    ChosenDevice, Config, DEFAULT_PRESET, DeviceRequest, Profile, Settings, write_case,
};

#[derive(Parser)]
enum Tool {
    /// Decode a corpus's frames into its folder, for the bundle of scripts/gpu-check
    DecodeFrames { corpus: PathBuf },
    /// Write a pass of a run on the CPU, for python/compare_twin.py
    WriteCase { run: PathBuf, file: PathBuf },
    /// Count what a GPU would do for each model and preset, and estimate an H100's time
    Profile {
        #[arg(long, default_values = ["wam", "wham", "whamm"], value_parser = |name: &str| Family::from_name(name).ok_or("no such model"))]
        model: Vec<Family>,
        #[arg(long, default_values = ["tiny", "small", "base"])]
        preset: Vec<String>,
        /// Also list each operator's launches
        #[arg(long)]
        operators: bool,
    },
}

fn main() -> anyhow::Result<()> {
    match Tool::parse() {
        Tool::DecodeFrames { corpus } => {
            let size = Config::preset(DEFAULT_PRESET)?.picture;
            let terminal = playtrace_cli::terminal::Terminal::default();
            let dataset = Dataset::open(&[corpus], &LoadOptions::default(), &terminal)?;
            dataset.videos.iter().try_for_each(|video| video.store_decoded(size))
        }
        Tool::WriteCase { run, file } => {
            write_case(&run, &ChosenDevice::choose(DeviceRequest::Cpu, 0)?, &file, true)
        }
        Tool::Profile { model, preset, operators } => print_profiles(&model, &preset, operators),
    }
}

fn print_profiles(
    models: &[Family],
    presets: &[String],
    lists_operators: bool,
) -> anyhow::Result<()> {
    println!(
        "These are counts on the CPU. The H100's times are estimates from them, not measurements."
    );
    println!(
        "| Model | Preset | Work | Launches | GB | GFLOP | Reads | Waits | H100, eager, ms | H100, as a graph, ms |"
    );
    for &family in models {
        for preset in presets {
            for (work, profile) in playtrace_trainer::profile(family, preset)? {
                let Profile { launches, bytes, bf16_flops, f32_flops, reads, waits, .. } = profile;
                println!(
                    "| {} | {preset} | {work} | {launches:.0} | {:.2} | {:.1} | {reads:.0} | {waits:.0} | {:.1} | {:.1} |",
                    family.name(),
                    bytes / 1e9,
                    (bf16_flops + f32_flops) / 1e9,
                    profile.eager_seconds() * 1e3,
                    profile.gpu_seconds() * 1e3,
                );
                let mut operators =
                    Vec::from_iter(profile.operators.iter().filter(|_| lists_operators));
                operators.sort_by(|a, b| b.1.total_cmp(a.1));
                operators.iter().for_each(|(name, launches)| println!("{launches:>10.0} {name}"));
            }
        }
    }
    Ok(())
}
