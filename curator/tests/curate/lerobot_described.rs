//! LeRobot data sets are read as they describe themselves, and never by position.
//!
//! `scripts/test-lerobot` compares the same traits with LeRobot's own writer and loader.

use std::{fs, path::PathBuf};

use playtrace_curator::{Options, Report};
use playtrace_util::progress::Collected;
use serde_json::{Value, json};

use crate::{
    Bench, filter_video,
    lerobot::{CAMERA, data_set, edit_info, replace_in_info, write_table},
    shown_frames, write_numbered_video,
};

const ROWS: usize = 12;
const TASKS: [&str; 3] = ["chop a tree", "valid", "open the chest"];

/// A v3 data set of three episodes in one table and one video. A row's `mouse_dx` is its frame's number.
struct DataSet {
    rows: Vec<Value>,
    listing: Vec<Value>,
}

impl DataSet {
    fn new() -> Self {
        let row = |frame: usize| {
            json!({
                "action": [frame as f64, 0.0], "episode_index": frame / ROWS, "frame_index": frame % ROWS,
                "timestamp": (frame % ROWS) as f64 / 10.0, "task_index": 0,
            })
        };
        let listed = |episode: usize| {
            let video = |name: &str| format!("videos/{CAMERA}/{name}");
            json!({
                "episode_index": episode, "tasks": [TASKS[0]], "length": ROWS,
                "data/file_index": 0, video("file_index"): 0,
                video("from_timestamp"): (episode * ROWS) as f64 / 10.0,
                video("to_timestamp"): ((episode + 1) * ROWS) as f64 / 10.0,
            })
        };
        Self { rows: (0..3 * ROWS).map(row).collect(), listing: (0..3).map(listed).collect() }
    }

    fn write(&self) -> Bench {
        let bench = Bench::new();
        let action = json!({"dtype": "float32", "shape": [2], "names": ["mouse_dx", "KeyW"]});
        let info = json!({
            "codebase_version": "v3.0", "fps": 10, "data_path": "data/file-{file_index:03d}.parquet",
            "video_path": "videos/{video_key}/file-{file_index:03d}.mp4",
            "features": {"action": action, CAMERA: {"dtype": "video"}},
        });
        bench.write("in/meta/info.json", info.to_string());
        write_table(&bench.path("in/data/file-000.parquet"), &self.rows);
        write_table(&bench.path("in/meta/episodes/file-000.parquet"), &self.listing);
        let tasks =
            [2, 0, 1].map(|index| json!({"task_index": index, "__index_level_0__": TASKS[index]}));
        write_table(&bench.path("in/meta/tasks.parquet"), &tasks);
        write_numbered_video(&video_of(&bench, CAMERA), 10, 3 * ROWS as u8);
        bench
    }
}

fn video_of(bench: &Bench, camera: &str) -> PathBuf {
    bench.path(&format!("in/videos/{camera}/file-000.mp4"))
}

/// Curates, and checks that each step has its own frame. Returns the frames that are in no step.
fn lost_frames(bench: &Bench) -> (Vec<usize>, Report, String) {
    let (report, said) = bench.attempt(&bench.options("in"));
    let corpus = bench.corpus();
    let shown = shown_frames(&corpus);
    assert_eq!(shown, corpus.column(|step| step.mouse_dx as usize), "{said}");
    ((0..3 * ROWS).filter(|frame| !shown.contains(frame)).collect(), report, said)
}

#[track_caller]
fn assert_says(said: &str, parts: &[&str]) {
    let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
    assert!(said.lines().any(has_all), "no line has all of {parts:?}:\n{said}");
}

#[test]
fn rows_in_any_order_and_any_file_are_found_in_silence() {
    let mut set = DataSet::new();
    set.rows.sort_by_key(|row| std::cmp::Reverse(row["frame_index"].as_u64()));
    let elsewhere: Vec<Value> = set.rows.drain(..7).collect();
    let bench = set.write();
    write_table(&bench.path("in/data/file-001.parquet"), &elsewhere);
    let (lost, report, said) = lost_frames(&bench);
    assert_eq!((lost, report.curated, &*said), (vec![], 3, ""));
}

#[test]
fn filtered_rows_keep_their_frames_and_each_gap_ends_an_episode() {
    let filtered = [12, 13, 17, 18, 19, 30];
    let mut set = DataSet::new();
    set.rows.retain(|row| !filtered.contains(&(row["action"][0].as_f64().unwrap() as usize)));
    // Some tools number the remaining rows again, and some do not.
    set.rows[18..].iter_mut().zip(0..).skip(1).for_each(|(row, at)| row["frame_index"] = json!(at));
    let bench = set.write();
    let (lost, _, said) = lost_frames(&bench);
    assert_eq!((lost, bench.corpus().episodes.len()), (filtered.into(), 5));
    assert_says(&said, &["episode 1", "data/file-000.parquet lacks rows", "steps left out: 5"]);
}

#[test]
fn a_dropped_frame_costs_one_step_even_if_it_is_the_first() {
    for dropped in [0, 17, 23] {
        let bench = DataSet::new().write();
        filter_video(&video_of(&bench, CAMERA), &format!("select=not(eq(n\\,{dropped}))"));
        let (lost, _, said) = lost_frames(&bench);
        assert_eq!(lost, [dropped]);
        let episode = format!("episode {}", dropped / ROWS);
        assert_says(&said, &[&episode, "file-000.mp4", "rows left out: 1"]);
    }
}

#[test]
fn a_video_that_starts_late_pairs_from_its_first_frame() {
    let bench = DataSet::new().write();
    filter_video(&video_of(&bench, CAMERA), "setpts=PTS+0.2/TB");
    let (lost, _, said) = lost_frames(&bench);
    assert!(lost.is_empty());
    assert_says(&said, &["episode 2", "file-000.mp4 is at 0.200 s"]);
}

#[test]
fn a_rate_may_be_fractional_or_other_than_declared() {
    let cases = [
        (9.6, 9.6, "9.6 rows a second, and each is a step at 10 Hz"),
        (10.0, 9.5, "9.5 rows"),
        (20.0, 10.0, "at 10 Hz"),
    ];
    for (declared, actual, remark) in cases {
        let mut set = DataSet::new();
        let records = set.rows.iter_mut().chain(&mut set.listing);
        let times = records.flat_map(|record| record.as_object_mut().unwrap());
        for (_, time) in times.filter(|(name, _)| name.ends_with("timestamp")) {
            *time = json!(time.as_f64().unwrap() * 10.0 / actual);
        }
        let bench = set.write();
        edit_info(&bench, |info| info["fps"] = json!(declared));
        filter_video(&video_of(&bench, CAMERA), &format!("settb=1/9000,setpts=N/{actual}/TB"));
        let (lost, _, said) = lost_frames(&bench);
        let episodes = bench.corpus().episodes;
        assert!(lost.is_empty(), "{said}");
        assert_eq!((episodes.len(), episodes[0].rate.per_second()), (3, 10), "{said}");
        assert_says(&said, &[remark]);
    }
}

#[test]
fn timestamps_that_fit_no_frame_or_do_not_rise_give_way_to_numbers() {
    type Timing = fn(f64) -> f64;
    let timings: [(Timing, &str); 3] = [
        (|time| time + 0.1, "rows paired by number"),
        (|time| time * 1.08, "rows paired by number"),
        (|_| 0.0, "do not rise"),
    ];
    for (timing, remark) in timings {
        let mut set = DataSet::new();
        for row in &mut set.rows[ROWS..2 * ROWS] {
            row["timestamp"] = json!(timing(row["timestamp"].as_f64().unwrap()));
        }
        let (lost, _, said) = lost_frames(&set.write());
        assert!(lost.is_empty(), "{lost:?}");
        assert_says(&said, &["episode 1", remark]);
    }
}

#[test]
fn rows_never_take_the_frames_of_the_next_episode() {
    let mut set = DataSet::new();
    let beyond = json!({"action": [99.0, 0.0], "episode_index": 0, "frame_index": 12, "timestamp": 1.2, "task_index": 0});
    set.rows.insert(ROWS, beyond);
    let (lost, _, said) = lost_frames(&set.write());
    assert!(lost.is_empty());
    assert_says(&said, &["episode 0", "rows left out: 1"]);
}

#[test]
fn each_row_has_the_task_of_its_index_until_one_is_given_for_all() {
    let mut set = DataSet::new();
    set.listing.iter_mut().for_each(|listed| listed["tasks"] = json!(TASKS));
    set.rows[20..24].iter_mut().for_each(|row| row["task_index"] = json!(2));
    let bench = set.write();
    let tasks = || {
        let episodes = bench.corpus().episodes.into_iter();
        let mut tasks = Vec::from_iter(episodes.map(|episode| (episode.steps, episode.task)));
        tasks.sort();
        tasks
    };
    assert_says(&lost_frames(&bench).2, &["split where that changes"]);
    let expected =
        [(4, 2), (8, 0), (12, 0), (12, 0)].map(|(steps, task)| (steps, TASKS[task].into()));
    assert_eq!(tasks(), expected);
    for manifest in ["corpus.json", "corpus.backup.json"] {
        fs::remove_file(bench.path("corpus").join(manifest)).unwrap();
    }
    playtrace_curator::rebuild(&bench.path("corpus"), &Collected::default()).unwrap();
    assert_eq!(tasks(), expected);
    bench.curate_with(&Options { task: Some("play".into()), ..bench.options("in") });
    assert!(tasks().iter().all(|(_, task)| task == "play"));
}

#[test]
fn the_action_may_have_another_name_or_be_in_parts() {
    let scalar = json!({"dtype": "float32", "shape": [1], "names": null});
    let nested = json!({"dtype": "float32", "shape": [2], "names": [["mouse_dx", "KeyW"]]});
    for features in
        [json!({"actions": nested}), json!({"action.mouse_dx": scalar, "action.KeyW": scalar})]
    {
        let mut set = DataSet::new();
        for row in &mut set.rows {
            let frame = row.as_object_mut().unwrap().remove("action").unwrap()[0].take();
            row["actions"] = json!([frame, 1.0]);
            row["action.mouse_dx"] = frame;
            row["action.KeyW"] = json!(1.0);
        }
        let bench = set.write();
        edit_info(&bench, |info| {
            info["features"] = features;
            info["features"][CAMERA] = json!({"dtype": "video"});
            info["features"]["observation.gamepad"] = scalar.clone();
        });
        let (lost, _, said) = lost_frames(&bench);
        assert!(lost.is_empty() && bench.corpus().steps.iter().all(|step| step.keys == ["KeyW"]));
        assert_says(&said, &["the action is read from action"]);
        assert_says(&said, &["may hold input are not read: observation.gamepad"]);
    }
}

#[test]
fn a_colour_camera_is_chosen_and_named_and_a_choice_holds() {
    const DEPTH: &str = "observation.images.a_range";
    let mut set = DataSet::new();
    for listed in &mut set.listing {
        let of_depth = listed.to_string().replace(CAMERA, DEPTH);
        let of_depth: serde_json::Map<_, _> = serde_json::from_str(&of_depth).unwrap();
        listed.as_object_mut().unwrap().extend(of_depth);
    }
    let bench = set.write();
    let depth = json!({"dtype": "video", "info": {"video.is_depth_map": true}});
    edit_info(&bench, |info| info["features"][DEPTH] = depth);
    write_numbered_video(&video_of(&bench, DEPTH), 10, 3 * ROWS as u8);
    filter_video(&video_of(&bench, DEPTH), "reverse");
    assert_says(&lost_frames(&bench).2, &[&format!("pictures are from {CAMERA}"), DEPTH]);

    let with = |camera: &str| Options { camera: Some(camera.into()), ..bench.options("in") };
    let cause = bench.attempt(&with("wrist")).0.failed.remove(0).cause;
    assert_says(&cause, &["no video camera \"wrist\"", CAMERA, DEPTH]);
    for (options, encoded) in [(with("a_range"), 3), (bench.options("in"), 0)] {
        assert_eq!(bench.attempt(&options).0.encoded, encoded);
        let corpus = bench.corpus();
        let reversed = corpus.column(|step| 3 * ROWS - 1 - step.mouse_dx as usize);
        assert_eq!(shown_frames(&corpus), reversed);
    }
}

#[test]
fn a_bad_episode_or_a_torn_list_costs_only_itself_and_is_named() {
    let mut set = DataSet::new();
    set.listing[1][format!("videos/{CAMERA}/from_timestamp")] = json!(9.0);
    let last = set.listing.split_off(2);
    let bench = set.write();
    let torn = bench.path("in/meta/episodes/file-001.parquet");
    write_table(&torn, &last);
    fs::write(&torn, &fs::read(&torn).unwrap()[..300]).unwrap();
    let (lost, report, said) = lost_frames(&bench);
    assert_eq!((lost, report.failed.len()), ((ROWS..3 * ROWS).collect(), 1));
    let cause = &report.failed[0].cause;
    assert_says(cause, &["episode 1", "past the end of its video", "file-000.mp4"]);
    assert_says(&said, &["cut off", "meta/episodes/file-001.parquet"]);
    assert_says(&said, &["list lacks are left out: 2", "data/file-000.parquet"]);

    fs::remove_file(video_of(&bench, CAMERA)).unwrap();
    fs::remove_dir_all(bench.path("corpus")).unwrap();
    let (_, said) = bench.attempt(&bench.options("in"));
    assert_says(&said, &["episode 1", "file-000.mp4 is not with it"]);
}

#[test]
fn what_is_doubtful_or_unusable_in_a_row_is_named_and_costs_no_other_row() {
    let mut set = DataSet::new();
    set.rows[0]["action"][1] = json!(1e30);
    set.rows[13]["task_index"] = json!(2);
    set.rows[25]["task_index"] = json!(7);
    for row in &mut set.rows {
        row["episode_index"] = json!([row["episode_index"].as_f64()]);
    }
    set.rows[30]["episode_index"] = json!([-1.0]);
    let bench = set.write();
    let (lost, _, said) = lost_frames(&bench);
    assert_eq!(lost, [30]);
    assert_says(&said, &["episode 0", "steps with no input: 1"]);
    assert_says(&said, &["episode 1", "that the episode does not list; rows in doubt: 1"]);
    assert_says(&said, &["episode 2", "meta/tasks.parquet cannot be read, or lacks"]);
    assert_says(&said, &["one with no episode_index", "data/file-000.parquet"]);

    fs::write(video_of(&bench, CAMERA), "version https://git-lfs.github.com/spec/v1\n").unwrap();
    let cause = bench.attempt(&bench.options("in")).0.failed.remove(0).cause;
    assert_says(&cause, &["episode 0", "file-000.mp4", "git lfs pull"]);
}

#[test]
fn names_that_repeat_under_headings_stay_apart() {
    let row = (vec![0.1, 0.2, 7.0, 1.0], vec![0.0]);
    let bench = data_set("v2.1", &["a"; 4], &["y"], &[vec![row]]);
    let names = json!({"left_stick": ["x"], "right_stick": ["x"], "mouse": ["dx", "left"]});
    // The order of the headings matters, and a `Value` would sort them.
    let in_order = r#"{"left_stick":["x"],"right_stick":["x"],"mouse":["dx","left"]}"#;
    edit_info(&bench, |info| info["features"]["action"]["names"] = names.clone());
    replace_in_info(&bench, &names.to_string(), in_order);
    let corpus = bench.curate();
    assert_eq!(corpus.manifest.recordings[0].pad_slots, ["left_stick.x", "right_stick.x"]);
    assert_eq!((corpus.steps[0].mouse_dx, &*corpus.steps[0].buttons[0]), (7.0, "left"));
}
