//! The loader's speed beside LeRobot's, and its start-up on 1,000 hours.
//!
//! `cargo bench --workspace --bench loading -- CORPUS [PYTHON]`, with a Python that has LeRobot.

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result};
use playtrace_loader::{Balance, Dataset, LoadOptions, Mixture, Partition, Position};
use playtrace_schemas::{
    corpus::{Entry, Manifest},
    document::Document,
};
use playtrace_util::progress::Collected;
use rand::{SeedableRng, rngs::StdRng};
use rustix::time::{ClockId, clock_gettime};
use serde_json::json;

const FRAMES: usize = 17;
const BATCH: usize = 16;
const WINDOWS: usize = 256;
const RUNS: u64 = 5;
/// `train` uses the memory of a batch again, and has about so many in use at once.
const BUFFERS: usize = 4;
const HOURS: u64 = 1000;

fn main() -> Result<()> {
    let mut arguments = std::env::args_os().skip(1).filter(|it| it != "--bench").map(PathBuf::from);
    let corpus = arguments.next().context("name a corpus, by its absolute path")?;
    let scratch = tempfile::tempdir()?;
    match arguments.next() {
        Some(python) => against_lerobot(&corpus, &python, scratch.path()),
        None => start_up(&corpus, scratch.path()),
    }
}

fn open(corpus: &Path, window: usize) -> Result<(Dataset, Mixture)> {
    let dataset = Dataset::open(&[corpus.into()], &LoadOptions::default(), &Collected::default())?;
    let spans = Partition::new(&dataset, window)?.train;
    let mixture = Mixture::new(&dataset, &spans, window, Balance::default());
    Ok((dataset, mixture))
}

fn against_lerobot(corpus: &Path, python: &Path, scratch: &Path) -> Result<()> {
    let (dataset, mixture) = open(corpus, 2 * FRAMES)?;
    let entries = Manifest::open(corpus)?.recordings;
    let videos: Vec<_> =
        entries.iter().flat_map(|entry| &entry.video).map(|file| corpus.join(&file.path)).collect();
    let mut peer = Command::new(python)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/lerobot_loader.py"))
        .env("HF_HUB_OFFLINE", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut to_peer = peer.stdin.take().context("it is piped")?;
    let mut answers = BufReader::new(peer.stdout.take().context("it is piped")?)
        .lines()
        .filter_map(|line| line.ok()?.strip_prefix("frames a second: ")?.parse::<f64>().ok());
    let rate = dataset.rate.per_second();
    let root = scratch.join("lerobot");
    let shape = [dataset.size.height, dataset.size.width, 3];
    writeln!(to_peer, "{}", json!({"root": root, "videos": videos, "rate": rate, "shape": shape}))?;
    let index_of = |start: &Position| {
        let (video, frame) = dataset.frame_of(*start);
        dataset.videos[..video].iter().map(|video| video.frames).sum::<usize>() + frame
    };
    let mut buffers =
        [0; BUFFERS].map(|zero| vec![zero; BATCH * FRAMES * dataset.size.pixels() * 3]);

    println!("frames a second of CPU  playtrace  torchcodec      pyav  ratio");
    for stride in [1, 2] {
        let steps: Vec<usize> = (0..FRAMES).map(|frame| frame * stride).collect();
        let mut runs = [const { Vec::new() }; 3];
        for run in 0..RUNS {
            let starts = far_apart(&mixture, run);
            let indices: Vec<usize> = starts.iter().map(index_of).collect();
            for (backend, runs) in ["torchcodec", "pyav"].into_iter().zip(&mut runs[1..]) {
                let asked =
                    json!({"backend": backend, "steps": steps, "starts": indices, "batch": BATCH});
                writeln!(to_peer, "{asked}")?;
                runs.push(answers.next().context("LeRobot failed")?);
            }
            runs[0].push(frames_a_second(&dataset, &starts, stride, &mut buffers)?);
        }
        let [ours, torchcodec, pyav] = runs.map(|mut runs| {
            runs.sort_by(f64::total_cmp);
            runs[runs.len() / 2]
        });
        let ratio = ours / torchcodec.max(pyav);
        println!("{stride} steps apart{ours:>20.0}{torchcodec:>12.0}{pyav:>10.0}{ratio:>7.1}");
    }
    drop(to_peer);
    Ok(peer.wait().map(drop)?)
}

/// In a large corpus, the windows of a batch share no decoding. So here they may not either.
fn far_apart(mixture: &Mixture, run: u64) -> Vec<Position> {
    let mut starts: Vec<Position> = Vec::new();
    for place in run << 20..(run + 1) << 20 {
        let start = mixture.draw(place, StdRng::seed_from_u64).start;
        let is_near = |it: &Position| {
            it.episode == start.episode && it.step.abs_diff(start.step) < 4 * FRAMES
        };
        if !starts[starts.len() / BATCH * BATCH..].iter().any(is_near) {
            starts.push(start);
        }
        if starts.len() == WINDOWS {
            return starts;
        }
    }
    panic!("the corpus is too short; give one of at least three minutes")
}

fn frames_a_second(
    dataset: &Dataset,
    starts: &[Position],
    stride: usize,
    buffers: &mut [Vec<u8>],
) -> Result<f64> {
    let cpu_seconds = || {
        let time = clock_gettime(ClockId::ProcessCPUTime);
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    let began = cpu_seconds();
    for (number, batch) in starts.chunks(BATCH).enumerate() {
        let steps = batch.iter().flat_map(|start| start.onward(FRAMES * stride).step_by(stride));
        let steps: Vec<Position> = steps.collect();
        dataset.write_pictures(&steps, dataset.size, &mut buffers[number % BUFFERS])?;
    }
    Ok((starts.len() * FRAMES) as f64 / (cpu_seconds() - began))
}

/// Lists the corpus's recordings over and over, under new ids. So their files are read from memory.
fn start_up(corpus: &Path, scratch: &Path) -> Result<()> {
    let mut manifest = Manifest::open(corpus)?;
    for file in manifest.files() {
        let copy = scratch.join(&file.path);
        fs_err::create_dir_all(copy.parent().context("it is in a folder")?)?;
        fs_err::copy(corpus.join(&file.path), copy)?;
    }
    let steps = HOURS * 3600 * manifest.recordings[0].rate.per_second() as u64;
    let count = steps.div_ceil(manifest.stats.steps) as usize * manifest.recordings.len();
    let renamed =
        |(number, entry): (usize, &Entry)| Entry { id: format!("{number:016x}"), ..entry.clone() };
    manifest.recordings =
        manifest.recordings.iter().cycle().take(count).enumerate().map(renamed).collect();
    manifest.write(scratch)?;
    drop(manifest);

    let began = Instant::now();
    let (_, mixture) = open(scratch, 2 * FRAMES)?;
    let seconds = began.elapsed().as_secs_f64();
    println!("{HOURS} hours, {count} recordings, {} windows: {seconds:.1} s", mixture.epoch);
    let status = fs_err::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter(|line| line.starts_with("VmHWM")).for_each(|line| println!("{line}"));
    Ok(())
}
