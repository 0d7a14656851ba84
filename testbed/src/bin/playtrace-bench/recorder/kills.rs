//! Measures the time from the last curated step to the moment that the recorder was cut off.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use playtrace_desktop::clock;
use playtrace_schemas::seconds;
use playtrace_testbed::{ChildGuard, Corpus, on_small_disk};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::replay::Replay;
use crate::support::median;

const KILLS: usize = 50;
const FULL_DISKS: usize = 10;
const MOUSE_HZ: i64 = 1000;

pub fn run(replay: &Replay) -> Result<()> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let trials = || {
        let kills =
            (0..KILLS).map(|_| kill(replay, Duration::from_millis(random.random_range(200..5000))));
        report("kills", kills.collect::<Result<_>>()?);
        let disks = (0..FULL_DISKS).map(|_| fill(replay, random.random_range(200_000..3_000_000)));
        report("full disks", disks.collect::<Result<_>>()?);
        Ok(())
    };
    replay.showing(|| replay.with_mouse(MOUSE_HZ, trials)).map(drop)
}

fn report(name: &str, lost: Vec<f64>) {
    let count = lost.len();
    let max = lost.iter().copied().fold(0.0, f64::max);
    let median = median(lost);
    println!(
        "{count} {name}: all curate; {median:.2} s lost at the median, and {max:.2} s at most"
    );
}

fn kill(replay: &Replay, after: Duration) -> Result<f64> {
    let (mut recorder, out) = replay.record("")?;
    sleep(after);
    recorder.0.kill()?;
    let killed_ns = clock::now_ns();
    recorder.0.wait()?;
    lost_seconds(replay, &out, killed_ns)
}

fn fill(replay: &Replay, bytes: u64) -> Result<f64> {
    let disk = replay.fresh("disk")?;
    let copy = replay.fresh("disk-copy")?;
    let mut record = replay.playtrace("record --window Replay --out")?;
    let mut record = on_small_disk(record.arg(disk.join("recording")), &disk, bytes)
        .context("this system allows no private mounts")?;
    let mut recorder = ChildGuard(record.stderr(Stdio::piped()).spawn()?);
    let mut lines = BufReader::new(recorder.0.stderr.take().context("stderr is piped")?).lines();
    let has_warned = lines.any(|line| line.is_ok_and(|line| line.contains("the disk is full")));
    ensure!(has_warned, "the recorder did not tell the tester that the disk is full");
    let told_ns = clock::now_ns();
    recorder.0.wait()?;
    lost_seconds(replay, &copy, told_ns)
}

fn lost_seconds(replay: &Replay, recording: &Path, end_ns: i64) -> Result<f64> {
    let out = replay.fresh("corpus")?;
    playtrace_testbed::run(replay.playtrace("curate --size 32x32 --out corpus")?.arg(recording))?;
    let corpus = Corpus::read(&out)?;
    ensure!(corpus.episodes.len() == 1, "a recording has a hole");
    Ok(seconds(end_ns - corpus.steps.last().context("the corpus has no steps")?.t_ns))
}
