//! Games that are played with a pointer: training, and play in a simulator and in a window.

use playtrace_schemas::Mode;
use playtrace_testbed::{Corpus, Display, PointerGame, Scene, TestWindow};

use super::*;

impl Lab {
    /// Curates `aiming`, in whose gameplay the pointer goes to a target.
    fn write_aiming_corpus(&self, episodes: usize) {
        let game = PointerGame::new("aim", vec![vec![Scene::Aim]; episodes]);
        PointerGame { mode: Some(Mode::Gameplay), ..game }.write(&self.path("aim")).unwrap();
        self.add("aim", 20, "aiming");
    }
}

#[test]
fn a_model_learns_to_move_the_pointer_to_a_target_in_gameplay() {
    let lab = Lab::new();
    lab.write_aiming_corpus(60);
    let stderr = lab.train("aiming --out run --steps 1000", &format!("{PLAIN}\nloss.video = 0"));
    assert!(stderr.contains("the model is given its position"), "{stderr}");
    let counts = &lab.read_json("run/run.json")["layout"]["pointer_counts"];
    assert!([0, 1].iter().all(|&axis| counts[axis].as_f64().unwrap().round() == 400.0), "{counts}");

    lab.write_program("game", include_str!("aim.py"));
    let distance = |variable: &str| {
        let mut play = lab.command("play run --env exec:game --episodes 12 --temperature 0 --json");
        let scores: Value = serde_json::from_str(&succeeds(play.env(variable, "1")).0).unwrap();
        scores["mean_reward"].as_f64().unwrap()
    };
    let [sighted, blind] = ["SIGHTED", "BLIND"].map(distance);
    println!("the pointer ends {sighted:.3} from the target, and {blind:.3} if it is not given");
    assert!(sighted < 0.1 && blind > 2.0 * sighted, "{sighted} {blind}");

    // The window shows no target, so only the target's height is known. The window is twice as
    // high as the one in training, and the pointer begins below it.
    let display = Display::start(Size::new(640, 960)).unwrap();
    let game = TestWindow::open(&display, "Game", [20, 30], Size::new(600, 800)).unwrap();
    game.show_cursor(false).unwrap();
    game.move_pointer_to(300, 850).unwrap();
    game.focus().unwrap();
    let mut play = lab.command("play run --window Game --temperature 0 --duration 5 --out played");
    succeeds(play.env("DISPLAY", &display.name).env_remove("WAYLAND_DISPLAY"));
    lab.add("played", 20, "replay");
    let steps = Corpus::read(&lab.path("replay")).unwrap().steps;
    let heights = Vec::from_iter(steps.iter().filter_map(|step| step.cursor_y));
    assert!(heights[0] > 1.0 && (heights[heights.len() - 1] - 0.5).abs() < 0.12, "{heights:?}");
}

#[test]
fn a_first_person_game_is_trained_without_its_menus_pointer() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 1", PLAIN);
    let manifest = lab.read_json("run/run.json");
    assert_eq!(manifest["state"], serde_json::json!([]));
    assert!(manifest["layout"].get("pointer_counts").is_none());
}

#[test]
fn a_stored_run_of_a_pointer_game_evaluates_plays_and_is_fine_tuned() {
    let lab = Lab::new();
    lab.copy_fixture("v4/run", "stored");
    let stored = lab.read_json("stored/eval/scores.json")["motion_error"].as_f64().unwrap();
    let motion_error = lab.run("eval stored").0["motion_error"].as_f64().unwrap();
    assert!((motion_error / stored - 1.0).abs() < 0.01, "{motion_error}, not {stored}");
    assert_eq!(lab.simulate("stored").len(), simulator::STEPS);
    lab.run("train corpus --out first-person --init stored --steps 2");

    lab.write_aiming_corpus(8);
    lab.copy_fixture("v3/run", "older");
    let (_, stderr) = lab.run("train aiming --out tuned --init older --steps 2");
    assert!(stderr.contains("the model is given its position"), "{stderr}");
}
