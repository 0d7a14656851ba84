//! `playtrace search`, with a script that stands in for the image-text model.

use std::{fs, process::Command};

use playtrace_testbed::{FakeGame, Phase::*, snapshot};
use serde_json::Value;

use crate::{assert_fails, succeeds};

/// To this model, any words mean a picture whose first byte is below 16, or `A` to `D` in Base64.
/// It logs each picture that it is shown.
const MODEL: &str = r#"#!/bin/sh
echo '{"about": {"version": "1", "side": 16}}'
while read -r request; do
  case $request in *'"picture"'*) echo >> pictures.log;; esac
  case $request in
    *'"text"'* | *'"picture":"'[A-D]*) echo '{"embedding": [1, 0]}';;
    *) echo '{"embedding": [0, 1]}';;
  esac
done"#;

#[test]
fn words_find_pictures_through_a_model_whose_embeddings_are_kept_until_the_play_is_erased() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    // Another process writes the executables, as in `handover.rs`.
    let install = |from, to| succeeds(Command::new("install").args([from, path(to)]));
    install(env!("CARGO_BIN_EXE_playtrace").into(), "playtrace");
    let command = |arguments: &str| {
        let mut command = Command::new(path("playtrace"));
        command.current_dir(folder.path()).args(arguments.split(' ')).arg("--json");
        command.env("PLAYTRACE_CACHE", path("cache")).env("LIBTORCH", path("torch"));
        command
    };
    let run = |arguments: &str| succeeds(&mut command(arguments)).parse::<Value>().unwrap();
    let spans = |found: &Value| -> Vec<[u64; 2]> {
        let span = |hit: &Value| ["start", "steps"].map(|key| hit[key].as_u64().unwrap());
        found["hits"].as_array().unwrap().iter().map(span).collect()
    };
    let script = [(Turn, 30), (Black, 20), (Turn, 30), (Black, 10), (Turn, 30)];
    FakeGame::new("a", 1, &script).write(&path("a")).unwrap();
    run("curate a --out corpus");
    run("correct corpus --episode a --steps 5-9 --note darkness");

    let without_model = run("search corpus --text darkness");
    assert_eq!(spans(&without_model), [[5, 5]]);
    assert!(without_model["skipped"][0].as_str().unwrap().contains("playtrace-model is missing"));

    let header = ("torch/include/torch/headeronly/version.h", "\"2.11.0\"");
    for (file, content) in [header, ("torch/lib/libtorch_cpu.so", ""), ("script", MODEL)] {
        fs::create_dir_all(path(file).parent().unwrap()).unwrap();
        fs::write(path(file), content).unwrap();
    }
    install(path("script"), "playtrace-model");
    let search = "search corpus --text darkness --pictures 4 --limit 3";
    for options in ["--out hits.parquet", "--out hits.parquet --subset dark"] {
        assert_eq!(spans(&run(&format!("{search} {options}"))), [[5, 5], [30, 20], [80, 10]]);
        assert_eq!(fs::read(path("pictures.log")).unwrap().len(), 4);
    }
    assert_eq!(run("subset corpus again --from hits.parquet")["steps"], 35);
    assert_eq!(
        run("search corpus@dark --like a --step 35 --limit 1 --subset one")["subset"]["steps"],
        20
    );

    assert_eq!(snapshot(&path("cache/embeddings")).unwrap().len(), 4);
    run("correct corpus --episode a --steps 30-49 --erase");
    assert_eq!(snapshot(&path("cache/embeddings")).unwrap().len(), 0);

    assert_fails(&mut command("search corpus --image script"), &["script", "neither PNG nor JPEG"]);
    assert_fails(&mut command("search corpus --rare --out script"), &["give another name"]);
    assert_eq!(fs::read_to_string(path("script")).unwrap(), MODEL);
}
