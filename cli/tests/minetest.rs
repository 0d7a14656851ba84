//! A real game as the judge. It has this test executable, and so the machine, to itself.

use std::{
    path::Path,
    process::{Command, Stdio},
    sync::Mutex,
    thread::sleep,
    time::Duration,
};

use playtrace_desktop::{clock, process::ask_to_quit};
use playtrace_media::VideoReader;
use playtrace_schemas::recording::{self, Event, EventKind, EventReader};
use playtrace_testbed::{ChildGuard, Film, Game, Minetest, wait_for};

const PLAYTRACE: &str = env!("CARGO_BIN_EXE_playtrace");
static ONE_GAME_AT_A_TIME: Mutex<()> = Mutex::new(());

#[test]
fn minetests_menus_are_labelled() {
    let _turn = ONE_GAME_AT_A_TIME.lock();
    let playtrace = Path::new(PLAYTRACE);
    let folder = tempfile::tempdir().unwrap();
    let film = Film::record(playtrace, Game::Minetest, 1, 8, folder.path()).unwrap();
    let score = film.score(playtrace, Some("unknown")).unwrap();
    println!("{score}");
    assert!(score.f1() >= 0.95);
}

#[test]
fn a_password_typed_in_the_chat_is_not_recorded_with_no_flag_and_no_config() {
    let _turn = ONE_GAME_AT_A_TIME.lock();
    let game = Minetest::start(false).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("evening");
    let mut record = Command::new(PLAYTRACE);
    record.args(["record", "--window", "Minetest", "--out"]).arg(&out).current_dir(folder.path());
    record.env("DISPLAY", &game.display.name).env_remove("WAYLAND_DISPLAY");
    let mut recorder = ChildGuard(record.stdout(Stdio::null()).spawn().unwrap());
    let events = || -> Vec<Event> {
        EventReader::open(&out).map_or(Vec::new(), |events| events.map_while(Result::ok).collect())
    };
    let let_frames_pass = || {
        let later_ns = clock::now_ns() + 500_000_000;
        let is_later =
            |event: &Event| matches!(event.kind, EventKind::Frame(_)) && event.t_ns > later_ns;
        wait_for("a frame", || Ok(events().iter().any(is_later))).unwrap();
    };
    let mut input = game.display.connect().unwrap().injector().unwrap();
    let mut tap = |code: &str, then_wait_ms| {
        input.key(code, true).unwrap();
        sleep(Duration::from_millis(120));
        input.key(code, false).unwrap();
        sleep(Duration::from_millis(then_wait_ms));
    };

    let_frames_pass();
    tap("KeyT", 1000);
    "HUNGRY".chars().for_each(|letter| tap(&format!("Key{letter}"), 50));
    tap("Enter", 0);
    let_frames_pass();
    tap("KeyW", 0);
    let_frames_pass();
    ask_to_quit(&mut recorder.0);
    assert!(recorder.0.wait().unwrap().success());

    let pressed = events().into_iter().filter_map(|event| match event.kind {
        EventKind::Key { code, down: true } => Some(code),
        _ => None,
    });
    assert_eq!(pressed.collect::<Vec<_>>(), ["KeyT", "KeyW"]);

    // The message is shown at the top of the window once it has been sent.
    let mut video = VideoReader::open(&recording::video_segment(&out, 0)).unwrap();
    let mut is_top_black = Vec::new();
    while video.advance().unwrap().is_some() {
        let picture = video.picture(Minetest::SIZE).unwrap();
        let top = &picture.luma()[..Minetest::SIZE.pixels() / 3];
        assert!(!picture.is_black());
        is_top_black.push(top.iter().all(|&luma| luma < 24));
    }
    is_top_black.dedup();
    assert_eq!(is_top_black, [false, true]);
}
