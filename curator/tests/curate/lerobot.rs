//! Curates made-up data sets in LeRobot v2.1 and v3, and in the GameWAM authors' layouts.

use std::{
    fs::{self, File},
    path::Path,
};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef};
use parquet::arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder};
use playtrace_curator::Options;
use playtrace_schemas::Mode;
use playtrace_testbed::copy_folder;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_arrow::schema::{SchemaLike, TracingOptions};
use serde_json::{Value, json};

use crate::{Bench, actions, joined, ordinary_variants, shown_frames, write_numbered_video};

pub const CAMERA: &str = "observation.images.main";

pub fn write_table(path: &Path, rows: &[Value]) {
    let fields = Vec::<FieldRef>::from_samples(rows, TracingOptions::default()).unwrap();
    assert!(fields.iter().all(|field| *field.data_type() != DataType::Null));
    write_batch(path, &serde_arrow::to_record_batch(&fields, &rows).unwrap());
}

pub fn read_batches(path: &Path) -> Vec<RecordBatch> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    reader.build().unwrap().map(Result::unwrap).collect()
}

pub fn write_batch(path: &Path, batch: &RecordBatch) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut writer =
        ArrowWriter::try_new(File::create(path).unwrap(), batch.schema(), None).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

/// An action and a state for each row of each episode.
type Episodes = [Vec<(Vec<f64>, Vec<f64>)>];

/// The frames are numbered through the whole data set in v3, and from 0 in each episode in v2.1.
pub fn data_set(version: &str, action: &[&str], state: &[&str], episodes: &Episodes) -> Bench {
    let bench = Bench::new();
    let is_v3 = version == "v3.0";
    let vector =
        |names: &[&str]| json!({"dtype": "float32", "shape": [names.len()], "names": names});
    let file = if is_v3 {
        "chunk-{chunk_index:03d}/file-{file_index:03d}"
    } else {
        "chunk-{episode_chunk:03d}/episode_{episode_index:06d}"
    };
    let info = json!({
        "codebase_version": version, "fps": 10, "chunks_size": 1000,
        "data_path": format!("data/{file}.parquet"), "video_path": format!("videos/{{video_key}}/{file}.mp4"),
        "features": {"action": vector(action), "observation.state": vector(state), CAMERA: {"dtype": "video"}},
    });
    bench.write("in/meta/info.json", info.to_string());
    let store = |name: &str, rows: &[Value]| {
        write_table(&bench.path(&format!("in/data/chunk-000/{name}.parquet")), rows);
        let video = bench.path(&format!("in/videos/{CAMERA}/chunk-000/{name}.mp4"));
        write_numbered_video(&video, 10, rows.len() as u8);
    };
    let mut all = Vec::new();
    let mut listed = Vec::new();
    for (index, episode) in episodes.iter().enumerate() {
        let row = |(action, state): &(Vec<f64>, Vec<f64>)| json!({"episode_index": index, "action": action, "observation.state": state});
        let rows = Vec::from_iter(episode.iter().map(row));
        let from = all.len();
        let mut entry = json!({"episode_index": index, "tasks": [format!("task {index}")], "length": rows.len()});
        if is_v3 {
            for files in ["data", &format!("videos/{CAMERA}")] {
                entry[format!("{files}/chunk_index")] = json!(0);
                entry[format!("{files}/file_index")] = json!(0);
            }
            entry["dataset_from_index"] = json!(from);
            entry["dataset_to_index"] = json!(from + rows.len());
            entry[format!("videos/{CAMERA}/from_timestamp")] = json!(from as f64 / 10.0);
        } else {
            store(&format!("episode_{index:06}"), &rows);
        }
        all.extend(rows);
        listed.push(entry);
    }
    if is_v3 {
        store("file-000", &all);
        write_table(&bench.path("in/meta/episodes/chunk-000/file-000.parquet"), &listed);
    } else {
        let lines: String = listed.iter().map(|entry| format!("{entry}\n")).collect();
        bench.write("in/meta/episodes.jsonl", lines);
    }
    bench
}

pub fn one_row() -> Bench {
    data_set("v2.1", &["x"], &["y"], &[vec![(vec![0.0], vec![0.0])]])
}

pub fn replace_in_info(bench: &Bench, from: &str, to: &str) {
    let info = fs::read_to_string(bench.path("in/meta/info.json")).unwrap();
    bench.write("in/meta/info.json", info.replace(from, to));
}

pub fn edit_info(bench: &Bench, edit: impl FnOnce(&mut Value)) {
    let text = fs::read(bench.path("in/meta/info.json")).unwrap();
    let mut info = serde_json::from_slice(&text).unwrap();
    edit(&mut info);
    bench.write("in/meta/info.json", info.to_string());
}

#[test]
fn any_data_set_pairs_rows_with_their_own_frames_in_both_versions() {
    for (seed, version) in (0..8).zip(["v2.1", "v3.0"].into_iter().cycle()) {
        let mut random = StdRng::seed_from_u64(seed);
        let mut episode = || {
            let rows = 0..random.random_range(1..20);
            let mut action =
                || vec![random.random_range(-9.0..9.0), random.random_range(0..2).into()];
            Vec::from_iter(rows.map(|_| (action(), vec![1.5])))
        };
        let episodes = [episode(), episode(), episode()];
        let bench = data_set(version, &["mouse_dx", "KeyW"], &["health"], &episodes);
        let corpus = bench.curate();
        let frames = shown_frames(&corpus);
        let mut at = 0;
        for episode in &corpus.episodes {
            let index: usize = episode.task.strip_prefix("task ").unwrap().parse().unwrap();
            let first =
                if version == "v3.0" { episodes[..index].iter().map(Vec::len).sum() } else { 0 };
            for ((action, _), frame) in episodes[index].iter().zip(first..) {
                let step = &corpus.steps[at];
                assert_eq!(*action, [step.mouse_dx, step.keys.len() as f64]);
                assert_eq!((frames[at], episode.rate.per_second()), (frame, 10));
                at += 1;
            }
        }
        assert_eq!((at, corpus.episodes.len()), (corpus.steps.len(), 3), "seed {seed}");
    }
}

pub fn one_hot(length: usize, values: &[(usize, f64)]) -> Vec<f64> {
    let mut vector = vec![0.0; length];
    values.iter().for_each(|&(index, value)| vector[index] = value);
    vector
}

#[test]
fn the_authors_minecraft_layout_gives_keys_degrees_and_modes() {
    let rows = vec![
        (one_hot(22, &[(1, 3.0), (2, 1.0)]), vec![0.0, 0.0, 0.0]),
        (one_hot(22, &[(1, 1.5), (9, 1.0)]), vec![1.0, 160.0, 90.0]),
    ];
    let bench = data_set("v2.1", &["a"; 22], &["is_gui_open", "cursor_x", "cursor_y"], &[rows]);
    let corpus = bench.curate();
    assert_eq!(actions(&corpus), ["forward", "attack"]);
    assert_eq!(joined(&corpus, |step| &step.pressed), ["KeyW", "left"]);
    assert_eq!(corpus.column(|step| step.yaw_deg), [Some(3.0), Some(0.0)]);
    assert_eq!(corpus.column(|step| step.mouse_dx), [20.0, 10.0]);
    assert_eq!(corpus.column(|step| step.mode), [Some(Mode::Gameplay), Some(Mode::Gui)]);
    assert_eq!(corpus.column(|step| step.cursor_x), [None, Some(0.25)]);
    let (report, _) = bench.attempt(&Options { infer_modes: Some(true), ..bench.options("in") });
    assert_eq!((report.encoded, report.corpus.agreement.unwrap().steps), (0, 2));
    assert!(bench.corpus().steps.iter().all(|step| step.mode_source.as_deref() != Some("engine")));
}

#[test]
fn the_cursors_travel_is_in_the_units_that_the_authors_sets_state() {
    let vpt = json!({"coordinate_size": [1280, 720]});
    let tracked =
        json!({"render_size": [320, 180], "yaw_deg_per_pixel": 0.3, "pitch_deg_per_pixel": 0.3});
    // VPT's recorder halves the motion at a GUI scale of 2, and only the positions show that.
    for (source, pixels) in [(&vpt, 10.0), (&vpt, 20.0), (&tracked, 20.0)] {
        let row = |number: u8| {
            (one_hot(22, &[(1, 3.0)]), vec![1.0, 100.0 + pixels * f64::from(number), 90.0])
        };
        let state = ["is_gui_open", "cursor_x", "cursor_y"];
        let bench = data_set("v2.1", &["a"; 22], &state, &[(0..3).map(row).collect()]);
        edit_info(&bench, |info| info["minecraft_state_schema"] = json!({"cursor_source": source}));
        let travel = bench.curate().steps[0].cursor_dx.unwrap();
        assert!((travel * 640.0 - pixels).abs() < 1e-9, "{source}: {travel}");
    }
}

#[test]
fn the_authors_vizdoom_layout_scales_its_turn() {
    let row = (one_hot(9, &[(0, 1.0), (8, -0.5)]), vec![80.0]);
    let corpus = data_set("v3.0", &["a"; 9], &["HEALTH"], &[vec![row]]).curate();
    let step = &corpus.steps[0];
    assert_eq!((&*corpus.episodes[0].game, &*actions(&corpus)[0]), ("doom", "attack"));
    assert_eq!((step.yaw_deg, &step.state), (Some(-5.0), &Some(vec![Some(80.0)])));
}

#[test]
fn a_path_that_leads_out_of_the_data_set_is_refused() {
    let bench = one_row();
    fs::rename(bench.path("in/data"), bench.path("data")).unwrap();
    replace_in_info(&bench, "\"data/", "\"../data/");
    assert!(bench.refusal().contains("outside its folder"));
}

#[test]
fn an_episode_keeps_its_id_as_its_video_arrives_and_its_data_set_grows() {
    let episode = |value: f64| vec![(vec![value], vec![0.0]); 4];
    let bench = data_set("v3.0", &["dx"], &["y"], &[episode(1.0)]);
    fs::remove_dir_all(bench.path("in/videos")).unwrap();
    let first = bench.curate().episodes.remove(0);
    let grown = data_set("v3.0", &["dx"], &["y"], &[episode(1.0), episode(2.0)]);
    copy_folder(&grown.path("in"), &bench.path("in")).unwrap();
    let episodes = bench.curate().episodes;
    assert_eq!(episodes.len(), 2);
    assert!(episodes.iter().any(|new| new.episode_id == first.episode_id && new.video.is_some()));

    replace_in_info(&bench, r#"["dx"]"#, r#"{"mouse_dx":0}"#);
    assert_eq!(bench.curate().sum(|step| step.mouse_dx), 12.0);
}

#[test]
fn the_list_of_episodes_may_be_in_any_ordinary_form() {
    let bench = one_row();
    let clean = fs::read_to_string(bench.path("in/meta/episodes.jsonl")).unwrap();
    let steps = bench.curate().steps;
    for variant in ordinary_variants(&clean, "no such word") {
        bench.write("in/meta/episodes.jsonl", variant);
        assert_eq!(bench.curate().steps, steps);
    }
}
