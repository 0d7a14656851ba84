//! `list screens`, `correct --screen`, and what `correct` says it changed.

use std::{path::Path, process::Command};

use playtrace_schemas::{
    Mode,
    corpus::{Manifest, Step},
    document::Document,
};
use playtrace_testbed::{Corpus, FakeGame, Phase::*};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_fails, playtrace, succeeds};

/// This step of each recording shows a notice.
const NOTICE_STEP: usize = 90;

/// A corpus of two recordings of one game, which each show the same notice twice.
struct Notices(TempDir);

impl Notices {
    fn curate() -> Self {
        let notices = Self(tempfile::tempdir().unwrap());
        let script = [(Turn, 80), (Notice, 30), (Turn, 60), (Stand, 30), (Notice, 20), (Turn, 40)];
        for (id, seed) in [("a", 1), ("b", 2)] {
            FakeGame::new(id, seed, &script).write(&notices.0.path().join("in").join(id)).unwrap();
        }
        notices.run("curate in --out corpus");
        notices
    }

    fn command(&self, arguments: &str) -> Command {
        playtrace(self.0.path(), &arguments.split(' ').collect::<Vec<_>>())
    }

    fn run(&self, arguments: &str) -> String {
        succeeds(&mut self.command(arguments))
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"))).unwrap()
    }

    fn stderr(&self, arguments: &str) -> String {
        String::from_utf8(self.command(arguments).output().unwrap().stderr).unwrap()
    }

    fn corpus(&self) -> Corpus {
        Corpus::read(&self.0.path().join("corpus")).unwrap()
    }

    fn screen(&self, id: &str) -> Value {
        let listed = self.json("list corpus screens");
        listed["screens"].as_array().unwrap().iter().find(|row| row["id"] == id).unwrap().clone()
    }
}

fn opposite(mode: Option<Mode>) -> Mode {
    Mode::gui_if(mode != Some(Mode::Gui))
}

/// Fails unless the report lists exactly the steps whose mode differs between the two tables.
fn assert_lists_changes(report: &Value, before: &[Step], after: &[Step]) {
    let changed = before.iter().zip(after).filter(|(old, new)| old.mode != new.mode);
    let mut expected: Vec<String> = changed
        .map(|(old, new)| json!([new.episode_id, new.step, old.mode, new.mode]).to_string())
        .collect();
    let mut listed = Vec::new();
    for span in report["changes"]["spans"].as_array().unwrap() {
        let first = span["step"].as_u64().unwrap();
        for step in first..first + span["steps"].as_u64().unwrap() {
            listed.push(json!([span["episode_id"], step, span["from"], span["to"]]).to_string());
        }
    }
    expected.sort();
    listed.sort();
    assert!(!expected.is_empty());
    assert_eq!(listed, expected);
}

#[test]
fn screens_are_listed_with_their_shares_and_the_pictures_of_their_examples() {
    let notices = Notices::curate();
    let corpus = notices.corpus();
    let pictures = corpus.pictures().unwrap();
    let listed = notices.json("list corpus screens --pictures shots/new");
    let text = notices.run("list corpus screens");
    assert!(text.contains("playtrace correct corpus --screen ID"), "{text}");
    let screens = listed["screens"].as_array().unwrap();
    assert!(screens.len() >= 2, "{listed}");
    for screen in screens {
        let id = screen["id"].as_str().unwrap();
        assert!(
            text.lines().any(|line| line.starts_with(id) && line.contains("guessed")),
            "{text}"
        );
        let steps = corpus.steps.iter().filter(|step| step.screen.as_deref() == Some(id)).count();
        assert_eq!(screen["share"], steps as f64 / corpus.steps.len() as f64);

        let example = &screen["example"];
        let is_example =
            |step: &Step| example["episode_id"] == step.episode_id && example["step"] == step.step;
        let row = corpus.steps.iter().position(is_example).unwrap();
        let png = notices.0.path().join(screen["picture"].as_str().unwrap());
        let to_rgb = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-"];
        let decoded = Command::new("ffmpeg").arg("-i").arg(png).args(to_rgb).output().unwrap();
        assert_eq!(decoded.stdout.len(), pictures[row].len());
        let error = |picture: &Vec<u8>| -> u64 {
            picture.iter().zip(&decoded.stdout).map(|(a, b)| u64::from(a.abs_diff(*b))).sum()
        };
        let least = pictures.iter().map(error).min().unwrap();
        assert!(error(&pictures[row]) <= least + least / 10, "{id} shows another step");
    }
}

#[test]
fn one_answer_settles_and_names_a_screen_in_every_recording() {
    let notices = Notices::curate();
    let before = notices.corpus().steps;
    let id = before[NOTICE_STEP].screen.clone().unwrap();
    let guess = Mode::from_name(notices.screen(&id)["mode"].as_str().unwrap());
    let [guess, flipped] = [guess.unwrap(), opposite(guess)].map(Mode::name);

    let prefix = &id[..id.len() - 1];
    let report =
        notices.json(&format!("correct corpus --screen {prefix} --mode {flipped} --name tip"));
    let after = notices.corpus().steps;
    assert_lists_changes(&report, &before, &after);
    assert!(report["changes"]["totals"]["screen_answer"]["steps"].as_u64().unwrap() > 50);
    assert_eq!(report["relabelled"], 2);
    for step in [&after[NOTICE_STEP], &after[260 + NOTICE_STEP]] {
        assert_eq!(
            (step.mode.unwrap().name(), step.screen_name.as_deref()),
            (flipped, Some("tip"))
        );
    }

    let label = || ["mode", "name", "answered"].map(|field| notices.screen(&id)[field].clone());
    let said = notices.run(&format!("correct corpus --screen {id} --name notice"));
    assert!(said.contains("changed       nothing"), "{said}");
    assert_eq!(label(), [json!(flipped), json!("notice"), json!(true)]);
    let said = notices.run(&format!("correct corpus --screen {id} --mode {guess}"));
    assert!(
        said.contains("b-0000, steps ") && said.contains(&format!("{flipped} → {guess}")),
        "{said}"
    );
    assert_eq!(label(), [json!(guess), json!("notice"), json!(true)]);
    notices.run(&format!("correct corpus --screen {id} --name="));
    assert_eq!(label(), [json!(guess), Value::Null, json!(true)]);
}

#[test]
fn an_answer_that_waits_to_be_applied_is_listed_and_keeps_its_name() {
    let notices = Notices::curate();
    let manifest = notices.corpus().manifest;
    let summary = &manifest.screens()[0];
    let id = &summary.screen.id;
    let answer = summary.answer(opposite(Some(summary.screen.mode)), Some("map".into()));
    answer.append(&notices.0.path().join("corpus")).unwrap();
    assert_eq!(notices.screen(id)["pending_answer"], json!({"mode": answer.mode, "name": "map"}));
    assert!(notices.run("list corpus screens").contains("not applied"));

    let said = notices.run(&format!("correct corpus --screen {id} --mode gui"));
    assert!(said.contains("also applied"), "{said}");
    let screen = notices.screen(id);
    assert_eq!([&screen["name"], &screen["pending_answer"]], [&json!("map"), &Value::Null]);
}

#[test]
fn a_mistaken_answer_is_refused_and_not_stored() {
    let notices = Notices::curate();
    let id = notices.corpus().steps[0].screen.clone().unwrap();
    for (arguments, remedy) in [
        ("--screen nothing --mode gui".into(), "playtrace list corpus screens"),
        ("--screen= --mode gui".into(), "give more of the one you mean"),
        (format!("--screen {id}"), "--mode"),
        (format!("--screen {id} --exclude"), "cannot be used with"),
        (format!("--screen {id} --steps 1-2 --mode gui"), "cannot be used with"),
        ("--episode a --name map".into(), "cannot be used with"),
        ("--mode gui".into(), "--screen"),
    ] {
        assert_fails(&mut notices.command(&format!("correct corpus {arguments}")), &[remedy]);
    }
    assert!(!notices.0.path().join("corpus/corrections").exists());
}

#[test]
fn correct_tells_its_own_changes_from_those_elsewhere() {
    let notices = Notices::curate();
    let before = notices.corpus().steps;
    let mode = opposite(before[NOTICE_STEP].mode).name();
    let correct = format!("correct corpus --episode a --steps 82-107 --mode {mode}");
    let report = notices.json(&correct);
    assert_lists_changes(&report, &before, &notices.corpus().steps);
    assert_eq!(report["changes"]["totals"]["correction"], json!({"spans": 1, "steps": 26}));
    let spans = report["changes"]["spans"].as_array().unwrap();
    assert!(spans.iter().any(|span| span["kind"] == "inferred" && span["episode_id"] == "b-0000"));
    assert!(spans.is_sorted_by_key(|span| -span["steps"].as_i64().unwrap()));

    for (arguments, expected) in [
        (&*correct, "changed       nothing"),
        ("correct corpus --episode b --steps 10-29 --exclude", "b-0000, steps 10-29"),
        ("correct corpus --episode b --steps 20-39 --include", "included      10 steps in 1 span"),
        ("correct corpus --episode b --task wait", "b-0000, steps 0-259: \"wait\""),
        ("correct corpus --episode b --steps 240-259 --erase", "erased        20 steps"),
    ] {
        let said = notices.run(arguments);
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn a_game_is_doubtful_once_over_two_percent_of_it_may_be_wrong() {
    let notices = Notices::curate();
    let folder = notices.0.path().join("corpus");
    let set_confidence = |confidence: f32| {
        let mut manifest = Manifest::read(&folder).unwrap();
        let screens = manifest.recordings.iter_mut().flat_map(|entry| &mut entry.screens);
        screens.for_each(|screen| screen.confidence = confidence);
        manifest.write(&folder).unwrap();
        std::fs::copy(folder.join("corpus.json"), folder.join("corpus.backup.json")).unwrap();
    };
    set_confidence(0.99);
    assert_eq!(notices.json("inspect corpus")["doubtful_games"], json!([]));
    assert_eq!(notices.stderr("inspect corpus"), "");

    set_confidence(0.75);
    for arguments in ["inspect corpus", "curate --out corpus"] {
        let doubtful = &notices.json(arguments)["doubtful_games"][0];
        assert_eq!(doubtful["game"], "shades");
        assert!((doubtful["expected_error_share"].as_f64().unwrap() - 0.25).abs() < 1e-6);
        let warning = notices.stderr(arguments);
        for phrase in ["doubtful in shades (about 25%", "studio corpus", "list corpus screens"] {
            assert!(warning.contains(phrase), "{warning}");
        }
    }
}

#[test]
fn an_older_corpus_says_how_to_get_its_screens() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testbed/fixtures/v2");
    let output = playtrace(&fixtures, &["list", "corpus", "screens", "--json"]).output().unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), json!({"screens": []}));
    let advice = String::from_utf8(output.stderr).unwrap();
    assert!(advice.contains("playtrace curate --out corpus"), "{advice}");
}
