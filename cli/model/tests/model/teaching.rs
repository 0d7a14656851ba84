//! `play --teach`, and ViZDoom's teachers.

use playtrace_loader::Position;
use playtrace_schemas::corpus::InputSource;

use super::*;

#[test]
fn the_teachers_steps_are_logged_as_played_and_the_models_have_no_input() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 3", "");
    lab.write_program("taught", include_str!("taught.py"));
    let (lessons, _) = lab.run("play run --env exec:taught --teach --out lessons --episodes 2");
    lab.add("lessons", 20, "taught-corpus");

    let dataset = lab.dataset("taught-corpus", &LoadOptions::default());
    let rows = dataset.episodes.iter().flat_map(|episode| &episode.rows);
    let logged = Vec::from_iter(rows.map(|row| row.input == InputSource::Logged));
    let is_teachers = |input: &Value| input["held"] == serde_json::json!(["KeyF", "right"]);
    assert_eq!(logged, Vec::from_iter(lab.inputs().iter().map(is_teachers)));
    assert_eq!(lessons["teacher_steps"], logged.iter().filter(|is_logged| **is_logged).count());
    assert!(!logged[0] && logged.chunk_by(|a, b| a == b).count() > 8, "they take turns");
    assert_eq!((dataset.episodes.len(), dataset.episodes[0].task.as_str()), (2, "learn"));
    assert_eq!(Vec::from_iter(dataset.all_keys()), ["KeyF", "right"]);

    let layout = playtrace_loader::ActionLayout::fit(&dataset, &dataset.logged_spans(), true);
    for step in (0..150).filter(|&step| logged[step]) {
        assert_eq!(layout.raw(&dataset, Position { episode: 0, step })[0], step as f32);
    }
    let stderr = lab.train("corpus taught-corpus --out taught-run --init run --steps 3", "");
    assert!(stderr.contains("new actions: KeyF"), "{stderr}");
}

#[test]
fn teaching_needs_a_teacher_and_a_new_folder() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 3", PLAIN);
    lab.simulate("run");
    let teach = |arguments: &str| lab.command(&format!("play run {arguments}"));
    assert_fails(&mut teach("--env exec:shades --teach --out lessons"), &["has no teacher"]);
    for incomplete in ["--env exec:shades --teach", "--env exec:shades --out lessons"] {
        assert_eq!(teach(incomplete).output().unwrap().status.code(), Some(2), "{incomplete}");
    }
    lab.write_program("taught", include_str!("taught.py"));
    assert_fails(&mut teach("--env exec:taught --teach --out corpus"), &["new or empty folder"]);
    assert!(!lab.path("lessons").exists());
}

#[test]
fn the_battle_teacher_fights_and_its_lessons_have_the_keys_of_its_collected_play() {
    let lab = Lab::new();
    let mut collect = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/vizdoom"));
    collect.args(["battle", "--hide-slips", "--episodes", "1", "--out"]).arg(lab.path("expert"));
    let scores: Value = serde_json::from_str(&succeeds(&mut collect).0).unwrap();
    assert!(scores["mean_reward"].as_f64() > Some(20.0), "{scores}");
    lab.add("expert", 35, "doom");
    lab.train("doom --out run --steps 3", "history.memory = 'none'\nmodel.frame_stride = 8");
    lab.run("play run --env vizdoom:battle --teach --out lessons --episodes 1 --sampler shrink");
    lab.add("lessons", 35, "taught");

    let [expert, taught] =
        ["doom", "taught"].map(|name| lab.dataset(name, &LoadOptions::default()));
    assert_eq!(expert.all_keys(), taught.all_keys());
    for dataset in [expert, taught] {
        let steps = dataset.steps_by_input(&Vec::from_iter(dataset.spans()));
        assert!(steps.logged > steps.missing && steps.missing > 50, "{steps:?}");
    }
}
