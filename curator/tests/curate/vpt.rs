//! Tests each quirk of VPT's recordings, on logs that are made up here.

use std::fs;

use playtrace_curator::Options;
use playtrace_schemas::{Mode, Rate, Size};
use playtrace_testbed::Corpus;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    Bench, actions, filter_video, joined, ordinary_variants, repairs, shown_frames,
    write_numbered_video,
};

pub const NAME: &str = "two-part-alias-0123456789ab-20220401-120000";

/// Makes a log in which each row is an idle one with some changes.
pub fn log(changes: &[Value]) -> String {
    let line = |(index, changes): (usize, &Value)| {
        let mut row = json!({
            "mouse": {"x": 640.0, "y": 360.0, "dx": 0.0, "dy": 0.0, "dwheel": 0.0, "buttons": [], "newButtons": []},
            "keyboard": {"keys": [], "newKeys": [], "chars": "secret"},
            "isGuiOpen": false, "hotbar": 3, "milli": 1_650_000_000_000 + 50 * index,
        });
        for (name, value) in changes.as_object().unwrap() {
            match name.split_once('.') {
                Some((device, field)) => row[device][field] = value.clone(),
                None => row[name] = value.clone(),
            }
        }
        format!("{row}\n")
    };
    changes.iter().enumerate().map(line).collect()
}

pub fn with_log(bytes: impl AsRef<[u8]>) -> Bench {
    let bench = Bench::new();
    bench.write(&format!("in/{NAME}.jsonl"), bytes);
    bench
}

fn with_video(rows: &[Value], frames: u8) -> Bench {
    let bench = with_log(log(rows));
    write_numbered_video(&bench.path(&format!("in/{NAME}.mp4")), 20, frames);
    bench
}

fn curated(rows: &[Value]) -> Corpus {
    with_log(log(rows)).curate()
}

#[test]
fn rows_pair_with_frames_by_index_and_only_the_common_prefix_is_kept() {
    for (frames, steps, repaired) in
        [(11, 10, ""), (10, 10, ""), (14, 10, "frame_without_row=3"), (6, 6, "row_without_frame=4")]
    {
        let bench = with_video(&vec![json!({}); 10], frames);
        let corpus = bench.curate();
        assert_eq!((shown_frames(&corpus), &*repairs(&corpus)), ((0..steps).collect(), repaired));
        let episode = &corpus.episodes[0];
        assert_eq!([&episode.recording_id, &episode.tester], [NAME, "two-part-alias"]);
        assert_eq!(episode.game, "minecraft");
    }
}

#[test]
fn a_pause_ends_the_episode_and_a_slow_tick_does_not() {
    let bench = with_video(&[0, 50, 900, 8698, 8748].map(|milli| json!({"milli": milli})), 6);
    let corpus = bench.curate();
    let episodes: Vec<_> =
        corpus.episodes.iter().map(|episode| (episode.steps, episode.video_start)).collect();
    assert_eq!(episodes, [(3, Some(0)), (2, Some(3))]);
    assert_eq!(shown_frames(&corpus)[3], 3);
}

#[test]
fn another_rate_keeps_the_motion_and_the_pairing() {
    let bench = with_video(&vec![json!({"mouse.dx": 1.5}); 10], 11);
    let corpus = bench.curate_with(&Options { rate: Some(Rate::hz(10)), ..bench.options("in") });
    assert_eq!(corpus.column(|step| step.mouse_dx), [3.0; 5]);
    assert_eq!(shown_frames(&corpus), [0, 2, 4, 6, 8]);
}

#[test]
fn small_turns_keep_their_fractions_and_a_gui_turns_nothing() {
    let corpus = curated(&[
        json!({"mouse.dx": 37.5, "mouse.dy": -2.0}),
        json!({"mouse.dx": 4.0, "isGuiOpen": true}),
    ]);
    let turns = corpus.column(|step| (step.mouse_dx, step.yaw_deg, step.pitch_deg));
    assert_eq!(turns, [(37.5, Some(5.625), Some(-0.3)), (4.0, Some(0.0), Some(0.0))]);
    assert_eq!(corpus.column(|step| step.mode.unwrap()), [Mode::Gameplay, Mode::Gui]);
    assert!(corpus.steps.iter().all(|step| step.mode_source.as_deref() == Some("engine")));
}

#[test]
fn a_stuck_attack_is_removed_until_the_next_click_and_two_clicks_are_two() {
    let click = json!({"mouse.buttons": [0], "mouse.newButtons": [0]});
    let held = json!({"mouse.buttons": [0, 1]});
    let corpus = curated(&[click.clone(), held.clone(), click.clone(), click, held, json!({})]);
    assert_eq!(joined(&corpus, |s| &s.buttons), ["", "right", "left", "left", "left+right", ""]);
    assert_eq!(joined(&corpus, |s| &s.pressed), ["", "right", "left", "left", "right", ""]);
    assert_eq!(joined(&corpus, |s| &s.released), ["", "right", "left", "", "left+right", ""]);
    assert!(repairs(&corpus).contains("stuck_attack=2"));
}

#[test]
fn a_change_of_slot_belongs_to_the_row_before_it_shows() {
    let corpus = curated(&[json!({}), json!({"mouse.dwheel": -1.0}), json!({"hotbar": 4})]);
    assert_eq!(actions(&corpus), ["", "hotbar.5", ""]);
    assert_eq!(corpus.column(|step| step.wheel), [0.0, -1.0, 0.0]);
    assert_eq!(corpus.column(|step| step.state.as_ref().unwrap()[2].unwrap()), [3.0, 3.0, 4.0]);
}

#[test]
fn auto_repeat_is_no_press_and_escape_closes_a_gui() {
    let w = json!({"keyboard.keys": ["key.keyboard.w"], "keyboard.newKeys": ["key.keyboard.w"]});
    let escape = |gui| json!({"keyboard.keys": ["key.keyboard.escape"], "isGuiOpen": gui});
    let corpus = curated(&[w.clone(), w, escape(false), escape(true)]);
    assert_eq!(joined(&corpus, |step| &step.pressed), ["KeyW", "", "Escape", ""]);
    assert_eq!(actions(&corpus), ["forward", "forward", "ESC", "inventory"]);
}

#[test]
fn null_rows_are_flagged_and_kept() {
    let unbound = json!({"keyboard.keys": ["scancode.0"]});
    let rows = [unbound, json!({"mouse.dwheel": 1.0}), json!({"mouse": null, "keyboard": null})];
    let corpus = with_video(&rows, 4).curate();
    assert_eq!(joined(&corpus, |step| &step.flags), ["idle", "", "idle+missing_input"]);
}

#[test]
fn the_cursor_is_drawn_once_in_gui_frames_from_the_offset_that_holds_in_fullscreen() {
    let in_window = json!({"isGuiOpen": true, "mouse.x": 320.0, "mouse.y": 180.0});
    let fullscreen = json!({"isGuiOpen": true, "mouse.x": 1280.0, "mouse.scaledX": 160.0, "mouse.scaledY": 0.0, "mouse.dx": 64.0});
    let bench = with_video(&[json!({}), in_window, fullscreen], 4);
    let corpus =
        bench.curate_with(&Options { size: Some(Size::new(640, 360)), ..bench.options("in") });
    assert_eq!(corpus.column(|step| step.cursor_x), [None, Some(0.25), Some(0.75)]);
    assert_eq!(corpus.column(|step| step.cursor_dx), [None, Some(0.0), Some(0.1)]);
    let corners = [None, Some((160, 90)), Some((480, 180))];
    for (picture, corner) in corpus.pictures().unwrap().iter().zip(corners) {
        let white = Vec::from_iter((0..640 * 360).filter(|pixel| picture[pixel * 3] > 160));
        let first = white.first().map(|pixel| (pixel % 640, pixel / 640));
        assert_eq!(first, corner.map(|(x, y)| (x + 1, y + 2)));
        assert!(white.len() < 16 * 16 / 2);
    }
}

#[test]
fn gui_motion_is_rescaled_for_the_versions_that_need_it() {
    for (version, factor) in [("5.7", 0.5), ("6.8", 2.0), ("6.13", 1.0)] {
        let bench = Bench::new();
        let rows = [json!({"mouse.dx": 8.0}), json!({"mouse.dx": 8.0, "isGuiOpen": true})];
        bench.write(&format!("in/{version}/{NAME}.jsonl"), log(&rows));
        assert_eq!(bench.curate().column(|step| step.mouse_dx), [8.0, 8.0 * factor]);
    }
}

#[test]
fn a_stripped_log_under_any_name_is_found_and_kept_without_pictures() {
    let bench = Bench::new();
    bench.write("in/mine.JSONL", r#"{"mouse":{"dx":2},"keyboard":{"keys":[]},"isGuiOpen":true}"#);
    bench.write("in/metrics.jsonl", r#"{"loss":1}"#);
    let corpus = bench.curate();
    let step = &corpus.steps[0];
    assert_eq!((&corpus.episodes[0].video, corpus.episodes[0].video_start), (&None, None));
    assert_eq!((step.frame_t_ns, &step.state), (None, &None));
    assert_eq!((step.mouse_dx, step.flags.join("+")), (2.0, "no_picture".into()));
}

#[test]
fn ordinary_variants_of_a_log_give_the_clean_result() {
    let clean = log(&[
        json!({"mouse.dx": 0.1}),
        json!({"keyboard.keys": ["key.keyboard.e"]}),
        json!({"isGuiOpen": true}),
    ]);
    let variants = ordinary_variants(&clean, "secret");
    let expected = with_log(&clean).curate().steps;
    for (index, variant) in variants.iter().enumerate() {
        assert_eq!(with_log(variant).curate().steps, expected, "variant {index}");
    }
}

#[test]
fn losses_are_reported_and_what_cannot_be_paired_is_refused() {
    let rows = log(&[json!({}), json!({})]);
    let bench = with_log(&rows[..rows.len() - 9]);
    assert!(bench.attempt(&bench.options("in")).1.contains("torn lines left out: 1"));

    let unindexed = with_video(&[json!({})], 2);
    let video = unindexed.path(&format!("in/{NAME}.mp4"));
    let bytes = fs::read(&video).unwrap();
    let index_start = bytes.windows(4).position(|name| name == b"moov").unwrap() - 4;
    fs::write(&video, &bytes[..index_start]).unwrap();
    for (bench, cause) in [
        (with_log(format!("{rows}garbage\n{rows}")), "line 3 is not a VPT row"),
        (with_log(""), "it is empty"),
        (with_log(log(&[json!({"mouse.dx": 1e200})])), "line 1 moves the mouse further"),
        (unindexed, ".mp4 is cut off"),
    ] {
        let failure = bench.attempt(&bench.options("in")).0.failed.remove(0);
        assert!(failure.input.contains(NAME) && failure.cause.contains(cause), "{failure:?}");
    }
}

#[test]
fn a_renamed_copy_counts_once_and_one_without_video_replaces_nothing() {
    let bench = with_video(&[json!({"mouse.dx": 1.0}), json!({})], 3);
    let original = bench.path(&format!("in/{NAME}.jsonl"));
    fs::create_dir(bench.path("in/a")).unwrap();
    for name in [format!("{NAME} (1)"), "renamed".into()] {
        fs::copy(&original, bench.path(&format!("in/a/{name}.jsonl"))).unwrap();
    }
    for input in ["in", "in/a"] {
        let (_, messages) = bench.attempt(&bench.options(input));
        assert!(messages.contains("renamed.jsonl is a copy of"), "{messages}");
        let corpus = bench.corpus();
        assert_eq!((&*corpus.episodes[0].recording_id, corpus.steps.len()), (NAME, 2));
        assert_eq!(corpus.pictures().unwrap().len(), 2);
    }
}

#[test]
fn any_log_keeps_its_motion_and_keys_in_any_ordinary_form() {
    for seed in 0..20 {
        let mut random = StdRng::seed_from_u64(seed);
        let rows: Vec<(i32, bool)> = (0..random.random_range(1..40))
            .map(|_| (random.random_range(-400..400), random.random()))
            .collect();
        let row = |&(quarters, is_down): &(i32, bool)| json!({"mouse.dx": f64::from(quarters) / 4.0, "keyboard.keys": Vec::from_iter(is_down.then_some("key.keyboard.w"))});
        let clean = log(&rows.iter().map(row).collect::<Vec<_>>());
        let corpus = with_log(&ordinary_variants(&clean, "secret")[seed as usize % 10]).curate();
        let read = corpus.column(|step| ((step.mouse_dx * 4.0) as i32, step.keys == ["KeyW"]));
        assert_eq!(read, rows, "seed {seed}");
    }
}

#[test]
fn a_dropped_frame_costs_its_own_row_and_uneven_times_cost_none() {
    let rows: Vec<Value> = (0..12).map(|row| json!({"mouse.dx": row})).collect();
    let late_from_the_fifth = "setpts=(N+gte(N\\,5))/20/TB";
    for (filter, lost) in [
        ("select=not(eq(n\\,5))", Some(5)),
        ("select=not(eq(n\\,0))", Some(0)),
        (late_from_the_fifth, None),
        ("fps=60", None),
        ("fps=30", None),
    ] {
        let bench = with_video(&rows, 13);
        filter_video(&bench.path(&format!("in/{NAME}.mp4")), filter);
        let corpus = bench.curate();
        let expected: Vec<usize> = (0..12).filter(|&row| Some(row) != lost).collect();
        assert_eq!(corpus.column(|step| step.mouse_dx as usize), expected);
        assert_eq!(shown_frames(&corpus), expected);
    }
}

#[test]
fn at_no_rate_does_the_pointers_travel_turn_the_camera() {
    let row =
        |row: usize| json!({"isGuiOpen": row >= 21, "mouse.dx": if row == 21 { 100 } else { 0 }});
    let bench = with_log(log(&(0..40).map(row).collect::<Vec<_>>()));
    for rate in [20, 10, 7, 30] {
        let corpus =
            bench.curate_with(&Options { rate: Some(Rate::hz(rate)), ..bench.options("in") });
        let travel = corpus.sum(|step| step.cursor_dx.unwrap_or(0.0)) * 640.0;
        let turn = corpus.sum(|step| step.yaw_deg.unwrap());
        assert_eq!((turn, travel.round()), (0.0, 100.0), "{rate}");
    }
}

#[test]
fn rows_that_the_log_has_lost_end_the_episode_and_shift_no_frame() {
    let ticks = [0, 1, 2, 5, 6, 7];
    let bench = with_video(&ticks.map(|tick| json!({"tick": tick})), 9);
    let corpus = bench.curate();
    assert_eq!((shown_frames(&corpus), corpus.episodes.len()), (ticks.into(), 2));
    assert_eq!(repairs(&corpus), "frame_without_row=2 tick_gap=1");
}
