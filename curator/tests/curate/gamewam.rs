//! Checks exports in GameWAM's layout against what the authors' loader needs at their commit a4d7341.

use std::fs;

use playtrace_curator::{ExportOptions, LeRobotVersion, export};
use playtrace_util::progress::Collected;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Bench,
    export::{recorded_as, request},
    lerobot::{data_set, one_hot, read_batches},
    vpt, write_numbered_video,
};

const DOOM_STATE: [&str; 4] = ["POSITION_X", "POSITION_Y", "ANGLE", "HEALTH"];
/// The loader's window has 32 actions, and the observation after them.
const WINDOW: usize = 33;

#[derive(Deserialize)]
struct Row {
    action: Vec<f32>,
    #[serde(rename = "observation.state")]
    state: Vec<f32>,
    #[serde(rename = "observation.state_dim_is_pad")]
    padding: Vec<bool>,
    #[serde(default, rename = "observation.state_field_valid")]
    valid: Vec<bool>,
}

struct Loaded {
    info: Value,
    episodes: Vec<Vec<Row>>,
    warnings: String,
}

impl Loaded {
    /// Exports the corpus, and checks what both of the authors' configurations need.
    fn export(bench: &Bench, actions: usize, state: &[&str]) -> Self {
        let progress = Collected::default();
        let exported = export(
            &ExportOptions { gamewam: true, ..request(bench, LeRobotVersion::V2) },
            &progress,
        );
        let read = |episode| {
            let path = bench.path(&format!("exported/data/chunk-000/episode_{episode:06}.parquet"));
            let rows = |batch| serde_arrow::from_record_batch::<Vec<Row>>(&batch).unwrap();
            read_batches(&path).into_iter().flat_map(rows).collect()
        };
        let info = fs::read(bench.path("exported/meta/info.json")).unwrap();
        let loaded = Self {
            info: serde_json::from_slice(&info).unwrap(),
            episodes: (0..exported.unwrap().episodes).map(read).collect(),
            warnings: progress.messages(),
        };
        assert_eq!(loaded.info["features"]["observation.images"]["dtype"], "video");
        loaded.assert_feature("observation.state", state, "");
        loaded.assert_feature("observation.state_dim_is_pad", state, "_is_pad");
        for rows in &loaded.episodes {
            assert!(rows.len() >= WINDOW && rows.iter().all(|row| row.action.len() == actions));
            // The loader takes no statistics from an episode whose state is all padding.
            assert!(rows.iter().any(|row| row.padding.contains(&false)));
        }
        assert_eq!(loaded.warnings.contains("val_set_proportion"), loaded.episodes.len() == 1);
        loaded
    }

    fn assert_feature(&self, key: &str, slots: &[&str], suffix: &str) {
        let names = Vec::from_iter(slots.iter().map(|slot| format!("{slot}{suffix}")));
        let feature = &self.info["features"][key];
        assert_eq!([&feature["shape"], &feature["names"]], [&json!([slots.len()]), &json!(names)]);
    }
}

#[test]
fn minecraft_has_their_schema_and_says_when_a_mode_is_missing() {
    const STATE: [&str; 6] =
        ["pitch", "yaw", "cursor_x", "cursor_y", "current_hotbar", "is_gui_open"];
    for gui_from in [30, 40] {
        let row = |row: usize| json!({"isGuiOpen": row >= gui_from, "mouse.x": 1000 + 8 * row});
        let bench = vpt::with_log(vpt::log(&(0..40).map(row).collect::<Vec<_>>()));
        write_numbered_video(&bench.path(&format!("in/{}.mp4", vpt::NAME)), 20, 41);
        bench.curate();
        let loaded = Loaded::export(&bench, 22, &STATE);
        loaded.assert_feature("observation.state_field_valid", &STATE, "_valid");
        let canonical = "pitch sin_yaw cos_yaw cursor_u cursor_v hotbar_0 hotbar_1 hotbar_2 hotbar_3 \
                         hotbar_4 hotbar_5 hotbar_6 hotbar_7 hotbar_8 is_gui_open";
        let schema = json!({
            "field_names": STATE,
            "field_valid_names": STATE.map(|name| format!("{name}_valid")),
            "canonical_field_names": Vec::from_iter(canonical.split(' ')),
            "cursor_reference_size": [640.0, 360.0],
            "cursor_coordinate_convention": "continuous_edge_hotspot",
            "cursor_canonical_normalization": "centered_minus_one_to_one",
        });
        assert_eq!(loaded.info["minecraft_state_schema"], schema);
        for (number, row) in loaded.episodes[0].iter().enumerate() {
            // The pointer leaves the window after row 35.
            let has_cursor = (gui_from..=35).contains(&number);
            assert_eq!(row.valid[2..], [has_cursor, has_cursor, true, true], "row {number}");
        }
        assert_eq!(loaded.warnings.contains("no GUI step"), gui_from == 40);
    }
}

#[test]
fn vizdoom_keeps_the_engines_state() {
    let row = |number: u8| (one_hot(9, &[(8, 0.5)]), vec![1.0, 2.0, number.into(), 80.0]);
    let bench = data_set("v2.1", &["a"; 9], &DOOM_STATE, &[(0..40).map(row).collect()]);
    bench.curate();
    let loaded = Loaded::export(&bench, 9, &DOOM_STATE);
    let last = &loaded.episodes[0][39];
    assert_eq!((&*last.state, &*last.padding), (&[1.0, 2.0, 39.0, 80.0][..], &[false; 4][..]));
    assert_eq!(loaded.info["vizdoom_state_schema"]["field_names"], json!(DOOM_STATE));
    assert!(!loaded.warnings.contains("ANGLE"));
}

#[test]
fn a_desktop_recording_of_doom_gets_the_heading_of_its_turns() {
    let loaded = Loaded::export(&recorded_as("doom"), 9, &DOOM_STATE);
    assert!(loaded.warnings.contains("ANGLE is the sum of the mouse's turns"));
    let rows = &loaded.episodes[0];
    assert!(rows.iter().any(|row| row.action[8] != 0.0));
    for pair in rows.windows(2) {
        let unexplained = pair[0].state[2] - 10.0 * pair[0].action[8] - pair[1].state[2];
        assert!(unexplained.to_radians().sin().abs() < 1e-4, "{unexplained}");
        assert_eq!(pair[0].padding, [true, true, false, true]);
    }
}
