//! Each mistake gets a clear message, and nothing is overwritten.

use playtrace_testbed::{copy_folder, fixture, snapshot};

use crate::{Scene, assert_fails, playtrace, succeeds};

#[test]
fn a_missing_display() {
    let folder = tempfile::tempdir().unwrap();
    let mut record = playtrace(folder.path(), &["record", "--screen", "--out", "new"]);
    assert_fails(&mut record, &["no display", "set DISPLAY"]);
    assert_fails(record.env("DISPLAY", "nonsense"), &["cannot open display nonsense"]);
    assert!(!folder.path().join("new").exists());
}

#[test]
fn an_ambiguous_title_an_absent_window_and_a_game_that_does_not_start() {
    let scene = Scene::new();
    let record =
        |arguments: &[&str]| scene.command(&[&["record", "--out", "new"], arguments].concat());
    let id = format!("{:#x}", scene.game.id);
    assert_fails(&mut record(&["--window", "test"]), &["ambiguous", "Test game", "Test bank", &id]);
    assert_fails(
        &mut record(&["--window", "Quake"]),
        &["no window matches \"Quake\"", "Test game"],
    );
    assert_fails(&mut record(&["--", "no-such-game"]), &["cannot start no-such-game"]);
    assert_fails(&mut record(&["--", "/bin/false"]), &["false ended", "--window"]);
    assert!(!scene.folder.path().join("new").exists());
}

#[test]
fn a_wrong_path() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    let run = |arguments: &[&str]| playtrace(folder.path(), arguments);
    assert_fails(&mut run(&["inspect", "typo"]), &["typo does not exist"]);
    let with_profile = ["curate", ".", "--out", "new", "--game", "typo.toml"];
    assert_fails(&mut run(&with_profile), &["typo.toml does not exist; check the path"]);
    assert_fails(&mut run(&["inspect", "notes.txt"]), &["notes.txt is a file", "give the folder"]);
    assert_fails(&mut run(&["curate", "typo", "--out", "new"]), &["typo: it does not exist"]);
    assert_fails(
        &mut run(&["curate", "notes.txt", "--out", "new"]),
        &["notes.txt: it is in no format"],
    );
    assert_fails(&mut run(&["curate", ".", "--out", "new"]), &["no recording was found"]);
    assert!(!folder.path().join("new").exists());
}

#[test]
fn labelling_with_the_wrong_run_or_corpus() {
    let folder = tempfile::tempdir().unwrap();
    copy_folder(&fixture("v5"), folder.path()).unwrap();
    let before = snapshot(folder.path()).unwrap();
    for (arguments, phrase) in [
        ("corpus --with run", "run holds a wam model, which cannot infer input"),
        ("run --with corpus", "swapped; run `playtrace label corpus --with run`"),
        ("corpus --with typo", "typo does not exist; give a run"),
        ("corpus@play --with run", "names a subset, which cannot be changed; give corpus alone"),
        ("corpus@play --undo", "names a subset"),
        ("corpus", "--with <RUN>"),
    ] {
        let mut label = playtrace(folder.path(), &["label"]);
        assert_fails(label.args(arguments.split(' ')), &[phrase]);
    }
    assert!(snapshot(folder.path()).unwrap() == before);
}

#[test]
fn an_out_that_holds_something_else() {
    let scene = Scene::new();
    let folder = scene.folder.path();
    copy_folder(&fixture("v1"), folder).unwrap();
    std::fs::create_dir(folder.join("photos")).unwrap();
    std::fs::write(folder.join("photos/cat.jpg"), "purr").unwrap();
    let before = snapshot(folder).unwrap();
    for (out, holds) in [
        ("recording", "recording holds a recording"),
        ("run", "run holds a training run"),
        ("photos", "photos holds other files"),
        ("photos/cat.jpg", "cat.jpg is a file"),
    ] {
        assert_fails(&mut scene.command(&["record", "--screen", "--out", out]), &[holds, "--out"]);
        assert_fails(&mut scene.command(&["curate", "recording", "--out", out]), &[holds, "--out"]);
    }
    assert_fails(
        &mut scene.command(&["record", "--screen", "--out", "corpus"]),
        &["holds a corpus"],
    );
    assert!(snapshot(folder).unwrap() == before);
}

#[test]
fn one_bad_input_fails_the_command_and_not_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let recording = fixture("v1/recording");
    let mut curate = playtrace(
        folder.path(),
        &["curate", "typo", recording.to_str().unwrap(), "--out", "corpus"],
    );
    assert_fails(&mut curate, &["typo", "failed: 1; curated: 1"]);
    assert!(succeeds(&mut playtrace(folder.path(), &["inspect", "corpus"])).contains("minetest"));
}

#[test]
fn inspect_knows_each_kind_of_folder() {
    for kind in ["recording", "corpus", "run"] {
        assert!(succeeds(&mut playtrace(&fixture("v1"), &["inspect", kind])).starts_with(kind));
        let json = succeeds(&mut playtrace(&fixture("v1"), &["inspect", kind, "--json"]));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap()["kind"], kind);
    }
}

#[test]
fn the_windows_zip_is_not_packed_with_a_secret_key() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("playtrace.toml");
    std::fs::write(&config, "[upload]\r\nsecret_access_key = 'made-up'\r\n").unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/windows-zip");
    let mut pack = std::process::Command::new(script);
    pack.arg("--config").arg(config).arg("--out").arg(folder.path().join("team.zip"));
    assert_fails(&mut pack, &["has a secret_access_key", "--with-secret-key"]);
}
