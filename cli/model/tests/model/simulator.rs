//! `play --env` and `eval --lasi`.

use std::os::unix::fs::PermissionsExt;

use super::*;

pub const STEPS: usize = 60;

impl Lab {
    pub fn write_program(&self, name: &str, code: &str) {
        self.write(name, code);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Plays one episode of the made-up game, and returns the input of each step.
    pub fn simulate(&self, arguments: &str) -> Vec<Value> {
        self.write_program("shades", include_str!("shades.py"));
        self.run(&format!("play {arguments} --env exec:shades --episodes 1"));
        self.inputs()
    }

    /// Returns the inputs of the last episode.
    pub fn inputs(&self) -> Vec<Value> {
        let inputs = fs::read_to_string(self.path("inputs.jsonl")).unwrap();
        inputs.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Counts the steps in which `key` is held.
pub fn steps_held(inputs: &[Value], key: &str) -> usize {
    inputs.iter().filter(|input| input["held"].as_array().unwrap().contains(&key.into())).count()
}

#[test]
fn a_run_plays_as_its_corpus_did() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 600", "history.memory = 'none'");
    let inputs = lab.simulate("run --temperature 0");
    assert!(steps_held(&inputs[..36], "KeyW") >= 33, "{inputs:?}");
    assert!(steps_held(&inputs[44..56], "KeyW") <= 2, "{inputs:?}");
    let mouse =
        |step: usize| [0, 1].map(|axis| inputs[step]["mouse"][axis].as_f64().unwrap().round());
    assert_eq!([mouse(20), mouse(50)], [[5.0, 0.0], [0.0, 1.0]]);

    let (scores, _) = lab.run("play run --env exec:shades --episodes 3 --seed 4");
    assert_eq!((&scores["mean_reward"], &scores["steps"]), (&5.0.into(), &180.into()));
    assert!((scores["standard_error"].as_f64().unwrap() - 3f64.sqrt().recip()).abs() < 1e-9);
}

#[test]
fn a_seed_fixes_the_play_and_zero_temperature_needs_none() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 3", "");
    let play = |arguments| lab.simulate(&format!("run {arguments}"));
    assert!(play("--seed 1") == play("--seed 1") && play("--seed 1") != play("--seed 2"));
    assert_eq!(play("--seed 1 --temperature 0"), play("--seed 2 --temperature 0"));
}

#[test]
fn simulators_that_share_the_episodes_give_the_figures_of_one() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 3", "");
    lab.write_program("shades", include_str!("shades.py"));
    let lasi = "eval run --lasi --env exec:shades --seed 4 --episodes 3";
    let (shared, _) = lab.run(&format!("{lasi} --jobs 2"));
    assert_eq!(shared["samplers"][0]["closed_loop"]["mean_reward"], 5.0, "a reward is the seed");
    assert_eq!(shared, lab.run(lasi).0);
}

#[test]
fn each_ablation_trains_evaluates_and_plays() {
    let lab = Lab::new();
    for (index, changes) in [
        "loss.video = 0\nmodel.per_mode_heads = false\nhistory.memory = 'none'\ndata.clips = 0",
        "model.plan = 8\nmodel.frame_stride = 4\nloss.video_plans = 1",
        "model.mask = 'joint'\nhistory.memory = 'persistent'\nmodel.stem = 2",
    ]
    .into_iter()
    .enumerate()
    {
        lab.train(&format!("corpus --out run{index} --steps 3"), changes);
        let (scores, _) = lab.run(&format!("eval run{index}"));
        let steps = ["gameplay", "gui"].map(|mode| scores["steps"][mode].as_u64().unwrap());
        assert_eq!(steps[0] + steps[1], 24 * [32, 24, 32][index]);
        assert_eq!(lab.simulate(&format!("run{index}")).len(), STEPS);
        assert_eq!(lab.metrics(&format!("run{index}"))[2].values["loss_video"] > 0.0, index > 0);
    }
    lab.assert_refuses("play run1 --window any", "train with model.plan = 16");
}

#[test]
fn a_simulator_that_misbehaves_is_named_with_the_cause() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 3", "");
    let greet = |rate, width| {
        format!(r#"echo '{{"protocol":1,"rate":{rate},"width":{width},"height":4}}'"#)
    };
    let reply = r#"read -r line; echo '{"reward":0,"done":false}'"#;
    for (script, phrase) in [
        ("true".into(), "exec:game ended before its time"),
        ("echo Loading...".into(), "wrote \"Loading...\", which is not the protocol"),
        (greet(35, 4), "steps at 35 Hz and the run at 20 Hz"),
        (greet(20, 100_000), "give sides from 1 to 8192"),
        (
            format!("{}; {reply}; printf half", greet(20, 4)),
            "at seed 0: exec:game ended before its time",
        ),
        (greet(20, 4).replace("20", "20.5"), "give it the fields in docs/playing.md"),
        (format!("{}; read -r line; head -c 9 /dev/zero", greet(20, 4)), "only when asked"),
        (
            format!("{}; {reply}", greet(20, 4)).replace("false", r#"false,"state":[1]"#),
            "named 0 values of state and gave 1",
        ),
        (
            format!("{}; {}; read -r line", greet(20, 4), reply.replace("false", "true")),
            "at seed 1, after 1 with a mean reward of 0.00",
        ),
    ] {
        lab.write_program("game", &format!("#!/bin/sh\n{script}\n"));
        lab.assert_refuses("play run --env exec:game", phrase);
    }
    lab.assert_refuses("play run --env doom", "give vizdoom:SCENARIO");
    lab.assert_refuses("play run --env exec:no-such-game", "cannot start no-such-game");
    lab.assert_refuses("play run --env vizdoom:typo", "defend_the_center");
    lab.assert_refuses("play run --env exec:game --guidance 2", "guidance needs a run with tasks");
    lab.assert_refuses("play corpus --env exec:game", "give a run");
}

#[test]
fn the_vizdoom_experts_play_trains_a_run_that_plays_vizdoom() {
    let lab = Lab::new();
    let mut collect = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/vizdoom"));
    collect.args(["defend_the_line", "--episodes", "1", "--out"]).arg(lab.path("expert"));
    let scores: Value = serde_json::from_str(&succeeds(&mut collect).0).unwrap();
    assert!(scores["mean_reward"].as_f64() > Some(15.0), "{scores}");
    lab.add("expert", 35, "doom");
    let stderr = lab.train("doom --out run --steps 30", "history.memory = 'none'");
    assert!(stderr.contains("state: HEALTH\n"), "only what the paper's model gets: {stderr}");

    let before = snapshot(lab.0.path()).unwrap();
    let (scores, stderr) = lab.run("play run --env vizdoom:defend_the_line --episodes 1");
    assert!(scores["steps"].as_u64() > Some(100) && !stderr.contains("warning"), "{stderr}");
    assert!(snapshot(lab.0.path()).unwrap() == before, "the engine leaves no litter");

    let (lasi, _) = lab.run("eval run --lasi --env vizdoom:defend_the_line --episodes 1");
    assert!(lasi["axes"][0]["association"][0].as_f64() > Some(0.8), "a raw model copies its noise");
    assert_eq!(lasi["axes"].as_array().unwrap().len(), 1, "Doom has no pitch");
    let samplers = lasi["samplers"].as_array().unwrap();
    let central = samplers.iter().find(|trial| trial["temperature"] == 0.0).unwrap();
    let drift = |trial: &Value| trial["closed_loop"]["drift"].as_f64().unwrap();
    assert!(drift(central) < 0.01 && central["diversity"].as_f64() < Some(1e-4));
    assert!(drift(&samplers[0]) > 1.0 && samplers[0]["diversity"].as_f64() > Some(0.1));
    assert!(lab.read("run/eval/lasi-env.png").starts_with(b"\x89PNG"));
    assert!(!lab.path("run/eval/lasi.json").exists(), "which a plain --lasi would replace");
}
