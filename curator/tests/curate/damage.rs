//! Whatever befalls a file that we parse, the result is a sound corpus or a named error.

use std::fs;

use playtrace_curator::Options;
use playtrace_schemas::{Size, progress::Collected};
use playtrace_testbed::write_recording;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::{Bench, lerobot, owamcap, owl, vpt};

/// Set `PLAYTRACE_SEEDS` for a longer search.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PLAYTRACE_SEEDS").map_or(25, |seeds| seeds.parse().unwrap())
}

fn damaged(clean: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut bytes) = (StdRng::seed_from_u64(seed), clean.to_vec());
    let at = random.random_range(0..bytes.len());
    let digit = bytes[at..].iter().position(u8::is_ascii_digit).map_or(at, |ahead| at + ahead);
    let end = bytes.len().min(at + random.random_range(1..40));
    match seed % 5 {
        0 => bytes.truncate(at),
        1 => bytes[at] = random.random(),
        2 => drop(bytes.drain(at..end)),
        3 => drop(bytes.splice(at..at, clean[at..end].iter().copied())),
        _ => drop(
            bytes.splice(
                digit..=digit,
                ["-1", "9e99", "99999999999999999999", "0", "999999"][random.random_range(0..5)]
                    .bytes(),
            ),
        ),
    }
    bytes
}

/// `attempt` verifies every corpus that it makes.
fn survives_damage_to(bench: &Bench, name: &str) {
    let clean = fs::read(bench.path(name)).unwrap();
    for seed in seeds() {
        bench.write(name, damaged(&clean, seed));
        let (report, _) =
            bench.attempt(&Options { size: Some(Size::new(16, 16)), ..bench.options("in") });
        let is_explained =
            |cause: &str| cause.contains("; ") && !cause.starts_with("reading it crashed");
        assert!(
            report.failed.iter().all(|failure| is_explained(&failure.cause)),
            "{name}, seed {seed}: {:?}",
            report.failed
        );
        drop(fs::remove_dir_all(bench.path("corpus")));
    }
    bench.write(name, clean);
}

#[test]
fn vpt() {
    let row = json!({"mouse.dx": 2, "mouse.buttons": [1], "keyboard.keys": ["key.keyboard.f3"], "stats": {"minecraft.drop:x": 1}});
    survives_damage_to(&vpt::with_log(vpt::log(&vec![row; 3])), &format!("in/{}.jsonl", vpt::NAME));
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
    ["in/inputs.csv", "in/metadata.json"]
        .into_iter()
        .for_each(|name| survives_damage_to(&bench, name));
}

#[test]
fn owamcap() {
    let bench = Bench::new();
    bench.write(
        "in/play.mcap",
        owamcap::mcap(owamcap::CURRENT, "screen.mkv", &[(60, "mouse/raw", json!({"last_x": 4}))]),
    );
    survives_damage_to(&bench, "in/play.mcap");
}

#[test]
fn lerobot() {
    let episodes = [vec![(vec![1.0, 0.5], vec![2.0]); 3]];
    let bench = lerobot::data_set("v2.1", &["yaw", "left_x"], &["health"], &episodes);
    for name in
        ["in/meta/info.json", "in/meta/episodes.jsonl", "in/data/chunk-000/episode_000000.parquet"]
    {
        survives_damage_to(&bench, name);
    }
    survives_damage_to(
        &lerobot::data_set("v3.0", &["yaw", "left_x"], &["health"], &episodes),
        "in/meta/episodes/chunk-000/file-000.parquet",
    );
}

#[test]
fn our_own_recordings() {
    let bench = Bench::new();
    write_recording(&bench.path("in"), "a", 1).unwrap();
    ["in/recording.json", "in/events/000000.arrows", "in/video/000000.mkv"]
        .into_iter()
        .for_each(|name| survives_damage_to(&bench, name));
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
            let options = Options {
                game: name.ends_with("toml").then(|| path.clone()),
                ..bench.options("in")
            };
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
