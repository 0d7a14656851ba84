//! Curates made-up OWAMcap files in each of the format's schemas, and its published samples.

use std::{collections::BTreeMap, io::Cursor};

use mcap::records::MessageHeader;
use playtrace_schemas::MILLISECOND_NS;
use playtrace_testbed::{Corpus, sample};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{Bench, joined, repairs, shown_frames, write_numbered_video};

const START_NS: i64 = 1_750_000_000_000_000_000;

type Reference = fn(&str, i64) -> Value;
pub const CURRENT: Reference = |name, pts| json!({"media_ref": {"uri": name, "pts_ns": pts}});

/// Makes a log of ten frames at 20 fps, and of `messages` timed in milliseconds from the first.
pub fn mcap(reference: Reference, video: &str, messages: &[(i64, &str, Value)]) -> Vec<u8> {
    let screen = |frame: i64| (50 * frame, "screen", reference(video, 50 * frame * MILLISECOND_NS));
    let mut all: Vec<_> = (0..10).map(screen).chain(messages.iter().cloned()).collect();
    all.sort_by_key(|(ms, ..)| *ms);
    let options = mcap::WriteOptions::new().compression(None).chunk_size(Some(400));
    let mut writer = options.create(Cursor::new(Vec::new())).unwrap();
    for (ms, topic, message) in all {
        let channel_id = writer.add_channel(0, topic, "json", &BTreeMap::new()).unwrap();
        let log_time = (START_NS + ms * MILLISECOND_NS) as u64;
        let header = MessageHeader { channel_id, sequence: 0, log_time, publish_time: log_time };
        writer.write_to_known_channel(&header, message.to_string().as_bytes()).unwrap();
    }
    writer.finish().unwrap();
    writer.into_inner().into_inner()
}

pub fn with_log(bytes: Vec<u8>) -> Bench {
    let bench = Bench::new();
    bench.write("in/play.mcap", bytes);
    write_numbered_video(&bench.path("in/screen.mkv"), 20, 10);
    bench
}

/// Returns moves of the mouse within half a second, each as its millisecond and its `dx`.
pub fn random_moves(seed: u64) -> Vec<(i64, i32)> {
    let mut random = StdRng::seed_from_u64(seed);
    (0..30).map(|_| (random.random_range(0..500), random.random_range(-99..99))).collect()
}

pub fn assert_moves_are_in_their_steps(corpus: &Corpus, moves: &[(i64, i32)], seed: u64) {
    let mut expected = [0.0; 10];
    moves.iter().for_each(|&(ms, dx)| expected[ms as usize / 50] += f64::from(dx));
    assert_eq!(corpus.column(|step| step.mouse_dx), expected, "seed {seed}");
}

fn click(button: &str) -> Value {
    json!({"event_type": "click", "x": 5, "y": 5, "button": button, "pressed": true})
}

#[test]
fn every_schema_gives_the_same_steps_and_a_click_on_two_topics_counts_once() {
    let old_raw = json!({"dx": 7, "dy": -1, "button_data": 1});
    let new_raw = json!({"last_x": 7, "last_y": -1, "button_flags": 1});
    let flat: Reference = |name, pts| json!({"path": name, "pts": pts});
    let shaped: Reference =
        |name, pts| json!({"path": name, "pts": pts, "original_shape": [64, 36]});
    let typed: Reference =
        |name, pts| json!({"media_ref": {"type": "external_video", "path": name, "pts_ns": pts}});
    let schemas = [
        (flat, "C:\\Users\\x\\screen.mkv", "pressed_vk_list", &old_raw),
        (shaped, "screen.mkv", "buttons", &old_raw),
        (typed, "screen.mkv", "buttons", &old_raw),
        (CURRENT, "screen.mkv", "buttons", &new_raw),
    ];
    for (reference, video, held, raw) in schemas {
        let key = |event_type| json!({"event_type": event_type, "vk": 87});
        let messages = [
            (1, "keyboard/state", json!({held: [16, 160]})),
            (60, "keyboard", key("press")),
            (110, "keyboard", key("press")),
            (120, "keyboard", key("release")),
            (160, "mouse/raw", raw.clone()),
            (160, "mouse", click("left")),
            (170, "mouse", json!({"event_type": "move", "x": 900, "y": 5})),
            (210, "window", json!({"title": "private"})),
        ];
        let bench = with_log(mcap(reference, video, &messages));
        let corpus = bench.curate();
        assert_eq!(shown_frames(&corpus), (0..10).collect::<Vec<_>>());
        let pressed = joined(&corpus, |step| &step.pressed);
        assert_eq!(pressed[..5], ["ShiftLeft", "KeyW", "", "left", ""]);
        assert_eq!((corpus.steps[3].mouse_dx, corpus.sum(|step| step.mouse_dx)), (7.0, 7.0));
        assert_eq!(repairs(&corpus), "");
    }
}

#[test]
fn a_video_outside_the_folder_is_never_read() {
    for name in ["../secret.mkv", "https://example.com/secret.mkv", "ABSOLUTE"] {
        let bench = Bench::new();
        write_numbered_video(&bench.path("secret.mkv"), 20, 10);
        let name = name.replace("ABSOLUTE", &bench.path("secret.mkv").display().to_string());
        bench.write("in/play.mcap", mcap(CURRENT, &name, &[]));
        assert!(bench.refusal().contains("outside its folder"), "{name}");
    }
}

#[test]
fn a_log_that_is_cut_off_keeps_its_whole_messages() {
    let whole = mcap(CURRENT, "screen.mkv", &[]);
    let corpus = with_log(whole[..whole.len() / 3].into()).curate();
    assert!((1..10).contains(&corpus.steps.len()) && repairs(&corpus) == "cut_off=1");
}

#[test]
fn any_log_puts_each_move_in_its_own_step() {
    for seed in 0..10 {
        let moves = random_moves(seed);
        let messages: Vec<_> =
            moves.iter().map(|&(ms, dx)| (ms, "mouse/raw", json!({"last_x": dx}))).collect();
        let corpus = with_log(mcap(CURRENT, "screen.mkv", &messages)).curate();
        assert_moves_are_in_their_steps(&corpus, &moves, seed);
    }
}

#[test]
fn a_topic_or_an_event_that_is_not_understood_is_named() {
    let messages = [
        (60, "gamepad", json!({"button": 1})),
        (70, "mouse", click("x3")),
        (80, "keyboard", json!({"event_type": "hold", "vk": 87})),
        (90, "mouse/raw", json!({"delta": [3, 0]})),
        (110, "mouse/raw", json!({"dx": 5, "dy": 0})),
        (120, "mouse/raw", json!({"dx": 40_000, "dy": 31_000})),
    ];
    let bench = with_log(mcap(CURRENT, "screen.mkv", &messages));
    let (_, said) = bench.attempt(&bench.options("in"));
    let names = "4 (keyboard hold, mouse click x3, mouse/raw with no last_x or dx, topic gamepad)";
    assert!(said.contains(names) && said.contains("positions in place of motion"), "{said}");
    assert_eq!(bench.corpus().sum(|step| step.mouse_dx), 5.0);
}

#[test]
#[ignore = "needs PLAYTRACE_SAMPLES"]
fn the_published_samples_curate_with_their_pictures_and_without_the_stop_shortcut() {
    let samples = sample("owamcap").unwrap();
    let bench = Bench::new();
    // Their players type, and the search for passwords would leave that out.
    let profile = bench.write("desktop.toml", "name = 'unknown'\ndetect_typing = false");
    let game = Some(profile.display().to_string());
    let corpus = bench.curate_with(&playtrace_curator::Options { game, ..bench.options(samples) });
    assert_eq!((corpus.episodes.len(), corpus.steps.len()), (3, 373));
    assert_eq!(corpus.pictures().unwrap().len(), 168);
    assert!(corpus.steps.iter().all(|step| !step.keys.contains(&"KeyC".into())));
}
