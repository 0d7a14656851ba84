//! `play --window`, on a real X server.

use playtrace_desktop::process::ask_to_quit;
use playtrace_testbed::{Corpus, Display, TestWindow};

use super::*;

#[test]
fn it_plays_only_while_the_game_has_focus_and_lets_go_however_it_ends() {
    let lab = Lab::new();
    lab.curate_with_task("runner", "", &[key_down("KeyD")], "running");
    lab.train("running --out run --steps 150", "");
    let display = Display::start(Size::new(640, 480)).unwrap();
    let open = |title, x| TestWindow::open(&display, title, [x, 30], Size::new(200, 200)).unwrap();
    let game = open("Game", 20);
    let other = open("Bank", 400);
    let start = |out: &str| {
        let mut play =
            lab.command(&format!("play run --window Game --temperature 0 --json --out {out}"));
        let report = fs::File::create(lab.path("report.json")).unwrap();
        play.env("DISPLAY", &display.name).env_remove("WAYLAND_DISPLAY");
        ChildGuard(play.stdout(report).stderr(Stdio::null()).spawn().unwrap())
    };
    let await_keys = |any: bool| wait_for("keys", || Ok((game.keys_down()? > 0) == any)).unwrap();
    let ends_well = |mut player: ChildGuard| {
        wait_for("the player to end", || Ok(player.0.try_wait()?.is_some())).unwrap();
        assert!(player.0.wait().unwrap().success());
        assert_eq!(game.keys_down().unwrap(), 0);
        lab.read_json("report.json")
    };
    let a_while = || std::thread::sleep(std::time::Duration::from_millis(700));

    other.focus().unwrap();
    let player = start("by-hotkey");
    wait_for("the recording", || Ok(lab.path("by-hotkey/recording.json").exists())).unwrap();
    for _ in 0..2 {
        a_while();
        assert_eq!(game.keys_down().unwrap(), 0);
        game.focus().unwrap();
        await_keys(true);
        a_while();
        other.focus().unwrap();
        await_keys(false);
    }
    game.focus().unwrap();
    await_keys(true);
    let mut user = display.connect().unwrap().injector().unwrap();
    for down in [true, false] {
        ["AltLeft", "ShiftRight", "KeyU"].iter().for_each(|code| user.key(code, down).unwrap());
    }
    let report = ends_well(player);
    assert!(report["steps"].as_u64() > Some(20) && report["plan_ms"]["p99"].is_f64(), "{report}");

    lab.add("by-hotkey", 20, "played");
    let played = Corpus::read(&lab.path("played")).unwrap();
    assert!(played.episodes.len() >= 2 && played.episodes[0].tester == "model");
    let keys = played.column(|step| step.keys.clone()).concat();
    assert!(keys.contains(&"KeyD".into()) && !keys.contains(&"KeyU".into()), "{keys:?}");

    let mut player = start("by-signal");
    await_keys(true);
    player.suspend(true).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(2));
    player.suspend(false).unwrap();
    ask_to_quit(&mut player.0);
    let report = ends_well(player);
    assert!(report["missed_steps"].as_u64() >= Some(35), "{report}");

    let player = start("by-closing");
    await_keys(true);
    game.close().unwrap();
    ends_well(player);
}
