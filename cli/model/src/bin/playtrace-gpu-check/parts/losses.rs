//! Judges trainings by the losses that they have logged.

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_schemas::run::{Family, METRICS_FILE, read_metrics};
use playtrace_trainer::{AUTOENCODER_METRICS_FILE, ChosenDevice, Difference, TrainReport};

use crate::{
    lab::{Lab, cpu},
    log,
};

/// Trainings that are compared have this many updates. From the third on, a graph can take over.
pub const COMPARED_UPDATES: u64 = 6;
/// Each precision, with the tolerance for losses in it. Updates amplify rounding, and a frame that lies
/// between two codes can get either.
pub const PRECISIONS: [(&str, f64); 2] = [("f32", 5e-3), ("bf16", 1e-1)];

fn losses(metrics: &Path) -> Result<Vec<f64>> {
    let rows = read_metrics(metrics)?;
    ensure!(!rows.is_empty(), "{} has no losses", metrics.display());
    Ok(rows.iter().map(|row| row.values["loss"]).collect())
}

/// Adds a finding on whether two metrics files have the same loss at each update.
pub fn compare(of: &str, [found, expected]: [&Path; 2], tolerance: f64) -> Result<()> {
    let [found, expected] = [losses(found)?, losses(expected)?];
    ensure!(found.len() == expected.len(), "one of the runs lacks some of its losses");
    let pairs = found.iter().zip(&expected);
    let squared_error: f64 = pairs.map(|(found, expected)| (found - expected).powi(2)).sum();
    let relative = (squared_error / expected.iter().map(|loss| loss * loss).sum::<f64>()).sqrt();
    log::difference(Difference { of: of.into(), relative, tolerance });
    Ok(())
}

/// Makes a few more updates of the run, on the CPU and on the device.
pub fn compare_with_cpu(lab: &Lab, family: Family, run: &Path) -> Result<()> {
    let train = |name: &str, device: &ChosenDevice, precision: &str| {
        let training = lab.fine_tuning(&format!("{}-{name}", family.name()), run, COMPARED_UPDATES);
        let report =
            training.with(&format!("compute.precision = '{precision}'")).on(device).run()?;
        anyhow::Ok(Path::new(&report.run).join(METRICS_FILE))
    };
    let expected = train("cpu", &cpu()?, "f32")?;
    for (precision, tolerance) in PRECISIONS {
        let found = train(precision, &lab.device, precision)?;
        compare(
            &format!("{}'s {precision} losses", family.name()),
            [&found, &expected],
            tolerance,
        )?;
    }
    Ok(())
}

/// Adds findings on whether a finished run's networks have learnt, and on their graphs.
pub fn judge(lab: &Lab, report: &TrainReport, autoencoder: Option<&str>) {
    let first = autoencoder
        .map(|name| (name, AUTOENCODER_METRICS_FILE, report.autoencoder_graphs.as_ref()));
    for (name, file, graphs) in
        first.into_iter().chain([("model", METRICS_FILE, Some(&report.graphs))])
    {
        log::check(&format!("{name}'s loss"), || {
            falls(&losses(&Path::new(&report.run).join(file))?)
        });
        if let Some(graphs) = graphs.filter(|_| lab.is_gpu()) {
            log::check(&format!("{name}'s graphs"), || replayed(graphs.replays));
        }
    }
}

/// A graph that was given up has a finding of its own, with the reason.
pub fn replayed(replays: u64) -> Result<String> {
    ensure!(replays > 0, "no graph was used");
    Ok(format!("replayed {replays} times"))
}

/// Compares the first quarter of the losses with the last.
fn falls(losses: &[f64]) -> Result<String> {
    let count = losses.len().div_ceil(4);
    let [first, last] = [&losses[..count], &losses[losses.len() - count..]]
        .map(|part| part.iter().sum::<f64>() / count as f64);
    ensure!(last < first, "did not fall: {first:.3} → {last:.3}");
    Ok(format!("falls: {first:.3} → {last:.3}"))
}
