//! Tasks, gamepads, mixing and fine-tuning.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use super::{simulator::steps_held, *};

/// Adds the corpus `told`: the made-up game, played to the left with keys and to the right with a pad.
fn lab_with_tasks() -> Lab {
    let lab = Lab::new();
    let pad = [
        EventKind::Pad(Some("pad".into())),
        EventKind::PadAxis { slot: 0, value: 0.75 },
        EventKind::PadButton { code: "south".into(), down: true },
    ];
    lab.curate_with_task("lefty", "walk to the left", &[key_down("KeyA")], "told");
    lab.curate_with_task("righty", "jump right with the stick", &pad, "told");
    lab
}

#[test]
fn the_task_chooses_what_is_done_on_keys_and_on_a_pad() {
    let lab = lab_with_tasks();
    lab.train("told --out run --steps 500", "history.memory = 'none'\ndata.clips = 0");
    assert!(lab.run("eval run").0["pad_error"].as_f64() < Some(0.15));
    let play = |task: &str| {
        let mut play = lab.command("play run --env exec:shades --episodes 1 --guidance 1.5 --task");
        succeeds(play.arg(task));
        let inputs = lab.inputs();
        let stick = inputs.iter().map(|input| input["axes"]["left_x"].as_f64().unwrap());
        (steps_held(&inputs, "KeyA"), steps_held(&inputs, "south"), stick.sum::<f64>() / 60.0)
    };
    lab.simulate("run");
    for task in ["walk to the left", "Go left, on foot"] {
        let (key, button, stick) = play(task);
        assert!(key > 50 && button < 10 && stick < 0.15, "{task}: {key} {button} {stick}");
    }
    let (key, button, stick) = play("jump right with the stick");
    assert!(key < 10 && button > 50 && stick > 0.6, "{key} {button} {stick}");
}

impl Lab {
    /// Returns a command whose cache is empty, and whose hub, on loopback, has no model.
    pub fn offline(&self, arguments: &str) -> Command {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut client in listener.incoming().map(Result::unwrap) {
                BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
                client.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n").unwrap();
            }
        });
        let mut command = self.command(arguments);
        command.env("HF_ENDPOINT", address).env("PLAYTRACE_CACHE", self.path("cache"));
        command
    }
}

#[test]
fn an_encoder_may_be_a_folder_and_is_needed_only_for_new_words() {
    let lab = lab_with_tasks();
    lab.train("told --out by-name --steps 2", "");
    let cache = playtrace_util::cache_folder().unwrap();
    let encoder = cache.join("encoders/sentence-transformers/all-MiniLM-L6-v2");
    copy_folder(&encoder, &lab.path("minilm")).unwrap();
    lab.train("told --out run --steps 2", "text.encoder = 'minilm'");
    assert!(lab.read("run/tasks.safetensors") == lab.read("by-name/tasks.safetensors"));

    fs::remove_dir_all(lab.path("minilm")).unwrap();
    lab.simulate("run");
    lab.run("eval run");
    lab.run("train --out run --resume --steps 3");
    lab.assert_refuses("play run --window any --task swim", "new words need the run's encoder");

    let offline = |encoder: &str, out: &str| {
        lab.configure(&format!("text.encoder = '{encoder}'"));
        lab.offline(&format!("train told --config changed.toml --steps 2 --out {out}"))
    };
    assert_fails(&mut offline("auto", "deaf"), &["or to \"none\""]);
    succeeds(&mut offline("none", "deaf"));
    assert_fails(&mut offline("all-MiniLM-L6-v2", "refused"), &["404"]);
    assert!(!lab.path("refused").exists());
}

#[test]
fn filters_and_weights_choose_the_play_that_is_learned() {
    let lab = lab_with_tasks();
    let changes = format!("{PLAIN}\ndata.testers = ['lefty']");
    lab.train("corpus told --out filtered --steps 2", &changes);
    let manifest = lab.read_json("filtered/run.json");
    assert_eq!(manifest["layout"]["keys"], serde_json::json!(["KeyA", "KeyW"]));

    lab.curate_with_task("runner", "", &[key_down("ShiftLeft")], "running");
    let changes = format!("{PLAIN}\ndata.weights = [1, 30]");
    lab.train("corpus running --out weighted --steps 200", &changes);
    assert!(steps_held(&lab.simulate("weighted --temperature 0"), "ShiftLeft") > 55);

    for (changes, phrase) in [
        ("data.games = ['shade']", "there is no game \"shade\"; choose from: \"shades\""),
        ("data.skip_flags = ['lazy']", "\"long_idle\""),
        ("data.weights = [1]", "1 numbers for 2 corpora"),
        ("data.weights = [1, 1]\ndata.testers = ['lefty']", "corpus has nothing to train on"),
    ] {
        lab.configure(changes);
        lab.assert_refuses("train corpus told --out new --config changed.toml", phrase);
    }
}

#[test]
fn fine_tuning_keeps_what_was_learned_and_adds_new_keys_and_parts() {
    let lab = lab_with_tasks();
    lab.train("corpus --out first-run --steps 500", "history.memory = 'none'");
    // The new key sorts before the old, and the pad's axis comes before both.
    lab.write("more.toml", "training.learning_rate = 1e-6");
    let (_, stderr) =
        lab.run("train told --out tuned --init first-run --steps 1 --config more.toml");
    assert!(stderr.contains("new actions: axis left_x, KeyA, south"), "{stderr}");
    assert!(!stderr.contains("autoencoder:"), "{stderr}");
    let inputs = lab.simulate("tuned --temperature 0");
    assert!(steps_held(&inputs[..24], "KeyW") >= 22, "{inputs:?}");
    assert!(steps_held(&inputs[44..56], "KeyW") <= 3, "{inputs:?}");

    lab.write("more.toml", "history.memory = 'rebuilt'\nmodel.stem = 2");
    lab.run("train told --out grown --init tuned --steps 1 --config more.toml");
    assert!(lab.metrics("grown")[0].values["loss_history"] > 0.0);

    fs::remove_dir_all(lab.path("first-run")).unwrap();
    lab.run("train --out tuned --resume --steps 2");
    lab.assert_refuses("train told --out new --init tuned --preset tiny", "tuned has picture = ");
    lab.assert_refuses("train told --out new --init told", "give a run");
}
