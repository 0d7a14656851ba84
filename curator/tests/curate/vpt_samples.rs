//! Compares real contractor recordings with their logs, as a plain JSON parser reads those.

use std::{fs, process::Command};

use playtrace_curator::Options;
use playtrace_schemas::Mode;
use playtrace_testbed::{copy_folder, sample};
use serde_json::Value;

use crate::Bench;

#[test]
#[ignore = "needs PLAYTRACE_SAMPLES"]
fn rows_gui_flags_and_motion_are_exact() {
    let [logs, with_video] =
        ["vpt/logs.tar.xz", "vpt/with-video"].map(|name| sample(name).unwrap());
    let bench = Bench::new();
    copy_folder(&with_video, &bench.path("in")).unwrap();
    let tar = Command::new("tar").arg("-xf").arg(logs).current_dir(bench.path("in")).status();
    assert!(tar.unwrap().success());
    let corpus = bench.curate();

    let mut logged = Vec::new();
    for entry in &corpus.manifest.recordings {
        let log = fs::read(bench.path("in").join(&entry.source)).unwrap();
        for line in String::from_utf8_lossy(&log).lines() {
            let row: Value = serde_json::from_str(line).unwrap();
            let motion = ["dx", "dy", "dwheel"].map(|axis| row["mouse"][axis].as_f64().unwrap());
            logged.push((row["isGuiOpen"] == true, motion));
        }
    }
    assert_eq!(corpus.manifest.recordings.len(), 28);
    let read = corpus.column(|s| (s.mode == Some(Mode::Gui), [s.mouse_dx, s.mouse_dy, s.wheel]));
    assert!(read == logged);
    assert_eq!(corpus.pictures().unwrap().len(), 1056);
}

#[test]
#[ignore = "needs PLAYTRACE_SAMPLES"]
fn inferred_modes_agree_with_the_engine_and_owe_nothing_to_its_flag() {
    let with_video = sample("vpt/with-video").unwrap();
    let bench = Bench::new();
    copy_folder(&with_video, &bench.path("in")).unwrap();
    let infer = || {
        let (report, _) =
            bench.attempt(&Options { infer_modes: Some(true), ..bench.options("in") });
        let steps = bench.corpus().steps;
        (report.corpus.agreement.unwrap().gui_f1.unwrap(), steps)
    };
    let (f1, steps) = infer();
    assert!(f1 >= 0.97, "{f1}");
    let log = bench.path("in").join(bench.corpus().episodes.remove(0).source);
    let text = String::from_utf8_lossy(&fs::read(&log).unwrap()).into_owned();
    let flip = |line: &str| {
        let mut row: Value = serde_json::from_str(line).unwrap();
        row["isGuiOpen"] = (row["isGuiOpen"] == false).into();
        format!("{row}\n")
    };
    fs::write(&log, text.lines().map(flip).collect::<String>()).unwrap();
    let (f1, flipped) = infer();
    assert!(f1 < 0.03 && flipped == steps);
}
