//! However an input is damaged, its steps are the clean file's, or else the user is told.

use std::{fs, io::Write};

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use playtrace_curator::{Failure, Options};
use playtrace_schemas::{Size, corpus::Step};
use playtrace_testbed::write_recording;
use playtrace_util::progress::Collected;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{Bench, lerobot, owamcap, owl, vpt};

/// Set `PLAYTRACE_SEEDS` for a longer search.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PLAYTRACE_SEEDS").map_or(25, |seeds| seeds.parse().unwrap())
}

fn damaged(clean: &[u8], seed: u64) -> Vec<u8> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut bytes = clean.to_vec();
    let at = random.random_range(0..bytes.len());
    let digit = bytes[at..].iter().position(u8::is_ascii_digit).map_or(at, |ahead| at + ahead);
    let end = bytes.len().min(at + random.random_range(1..40));
    match seed % 5 {
        0 => bytes.truncate(at),
        1 => bytes[at] = random.random(),
        2 => drop(bytes.drain(at..end)),
        3 => drop(bytes.splice(at..at, clean[at..end].iter().copied())),
        _ => {
            let numbers = ["-1", "9e99", "99999999999999999999", "0", "999999"];
            bytes.splice(digit..=digit, numbers[random.random_range(0..5)].bytes());
        }
    }
    bytes
}

/// Parses a file plainly, and gives `None` if that shows damage or a cut.
///
/// A file with no checksum can be damaged into another valid one, whose steps may then differ.
type Parser = fn(&[u8]) -> Option<Vec<Value>>;

const HAS_CHECKSUM: Parser = |_| None;

fn json_values(bytes: &[u8]) -> Option<Vec<Value>> {
    let text = String::from_utf8_lossy(bytes);
    serde_json::Deserializer::from_str(&text).into_iter().map(Result::ok).collect()
}

fn owl_rows(bytes: &[u8]) -> Option<Vec<Value>> {
    let row = |line: &str| {
        let [time, event, arguments] = line.splitn(3, ',').collect::<Vec<_>>()[..] else {
            return None;
        };
        let arguments: Value = serde_json::from_str(arguments.trim_matches('"')).ok()?;
        Some(json!([time.parse::<f64>().ok()?, event, arguments]))
    };
    let rows: Vec<Value> =
        String::from_utf8_lossy(bytes).lines().skip(1).map(row).collect::<Option<_>>()?;
    (rows.last()?[1] == "END").then_some(rows)
}

fn parquet_rows(bytes: &[u8]) -> Option<Vec<Value>> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let batches = ParquetRecordBatchReaderBuilder::try_new(file).ok()?.build().ok()?;
    batches.map(|batch| serde_arrow::from_record_batch(&batch.ok()?).ok()).collect()
}

/// The file must be named, by the cause or as the input, and the last clause must say what to do.
fn explains(failure: &Failure, name: &str) -> bool {
    const REMEDIES: [&str; 11] = [
        "fetch", "copy", "check", "restore", "mend", "convert", "rename", "upgrade", "give",
        "make", "store",
    ];
    let file = name.rsplit('/').next().unwrap();
    let mut clauses = failure.cause.split("; ").skip(1);
    (failure.input.ends_with(file) || failure.cause.contains(file))
        && clauses.any(|clause| REMEDIES.iter().any(|verb| clause.starts_with(verb)))
        && !failure.cause.starts_with("reading it crashed")
}

/// Returns what the source gave each step, without the ids and labels that curation adds.
fn logged(bench: &Bench) -> Vec<Step> {
    let logged = |step: &Step| Step {
        episode_id: String::new(),
        flags: Vec::new(),
        mode_confidence: 0.0,
        mode_source: None,
        ..step.clone()
    };
    bench.corpus().column(logged)
}

/// `attempt` also verifies every corpus that it makes.
fn survives_damage_to(bench: &Bench, name: &str, parse: Parser) {
    let curate = |bytes: &[u8]| {
        bench.write(name, bytes);
        drop(fs::remove_dir_all(bench.path("corpus")));
        bench.attempt(&Options { size: Some(Size::new(16, 16)), ..bench.options("in") })
    };
    let clean = fs::read(bench.path(name)).unwrap();
    let (_, usual_messages) = curate(&clean);
    let clean_steps = logged(bench);
    let mut faults = Vec::new();
    for seed in seeds() {
        let bytes = damaged(&clean, seed);
        let (report, messages) = curate(&bytes);
        // A damaged path or name in info.json shows as a fault of the file that it leads to.
        let is_explained = |failure: &&Failure| {
            explains(failure, name) || name.ends_with("info.json") && explains(failure, ".parquet")
        };
        let unexplained = report.failed.iter().filter(|failure| !is_explained(failure));
        faults.extend(unexplained.map(|failure| format!("seed {seed}: {}", failure.cause)));
        let is_silent = report.failed.is_empty() && messages == usual_messages;
        let is_another_file =
            || parse(&bytes).is_some_and(|content| Some(content) != parse(&clean));
        if is_silent && logged(bench) != clean_steps && !is_another_file() {
            faults.push(format!("seed {seed}: other steps, in silence"));
        }
    }
    assert!(faults.is_empty(), "{name}:\n{}", faults.join("\n"));
    bench.write(name, clean);
}

#[test]
fn vpt() {
    let row = json!({"mouse.dx": 2, "mouse.buttons": [1], "keyboard.keys": ["key.keyboard.f3"], "stats": {"minecraft.drop:x": 1}});
    let bench = vpt::with_log(vpt::log(&vec![row; 3]));
    survives_damage_to(&bench, &format!("in/{}.jsonl", vpt::NAME), json_values);
}

#[test]
fn owl_control() {
    let bench = Bench::new();
    let events = [
        (60, "MOUSE_MOVE", "[3,-2]"),
        (110, "KEYBOARD", "[87,false]"),
        (210, "SCROLL", "[120]"),
        (250, "GAMEPAD_AXIS", "[4,0.5,0]"),
    ];
    bench.write("in/inputs.csv", owl::log(&events));
    bench.write("in/metadata.json", owl::METADATA);
    survives_damage_to(&bench, "in/inputs.csv", owl_rows);
    survives_damage_to(&bench, "in/metadata.json", json_values);
}

#[test]
fn owamcap() {
    let bench = Bench::new();
    let moves = [(60, "mouse/raw", json!({"last_x": 4}))];
    bench.write("in/play.mcap", owamcap::mcap(owamcap::CURRENT, "screen.mkv", &moves));
    survives_damage_to(&bench, "in/play.mcap", HAS_CHECKSUM);
}

#[test]
fn lerobot() {
    let episodes = [vec![(vec![1.0, 0.5], vec![2.0]); 3]];
    let bench = lerobot::data_set("v2.1", &["yaw", "left_x"], &["health"], &episodes);
    survives_damage_to(&bench, "in/meta/info.json", json_values);
    survives_damage_to(&bench, "in/meta/episodes.jsonl", json_values);
    survives_damage_to(&bench, "in/data/chunk-000/episode_000000.parquet", parquet_rows);
    let bench = lerobot::data_set("v3.0", &["yaw", "left_x"], &["health"], &episodes);
    survives_damage_to(&bench, "in/meta/episodes/chunk-000/file-000.parquet", parquet_rows);
}

#[test]
fn our_own_recordings() {
    let bench = Bench::new();
    write_recording(&bench.path("in"), "a", 1).unwrap();
    survives_damage_to(&bench, "in/recording.json", json_values);
    survives_damage_to(&bench, "in/events/000000.arrows", HAS_CHECKSUM);
    survives_damage_to(&bench, "in/video/000000.mkv", HAS_CHECKSUM);
}

#[test]
fn profiles_and_corrections() {
    let bench = vpt::with_log(vpt::log(&[json!({"mouse.dx": 2})]));
    bench.curate();
    let correction = json!({"version": 1, "recording_id": vpt::NAME, "start_ns": 0, "end_ns": 50, "mode": "gui", "task": "x"}).to_string();
    let profile = include_str!("../../../schemas/profiles/minecraft.toml");
    for (name, clean) in [("team.toml", profile), ("corpus/corrections/mine.jsonl", &correction)] {
        for seed in seeds() {
            let path = bench.write(name, damaged(clean.as_bytes(), seed)).display().to_string();
            let game = name.ends_with("toml").then(|| path.clone());
            let options = Options { game, ..bench.options("in") };
            match playtrace_curator::curate(&options, &Collected::default()) {
                Ok(report) => {
                    assert_eq!((report.failed.len(), &*bench.faults()), (0, ""), "seed {seed}")
                }
                Err(error) => {
                    assert!(format!("{error:#}").contains(&path), "seed {seed}: {error:#}")
                }
            }
        }
    }
}
