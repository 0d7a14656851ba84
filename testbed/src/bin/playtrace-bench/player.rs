//! Measures a model in real Minetest: whether it does as it is told, and whether it keeps up.

use std::{ops::Range, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use playtrace_desktop::process::ask_to_quit;
use playtrace_testbed::{Arena, Errand, record_errand};
use serde_json::Value;

use crate::support::playtrace_executable;

/// GameWAM's limit for a task is 600 steps; this is half of that.
const TRIAL_SECONDS: u64 = 15;

pub fn record(seeds: Range<u64>, out: &Path) -> Result<()> {
    let playtrace = playtrace_executable()?;
    let mut arena = Arena::open()?;
    for seed in seeds {
        for errand in Errand::ALL {
            let folder = out.join(format!("{}-{seed}", errand.name()));
            if !folder.exists() && !record_errand(&mut arena, &playtrace, errand, seed, &folder)? {
                println!("the tester failed, so {} is removed", folder.display());
                fs_err::remove_dir_all(folder)?;
            }
        }
    }
    Ok(())
}

pub fn evaluate(run: &Path, seeds: Range<u64>, out: Option<&Path>, more: &[String]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut arena = Arena::open()?;
    let mut rows = Vec::new();
    for told in Errand::ALL {
        let mut done = [0; 2];
        let mut steps = 0.0;
        let mut inputs = 0.0;
        for seed in seeds.clone() {
            arena.set_scene(seed)?;
            let folder = out.unwrap_or(scratch.path()).join(format!("{}-{seed}", told.name()));
            let options =
                ["--task", told.wordings()[0], "--seed", &seed.to_string()].map(String::from);
            let arguments = [&options, more].concat();
            let report = play(&arena, run, TRIAL_SECONDS, &folder, &arguments, Some(told))?;
            let status = arena.status()?;
            let did = Errand::ALL.map(|errand| status.has_done(errand));
            eprintln!("{} {seed}: {did:?} in {} steps", told.name(), report["steps"]);
            done = [0, 1].map(|errand| done[errand] + u32::from(did[errand]));
            if status.has_done(told) {
                steps += report["steps"].as_f64().context("no steps")?;
                inputs += report["inputs"].as_f64().context("no inputs")?;
            }
        }
        let successes = f64::from(done[usize::from(told == Errand::Craft)]);
        let [steps, inputs] = [steps, inputs].map(|sum| {
            if successes > 0.0 { format!("{:.0}", sum / successes) } else { "-".into() }
        });
        rows.push(format!("{:<8}{:>6}{:>8}{steps:>18}{inputs:>19}", told.name(), done[0], done[1]));
    }
    println!("of {} trials each", seeds.end - seeds.start);
    println!("told       dug crafted  steps a success   inputs a success\n{}", rows.join("\n"));
    Ok(())
}

pub fn real_time(run: &Path, seconds: u64) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let arena = Arena::open()?;
    let sampler = ["--sampler", "paper"].map(String::from);
    let report = play(&arena, run, seconds, &scratch.path().join("play"), &sampler, None)?;
    println!("{report:#}");
    Ok(())
}

/// Lets the model play for `seconds`, or `until` an errand is done. Returns its report.
fn play(
    arena: &Arena,
    run: &Path,
    seconds: u64,
    out: &Path,
    arguments: &[String],
    until: Option<Errand>,
) -> Result<Value> {
    let mut command = arena.command(&playtrace_executable()?);
    command.arg("play").arg(run).args(["--window", "Minetest", "--json", "--duration"]);
    command.arg(seconds.to_string()).arg("--out").arg(out).args(arguments);
    let mut player = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    while player.try_wait()?.is_none() {
        if until.is_some_and(|errand| arena.status().is_ok_and(|status| status.has_done(errand))) {
            ask_to_quit(&mut player);
            break;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    let output = player.wait_with_output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}
