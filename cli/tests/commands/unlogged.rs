//! How the commands that read a corpus tell inferred and missing input from logged input.

use std::{fs, path::Path};

use playtrace_schemas::corpus::{InputSource, Step};
use playtrace_testbed::{Corpus, set_input_source, write_recording};
use serde_json::{Value, json};

use crate::{lists::list, playtrace, succeeds};

fn run(folder: &Path, arguments: &str) -> String {
    succeeds(&mut playtrace(folder, &Vec::from_iter(arguments.split(' '))))
}

fn run_json(folder: &Path, arguments: &str) -> Value {
    serde_json::from_str(&run(folder, &format!("{arguments} --json"))).unwrap()
}

/// Makes `corpus`, which has two seconds of logged input, three inferred, and one with none.
fn mixed_corpus() -> tempfile::TempDir {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    write_recording(&folder.join("in"), "mixed", 6).unwrap();
    run(folder, "curate in --out corpus --size 48x48 --game minecraft");
    for (rows, source) in [(40..100, InputSource::Inferred), (100..120, InputSource::Missing)] {
        set_input_source(&folder.join("corpus"), "mixed", rows, source).unwrap();
    }
    scratch
}

#[test]
fn totals_lists_and_clips_say_which_input_was_not_logged() {
    let scratch = mixed_corpus();
    let folder = scratch.path();
    let seconds = json!({"logged": 2.0, "inferred": 3.0, "missing": 1.0});
    let all = run_json(folder, "inspect corpus");
    let logged = run_json(folder, "inspect corpus --skip-flags inferred_input,missing_input");
    assert_eq!(all["seconds_by_input"], seconds);
    assert_eq!(logged["steps"], 40);
    for mode in ["gameplay", "gui"] {
        for figure in ["held", "mouse_dx"] {
            assert_eq!(all["modes"][mode][figure], logged["modes"][mode][figure]);
        }
    }
    assert!(run(folder, "inspect corpus").contains("2.0 s logged, 3.0 s inferred, 1.0 s missing"));

    for kind in ["episodes", "recordings", "testers"] {
        assert_eq!(list(folder, &["corpus", kind])[0]["seconds_by_input"], seconds);
        assert!(run(folder, &format!("list corpus {kind}")).contains("50% inferred, 17% missing"));
    }
    let inferred = list(folder, &["corpus", "episodes", "--flags", "inferred_input"]);
    let only_inferred = json!({"logged": 0.0, "inferred": 3.0, "missing": 0.0});
    assert_eq!(inferred[0]["seconds_by_input"], only_inferred);

    let clips = run_json(folder, "clip corpus --episode mixed --steps 80-119 --out clips");
    let text =
        fs::read_to_string(folder.join(clips["clips"][0]["text"].as_str().unwrap())).unwrap();
    assert!(text.contains("1.00 -   2.00  (no input log)"), "{text}");
    assert!(text.contains("counts (inferred).") && !text.contains("counts."), "{text}");
}

#[test]
fn an_export_marks_input_that_was_not_logged_or_leaves_it_out() {
    let scratch = mixed_corpus();
    let folder = scratch.path();
    let sources = |corpus: &str| {
        let source = |step: &Step| (step.input_source(), step.input_confidence);
        Corpus::read(&folder.join(corpus)).unwrap().column(source)
    };
    let raw = run_json(folder, "export corpus --format lerobot-v3 --out raw");
    assert_eq!(raw["steps_by_input"], json!({"logged": 40, "inferred": 60, "missing": 20}));
    let card = fs::read_to_string(folder.join("raw/README.md")).unwrap();
    assert!(card.contains("60 frames have an action that a model inferred"), "{card}");
    run(folder, "curate raw --out back --size 48x48");
    assert_eq!(sources("back"), sources("corpus"));
    run(folder, "curate raw --out halved --size 48x48 --rate 10");
    assert_eq!(sources("halved"), Vec::from_iter(sources("corpus").into_iter().step_by(2)));

    // Without the whole steps, the two features alone must tell the sources apart.
    let info_path = folder.join("raw/meta/info.json");
    let mut info: Value = serde_json::from_slice(&fs::read(&info_path).unwrap()).unwrap();
    info["features"].as_object_mut().unwrap().remove("playtrace.step_v1").unwrap();
    fs::write(info_path, info.to_string()).unwrap();
    run(folder, "curate raw --out bare --size 48x48");
    assert_eq!(sources("bare"), sources("corpus"));

    let gamewam =
        run_json(folder, "export corpus --format lerobot-v2.1 --layout gamewam --out wam");
    assert_eq!(gamewam["left_out"], json!({"inferred_input": 60, "missing_input": 20}));
    assert_eq!(gamewam["steps"], 40);
}
