//! The table of what a run trained on, and resuming on a corpus that has changed.

use std::ops::RangeInclusive;

use playtrace_curator::{Edit, correct_steps, forget, verify};
use playtrace_schemas::{
    Mode,
    run::{Header, trained_on::TrainedSpan},
};

use super::*;

impl Lab {
    fn trained_spans(&self, run: &str) -> Vec<TrainedSpan> {
        let run = self.path(run);
        TrainedSpan::read_all(&run, &Header::read(&run).unwrap()).unwrap().unwrap()
    }

    fn correct(&self, steps: RangeInclusive<u32>, edit: Edit) {
        let edit = Edit { episode_id: "first-0000".into(), steps: Some(steps), ..edit };
        correct_steps(&self.path("corpus"), edit, &Collected::default()).unwrap();
    }

    fn exclude(&self, step: u32, is_excluded: bool) {
        self.correct(step..=step, Edit { exclude: Some(is_excluded), ..Edit::default() });
    }

    fn forget(&self, tester: &str) {
        forget(&["corpus", "run"].map(|name| self.path(name)), tester, &Collected::default())
            .unwrap();
    }
}

#[test]
fn a_run_resumes_to_the_same_weights_on_a_changed_corpus_unless_its_own_play_is_gone() {
    let lab = Lab::new();
    // The episode is now in two pieces, which stay apart when this exclusion is undone.
    lab.exclude(290, true);
    let settings = format!("{PLAIN}\ndata.mode_balance = 0.5\ndata.clips = 0.5");
    lab.train("corpus --out run --steps 2", &settings);
    copy_folder(&lab.path("run"), &lab.path("unchanged")).unwrap();
    // Without its table, a run applies its filters again, as one of an older version does.
    fs::remove_file(lab.path("unchanged/trained-on.parquet")).unwrap();
    lab.run("train --out unchanged --resume --steps 12");
    let spans = lab.trained_spans("run");
    assert_eq!(lab.trained_spans("unchanged"), spans);
    assert!(spans.iter().any(|span| !span.clips.is_empty() && span.modes.len() > 1));

    let trained = spans[0].start + 5;
    let parted = spans.windows(2).find(|pair| pair[0].piece_start == pair[1].piece_start);
    let held_out = parted.unwrap()[1].start - 1;
    lab.curate_with_task("second", "", &[key_down("KeyA")], "corpus");
    lab.exclude(290, false);
    lab.exclude(held_out, true);
    lab.correct(
        0..=399,
        Edit { mode: Some(Mode::Gui), task: Some("new".into()), ..Edit::default() },
    );
    lab.run("train --out run --resume --steps 12");
    assert!(lab.read("run/model.safetensors") == lab.read("unchanged/model.safetensors"));
    // The held-out play has changed too, and validation follows it.
    let [metrics, unchanged] = ["run", "unchanged"].map(|run| {
        let mut rows = lab.metrics(run);
        rows.iter_mut()
            .for_each(|row| row.values.retain(|name, _| !name.starts_with("validation")));
        rows
    });
    assert_eq!(metrics, unchanged);

    let resume = "train --out run --resume --steps 13";
    lab.exclude(trained, true);
    lab.assert_refuses(resume, &format!("step {trained} of first-0000 has since been excluded"));
    lab.exclude(trained, false);
    let table = lab.read("run/trained-on.parquet");
    lab.write("run/trained-on.parquet", &table[..table.len() / 2]);
    lab.assert_refuses(resume, "trained-on.parquet is damaged");
    assert_eq!(verify(&lab.path("run"), &Collected::default()).unwrap().failed.len(), 1);
    lab.write("run/trained-on.parquet", table);

    lab.forget("second");
    assert_eq!(lab.trained_spans("run"), spans, "it describes no play of theirs");
    lab.curate_with_task("third", "", &[], "corpus");
    forget(&[lab.path("corpus")], "script", &Collected::default()).unwrap();
    lab.assert_refuses(resume, "it has no recording first, which may have been forgotten");
    lab.forget("script");
    assert!(!lab.path("run/trained-on.parquet").exists());
    lab.assert_refuses(resume, "`forget` has deleted the table");
}

#[test]
fn filters_on_the_command_line_join_those_of_a_recipe_and_choose_what_is_scored() {
    let lab = Lab::new();
    // The id 46 falls into the test split.
    lab.curate("46", 4, 20, "corpus");
    lab.write("spans.csv", "episode_id,start,steps\nfirst,100,300\n46,0,80\n");
    let recipe = format!("{PLAIN}\ndata.from = 'spans.csv'\ndata.skip_flags = ['stuck']");
    let train = "corpus --out run --steps 1 --split train,test --skip-flags partial";
    lab.train(train, &recipe);
    let spans = lab.trained_spans("run");
    assert_eq!((&*spans[0].recording_id, spans[0].steps), ("46", 79), "its last step is partial");
    assert!(spans[1..].iter().all(|span| span.start >= 100 && span.start + span.steps <= 400));
    let data = &lab.read_json("run/run.json")["config"]["data"];
    assert_eq!(data["skip_flags"], serde_json::json!(["stuck", "partial"]));
    assert_eq!(data["from"], "../spans.csv");

    fs::remove_file(lab.path("spans.csv")).unwrap();
    lab.train(&format!("{train} --resume"), &recipe);
    lab.assert_refuses("train --out run --resume --mode gui", "began with another filter");
    lab.assert_refuses("eval run --split test", "that the run did not train on");
    lab.curate("later", 4, 20, "corpus");
    let (scores, _) = lab.run("eval run --mode gameplay");
    assert_eq!(scores["filters"], serde_json::json!({"modes": ["gameplay"]}));
    assert!(scores["steps"]["gui"] == 0 && scores["steps"]["gameplay"].as_u64() > Some(0));
}
