//! The commands that make, change and check a corpus.

use std::process::Stdio;

use playtrace_testbed::{Corpus, FakeGame, Phase::*, copy_folder, fixture, wait_for};
use serde_json::Value;

use crate::{assert_fails, playtrace, succeeds};

#[test]
fn a_corpus_is_curated_corrected_audited_and_purged() {
    let folder = tempfile::tempdir().unwrap();
    let play = FakeGame { lag_ms: [200; 2], ..FakeGame::new("a", 1, &[(Turn, 100), (Menu, 20)]) };
    play.write(&folder.path().join("in")).unwrap();
    let command =
        |arguments: &str| playtrace(folder.path(), &arguments.split(' ').collect::<Vec<_>>());
    let run = |arguments: &str| succeeds(&mut command(arguments));

    assert!(run("curate in --out corpus --tester ann --split-by tester").contains("a: lag 200 ms"));
    assert!(!run("curate --out corpus --fix-sync").contains("--fix-sync corrects it"));
    run("correct corpus --episode a-0000 --steps 10-29 --exclude");
    let ledger = run("inspect corpus --ledger");
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        ledger.lines().any(|line| words(line) == "shades ann flagged excluded gameplay 1.00"),
        "{ledger}"
    );
    assert_fails(&mut command("correct corpus --episode a-0000"), &["--mode"]);
    assert_fails(&mut command("curate --out corpus --game doom"), &["name the recordings"]);
    assert_fails(&mut command("curate --out nowhere"), &["nowhere does not exist"]);

    assert!(run("verify corpus").contains("intact"));
    let video =
        Corpus::read(&folder.path().join("corpus")).unwrap().episodes[0].video.clone().unwrap();
    std::fs::write(folder.path().join("corpus").join(&video), "other").unwrap();
    assert_fails(&mut command("verify corpus"), &[&video, "has changed"]);

    let forgotten: Value = serde_json::from_str(&run("forget corpus --tester ann --json")).unwrap();
    assert_eq!(forgotten["steps"], 120);
    assert!(run("curate in --out corpus").contains("nothing was curated"));
    assert!(run("inspect corpus").contains("empty"));
}

#[test]
fn a_kill_leaves_the_last_corpus_whole_and_a_rerun_finishes_the_work() {
    let folder = tempfile::tempdir().unwrap();
    for (id, steps) in [("a", 20), ("b", 400)] {
        FakeGame::new(id, steps as u64, &[(Turn, steps)])
            .write(&folder.path().join("in").join(id))
            .unwrap();
    }
    succeeds(&mut playtrace(folder.path(), &["curate", "in/a", "--out", "corpus"]));
    let mut curate = playtrace(folder.path(), &["curate", "in", "--out", "corpus"]);
    // Its video, once it is being written and once it is finished.
    for sign in ["corpus/.staging/1", "corpus/.staging/video"] {
        let mut child = curate.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_for(sign, || Ok(folder.path().join(sign).exists() || child.try_wait()?.is_some()))
            .unwrap();
        child.kill().and(child.wait()).unwrap();
        succeeds(&mut playtrace(folder.path(), &["verify", "corpus"]));
        assert!(
            [20, 420].contains(&Corpus::read(&folder.path().join("corpus")).unwrap().steps.len())
        );
    }
    succeeds(&mut curate);
    assert_eq!(Corpus::read(&folder.path().join("corpus")).unwrap().pictures().unwrap().len(), 420);
}

#[test]
fn a_released_corpus_stays_whole_wherever_its_upgrade_is_killed() {
    for stored in ["v1/corpus", "v2/corpus"].map(fixture) {
        let times = Corpus::read(&stored).unwrap().column(|step| step.t_ns);
        let mut upgraded = Vec::new();
        // The last sign never comes, so that upgrade is not interrupted.
        for sign in [".staging/0", ".staging/steps", ".journal", "index", "never"] {
            let folder = tempfile::tempdir().unwrap();
            let corpus = folder.path().join("corpus");
            copy_folder(&stored, &corpus).unwrap();
            let mut upgrade = playtrace(folder.path(), &["curate", "--out", "corpus"]);
            let mut child = upgrade.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            while !corpus.join(sign).exists() && child.try_wait().unwrap().is_none() {
                std::thread::yield_now();
            }
            child.kill().and(child.wait()).unwrap();
            succeeds(&mut playtrace(folder.path(), &["verify", "corpus"]));
            assert_eq!(Corpus::read(&corpus).unwrap().column(|step| step.t_ns), times, "{sign}");

            succeeds(&mut upgrade);
            assert_eq!(std::fs::read_dir(corpus.join("steps")).unwrap().count(), 1, "{sign}");
            upgraded.push(Corpus::read(&corpus).unwrap().steps);
        }
        assert!(upgraded.iter().all(|steps| *steps == upgraded[0]));
    }
}

#[test]
fn names_with_control_characters_print_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let mut play = FakeGame::new("a", 1, &[(Turn, 20)]);
    play.manifest.game = "game\u{1b}]0;title\u{7}".into();
    play.manifest.tester = Some("tester\u{1b}[2J\nverdict sound".into());
    play.write(&folder.path().join("in")).unwrap();
    for arguments in ["inspect in", "curate in --out corpus", "inspect corpus --ledger"] {
        let arguments: Vec<_> = arguments.split(' ').collect();
        let output = playtrace(folder.path(), &arguments).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(printed.contains("]0;title"), "{printed}");
        assert!(
            !printed.contains(['\u{1b}', '\u{7}']) && !printed.contains("\nverdict"),
            "{printed}"
        );
    }
}

#[test]
fn inspect_reports_corrections_that_wait_or_are_lost() {
    let folder = tempfile::tempdir().unwrap();
    FakeGame::new("a", 1, &[(Turn, 40)]).write(&folder.path().join("in")).unwrap();
    let said = |arguments: &str| {
        let output = playtrace(folder.path(), &arguments.split(' ').collect::<Vec<_>>()).output();
        let output = output.unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    said("curate in --out corpus");
    let corrections = folder.path().join("corpus/corrections");
    std::fs::create_dir(&corrections).unwrap();
    let line =
        r#"{"version":1,"recording_id":"a","start_ns":0,"end_ns":1001000000000,"exclude":true}"#;
    std::fs::write(corrections.join("mine.jsonl"), line).unwrap();
    assert!(said("inspect corpus").contains("not applied"), "{}", said("inspect corpus"));
    said("curate --out corpus");
    assert!(!said("inspect corpus").contains("not applied"));
    std::fs::remove_dir_all(corrections).unwrap();
    assert!(said("inspect corpus").contains("mine.jsonl"), "{}", said("inspect corpus"));
}

#[test]
fn a_forgotten_tester_is_known_only_to_whoever_has_the_key() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let forgotten = folders.each_ref().map(|folder| {
        let folder = folder.path();
        FakeGame::new("a", 1, &[(Turn, 20)]).write(&folder.join("in/a")).unwrap();
        succeeds(&mut playtrace(folder, &["curate", "in", "--out", "corpus"]));
        succeeds(&mut playtrace(folder, &["forget", "corpus", "--tester", "script"]));
        Corpus::read(&folder.join("corpus")).unwrap().manifest.forgotten
    });
    assert_ne!(forgotten[0], forgotten[1], "the same id must not give the same hash");

    // Without the key, nobody can tell whether a new recording is the forgotten tester's.
    let folder = folders[0].path();
    FakeGame::new("b", 2, &[(Turn, 20)]).write(&folder.join("later")).unwrap();
    let mut curate = playtrace(folder, &["curate", "later", "--out", "corpus"]);
    assert!(succeeds(&mut curate).contains("nothing was curated"));
    let key = std::fs::read_dir(folder.join("keys")).unwrap().next().unwrap().unwrap().path();
    std::fs::remove_file(&key).unwrap();
    assert_fails(&mut curate, &[key.to_str().unwrap()]);
    std::fs::write(key, "").unwrap();
    assert!(succeeds(&mut curate).contains("1 encoded"));
}
