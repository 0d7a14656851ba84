//! `playtrace list`, on recordings that each have one known fault.

use std::path::Path;

use playtrace_schemas::SECOND_NS;
use playtrace_testbed::{
    FakeGame,
    Phase::{self, Black, Stand, Turn},
    copy_folder, fixture, snapshot,
};
use serde_json::Value;

use crate::{assert_fails, playtrace, succeeds};

/// 2026-03-14, at 19:00 in UTC.
pub const EVENING_UNIX_NS: i64 = 1_773_514_800 * SECOND_NS;

/// Returns the rows of a list. `arguments` begin with the corpus and the kind of list.
pub fn list(folder: &Path, arguments: &[&str]) -> Vec<Value> {
    let json = succeeds(playtrace(folder, &["list", "--json"]).args(arguments));
    let lists: Value = serde_json::from_str(&json).unwrap();
    lists[arguments[1]].as_array().unwrap().clone()
}

fn column<'a>(rows: &'a [Value], name: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[name].as_str().unwrap_or("null")).collect()
}

fn usable_seconds(testers: &[Value]) -> Vec<f64> {
    let seconds = |row: &Value| (36_000.0 * row["usable_hours"].as_f64().unwrap()).round() / 10.0;
    testers.iter().map(seconds).collect()
}

fn write_recordings(folder: &Path) {
    let mut seeds = 1..;
    let mut play = |id: &str, tester: &str, script: &[(Phase, usize)]| {
        let mut play = FakeGame::new(id, seeds.next().unwrap(), script);
        play.manifest.tester = Some(tester.into());
        play.manifest.game_build = Some(if tester == "zoé" { "1.4" } else { "1.5" }.into());
        play.manifest.start_unix_ns = EVENING_UNIX_NS;
        play
    };
    let pushing = (80..220).map(|step| (step, "KeyW".into())).collect();
    let plays = [
        play("good", "zoé", &[(Turn, 240)]),
        play("idle", "zoé", &[(Turn, 120), (Stand, 100)]),
        FakeGame { taps: pushing, ..play("stuck", "al", &[(Turn, 80), (Stand, 140)]) },
        FakeGame { lag_ms: [300; 2], ..play("late", "al", &[(Turn, 220)]) },
        play("dark", "al", &[(Turn, 40), (Black, 180)]),
        play("brief", "al", &[(Turn, 60)]),
    ];
    for play in plays {
        play.write(&folder.join("in").join(&play.manifest.id)).unwrap();
    }
}

#[test]
fn recordings_are_ranked_with_their_reasons_and_testers_get_their_usable_hours() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write_recordings(folder);
    succeeds(&mut playtrace(folder, &["curate", "in", "--out", "corpus", "--size", "112x112"]));

    let recordings = list(folder, &["corpus", "recordings"]);
    let ids = column(&recordings, "recording_id");
    assert_eq!(ids, ["late", "dark", "brief", "stuck", "idle", "good"], "{recordings:#?}");
    let reasons = ["out_of_sync", "no_picture", "too_short", "stuck", "idle", "null"];
    assert_eq!(column(&recordings, "reason"), reasons);
    let table = succeeds(&mut playtrace(folder, &["list", "corpus", "recordings"]));
    assert!(
        table.lines().nth(1).unwrap().starts_with("late         0%     out of sync"),
        "{table}"
    );

    // Zoé has 12 s and 6 s of turning. Al has 4 s, 2 s and 3 s that are in sync.
    let testers = list(folder, &["corpus", "testers"]);
    assert_eq!(column(&testers, "tester"), ["zoé", "al"]);
    let near = |found: &[f64], wanted: &[f64]| {
        found.len() == wanted.len() && found.iter().zip(wanted).all(|(a, b)| (a - b).abs() <= 0.2)
    };
    assert!(near(&usable_seconds(&testers), &[18.0, 9.0]), "{testers:#?}");
    let table = succeeds(&mut playtrace(folder, &["list", "corpus", "testers"]));
    assert!(table.contains("23.0 s") && table.contains("idle 5.0 s"), "{table}");

    let episodes = list(folder, &["corpus", "episodes", "--build", "1.4", "--date", "2026-03"]);
    assert_eq!(column(&episodes, "episode_id"), ["good-0000", "idle-0000"]);
    assert_eq!(column(&episodes, "date"), ["2026-03-14"; 2]);

    // A subset has the same usable time and less recorded time, and keeps it through a correction.
    let filters = ["--tester", "zoé", "--skip-flags", "long_idle"];
    succeeds(playtrace(folder, &["subset", "corpus", "active"]).args(filters));
    let exclusion = ["correct", "corpus", "--episode", "good", "--steps", "0-39", "--exclude"];
    succeeds(&mut playtrace(folder, &exclusion));
    assert!(near(&usable_seconds(&list(folder, &["corpus", "testers"])), &[16.0, 9.0]));
    let frozen = list(folder, &["corpus@active", "testers"]);
    assert!(near(&usable_seconds(&frozen), &[18.0]), "{frozen:#?}");
    assert_eq!(frozen[0]["usable_hours"], frozen[0]["recorded_hours"]);
    let table = succeeds(&mut playtrace(folder, &["list", "corpus", "subsets"]));
    assert!(table.contains("active") && table.contains("--skip-flags long_idle"), "{table}");

    let steps_with_screens = |arguments: &[&str]| -> u64 {
        list(folder, arguments).iter().map(|row| row["steps"].as_u64().unwrap()).sum()
    };
    let of_subset = steps_with_screens(&["corpus@active", "screens"]);
    assert!((300..=365).contains(&of_subset), "{of_subset}");
    let by_tester =
        ["zoé", "al"].map(|id| steps_with_screens(&["corpus", "screens", "--tester", id]));
    assert_eq!(by_tester[0] + by_tester[1], steps_with_screens(&["corpus", "screens"]));

    assert_eq!(succeeds(&mut playtrace(folder, &["list", "corpus", "marks"])), "no marks\n");
    assert_fails(&mut playtrace(folder, &["list", "corpus@none", "subsets"]), &["active"]);
    assert_fails(&mut playtrace(folder, &["list", "corpus", "marks", "--tester", "zoe"]), &["zoé"]);
}

#[test]
fn old_corpora_are_listed_and_clipped_without_being_changed() {
    for version in ["v1", "v2", "v4"] {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        copy_folder(&fixture(&format!("{version}/corpus")), &folder.join("corpus")).unwrap();
        let before = snapshot(&folder.join("corpus")).unwrap();
        let episodes = list(folder, &["corpus", "episodes"]);
        let seconds: f64 = episodes.iter().map(|row| row["seconds"].as_f64().unwrap()).sum();
        let usable: f64 = usable_seconds(&list(folder, &["corpus", "testers"])).iter().sum();
        assert!(0.0 < usable && usable <= seconds + 0.2, "{version}: {usable} of {seconds}");
        assert!(!list(folder, &["corpus", "recordings"]).is_empty());
        list(folder, &["corpus", "marks"]);

        let id = episodes[0]["episode_id"].as_str().unwrap();
        let clip = ["clip", "corpus", "--episode", id, "--steps", "0-3", "--out", "clips"];
        succeeds(&mut playtrace(folder, &clip));
        assert_eq!(snapshot(&folder.join("clips")).unwrap().len(), 2, "{version}");
        assert!(snapshot(&folder.join("corpus")).unwrap() == before, "{version}");
    }
}
