//! Times searches in a corpus of many hours, which is generated from a small real one.
//!
//! The generated recordings have an index of the real size, made of the real key frames with noise.
//! They share their steps, and have no evidence. The screenshot's game is only in copies of a real
//! recording, so that the best candidates have real evidence, and as much as a search ever reads.

use std::{
    collections::HashMap,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use arrow_schema::{DataType, Field};
use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{Entry, Episode, IndexPart, LiveFile, Manifest, Step, Table, read_table, required},
    document::Document,
};
use playtrace_testbed::{Corpus, copy_folder};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde::{Deserialize, Serialize};

use crate::{
    curator::footage::ffmpeg,
    studio::write_table,
    support::{RUNS, median, megabytes, playtrace_executable},
};

/// These follow `curator/src/search/key_frames.rs`.
const INDEX: &str = "key-frames";
const KEY_FRAME_BYTES: usize = 168;
const SECONDS_PER_KEY_FRAME: u64 = 3;
const PART_STEPS: u64 = 2_000_000;

const COPIES: usize = 40;
const TASK: &str = "explore the level";

#[derive(Serialize, Deserialize)]
struct IndexRow {
    evidence: String,
    #[serde(with = "serde_bytes")]
    data: Vec<u8>,
}

impl Table for IndexRow {
    fn fields() -> Vec<Field> {
        vec![required("evidence", DataType::Utf8), required("data", DataType::Binary)]
    }
}

/// Generates the corpus `out`, unless it exists, and times each kind of search in it.
pub fn measure(seed: &Path, hours: u64, out: &Path) -> Result<()> {
    let real = Corpus::read(seed)?;
    ensure!(real.manifest.recordings.len() > 1, "give a corpus of several games");
    if !out.exists() {
        copy_folder(seed, out)?;
        generate(&real, hours, out)?;
    }
    let first = &real.manifest.recordings[0];
    let video = first.video.as_ref().context("the corpus has no video")?.path_in(seed)?;
    let scratch = tempfile::tempdir()?;
    let screenshot = scratch.path().join("screenshot.png");
    ffmpeg(&video, "-ss 5 -frames:v 1 -vf scale=1440:1080,pad=1920:1080:-1:-1", &screenshot)?;

    let parts = Manifest::open(out)?.indexes.remove(INDEX).unwrap_or_default().parts;
    let size = |part: &IndexPart| Ok(fs_err::metadata(part.file.path_in(out)?)?.len());
    let bytes = parts.iter().map(size).sum::<Result<u64>>()?;
    println!("the index has {:.0} MB in {} parts", bytes as f64 / 1e6, parts.len());
    let (screenshot, episode) = (screenshot.to_string_lossy(), first.episode_id(0));
    let searches: [(&str, &[&str]); 5] = [
        ("a screenshot", &["--image", &screenshot]),
        ("a screenshot, by mode", &["--image", &screenshot, "--mode", "gameplay"]),
        ("like a step", &["--like", &episode, "--step", "100"]),
        ("words in tasks", &["--text", "explore", "--pictures", "0"]),
        ("rare", &["--rare"]),
    ];
    for (label, arguments) in searches {
        let runs: Vec<_> = (0..RUNS).map(|_| time(out, arguments)).collect::<Result<_>>()?;
        let [seconds, peak] = [0, 1].map(|figure| median(runs.iter().map(|run| run[figure])));
        println!("{label:24}{seconds:.2} s  {peak:.0} MB");
    }
    Ok(())
}

/// Returns the seconds and the peak megabytes of one search.
fn time(corpus: &Path, arguments: &[&str]) -> Result<[f64; 2]> {
    let mut command = Command::new(playtrace_executable()?);
    command.arg("search").arg(corpus).args(arguments).stdout(Stdio::null());
    let started = Instant::now();
    let mut child = command.spawn()?;
    let mut peak = 0.0;
    while child.try_wait()?.is_none() {
        peak = megabytes(child.id(), "VmHWM:").unwrap_or(peak);
        thread::sleep(Duration::from_millis(4));
    }
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok([started.elapsed().as_secs_f64(), peak])
}

/// Half of the hours are in recordings of an hour, and half in ones of five minutes.
fn generate(real: &Corpus, hours: u64, out: &Path) -> Result<()> {
    let mut manifest = real.manifest.clone();
    let first = &real.manifest.recordings[0];
    let key_frames = other_games_key_frames(&manifest, first, out)?;
    let second = first.rate.per_second() as u64;
    let lengths =
        [vec![3600; hours as usize / 2], vec![300; 12 * hours.div_ceil(2) as usize]].concat();
    let mut tables = HashMap::new();
    for seconds in [3600, 300] {
        let numbered = real.steps.iter().cycle().zip(0..(seconds * second) as u32);
        let steps = numbered.map(|(row, step)| Step { step, ..row.clone() });
        tables.insert(seconds, write_table(out, format!("steps/{seconds}.parquet"), steps)?);
    }

    let with_episode = |id: String, mut entry: Entry| {
        entry.id = id;
        entry.stats.episodes = 1;
        let episode = Episode {
            episode_id: entry.episode_id(0),
            task: entry.task.clone(),
            steps: entry.stats.steps as u32,
            ..real.episodes[0].clone()
        };
        entry.episodes = write_table(out, format!("episodes/{}.parquet", entry.id), [episode])?;
        anyhow::Ok(entry)
    };
    for number in 0..COPIES {
        manifest.recordings.push(with_episode(format!("copy-{number}"), first.clone())?);
    }
    let mut random = StdRng::seed_from_u64(0);
    let parts = &mut manifest.indexes.get_mut(INDEX).context("the corpus has no index")?.parts;
    let mut rows = Vec::new();
    let mut part_steps = 0;
    for (number, &seconds) in lengths.iter().enumerate() {
        let id = format!("generated-{number:06}");
        let sha256 = sha256_of(id.as_bytes());
        let mut entry = Entry {
            game: "generated".into(),
            task: TASK.into(),
            steps: tables[&seconds].clone(),
            evidence: Some(LiveFile {
                path: format!("evidence/{id}.parquet"),
                sha256: sha256.clone(),
            }),
            screens: Vec::new(),
            ..first.clone()
        };
        entry.stats.steps = seconds * second;
        part_steps += entry.stats.steps;
        manifest.recordings.push(with_episode(id, entry)?);
        let starts = (0..seconds * second).step_by((SECONDS_PER_KEY_FRAME * second) as usize);
        let data = starts.flat_map(|row| noisy_key_frame(&key_frames, row as u32, &mut random));
        rows.push(IndexRow { evidence: sha256, data: data.collect() });
        if part_steps >= PART_STEPS || number + 1 == lengths.len() {
            let file = write_table(out, format!("index/{number}.parquet"), rows.drain(..))?;
            parts.push(IndexPart { file, ..parts[0].clone() });
            part_steps = 0;
        }
    }
    manifest.recordings.sort_by(|a, b| a.id.cmp(&b.id));
    manifest.write(out)
}

fn other_games_key_frames(manifest: &Manifest, own: &Entry, corpus: &Path) -> Result<Vec<u8>> {
    let is_other =
        |row: &IndexRow| own.evidence.as_ref().is_none_or(|file| file.sha256 != row.evidence);
    let mut bytes = Vec::new();
    for file in manifest.indexes.get(INDEX).context("the corpus has no index")?.files() {
        read_table(&file.path_in(corpus)?, |row: IndexRow| {
            if is_other(&row) {
                bytes.extend(row.data);
            }
            Ok(())
        })?;
    }
    Ok(bytes)
}

/// With the noise, no two key frames are alike enough for the compression to find them.
fn noisy_key_frame(real: &[u8], row: u32, random: &mut StdRng) -> [u8; KEY_FRAME_BYTES] {
    let real = real.as_chunks().0;
    let mut frame: [u8; KEY_FRAME_BYTES] = real[random.random_range(0..real.len())];
    let mut noise = [0_u8; KEY_FRAME_BYTES];
    random.fill(&mut noise);
    for (byte, noise) in frame.iter_mut().zip(noise) {
        *byte = byte.saturating_add(noise % 8);
    }
    frame[..8].copy_from_slice(&[row.to_le_bytes(); 2].concat());
    frame
}
