//! Nothing is kept while the game lacks focus, however it loses it, nor what covers it or is masked.

use std::collections::BTreeSet;

use playtrace_schemas::{
    Size,
    recording::{EventKind, Pause},
};
use playtrace_testbed::{Corpus, TestWindow};

use crate::{Scene, assert_fails, colour_at, stop, succeeds};

/// Holds W, leaves the game, types a secret while the game is red, comes back and taps E.
fn assert_nothing_leaks(
    mut scene: Scene,
    arguments: &[&str],
    leave: fn(&Scene),
    come_back: fn(&Scene),
) {
    let recorder = scene.record(arguments);
    scene.input.key("KeyW", true).unwrap();
    scene.let_frames_pass();
    leave(&scene);
    scene.input.key("KeyW", false).unwrap();
    scene.tap("KeyP");
    scene.input.motion(5, 0).unwrap();
    scene.flash_red();
    come_back(&scene);
    scene.let_frames_pass();
    scene.tap("KeyE");
    stop(recorder);

    assert_eq!(scene.recorded_keys(), "+KeyW -KeyW +KeyE -KeyE");
    assert!(!scene.events().iter().any(|event| matches!(event.kind, EventKind::Motion { .. })));
    let corpus = scene.curate();
    assert_eq!(corpus.episodes.len(), 2);
    assert!(corpus.steps[corpus.episodes[0].steps as usize].keys.is_empty());
    assert!(corpus.pictures().unwrap().iter().all(|picture| colour_at(picture, 30, 30) != "red"));
}

#[test]
fn when_another_window_takes_the_focus() {
    for arguments in [&["--window", "game"][..], &["--screen"]] {
        assert_nothing_leaks(
            Scene::focused(),
            arguments,
            |s| s.other.focus().unwrap(),
            |s| s.game.focus().unwrap(),
        );
    }
}

#[test]
fn when_a_password_prompt_grabs_the_keyboard() {
    for scene in [Scene::focused(), Scene::new()] {
        let grab = |s: &Scene| s.other.grab_keyboard(true).unwrap();
        let ungrab = |s: &Scene| s.other.grab_keyboard(false).unwrap();
        assert_nothing_leaks(scene, &["--window", "game"], grab, ungrab);
    }
}

#[test]
fn when_the_game_gets_the_focus_under_a_prompt_that_holds_the_keyboard() {
    let leave = |s: &Scene| {
        s.other.move_pointer_to(9, 9).unwrap();
        s.other.focus().unwrap();
        s.other.grab_keyboard(true).unwrap();
        s.game.focus().unwrap();
        s.game.move_pointer_to(99, 99).unwrap();
    };
    let ungrab = |s: &Scene| s.other.grab_keyboard(false).unwrap();
    assert_nothing_leaks(Scene::focused(), &["--window", "game"], leave, ungrab);
}

#[test]
fn when_keys_follow_the_pointer_out_of_the_game() {
    let leave = |s: &Scene| s.other.move_pointer_to(9, 9).unwrap();
    let enter = |s: &Scene| s.game.move_pointer_to(99, 99).unwrap();
    assert_nothing_leaks(Scene::new(), &["--window", "game"], leave, enter);
}

#[test]
fn a_game_that_grabs_the_keyboard_itself_keeps_its_focus() {
    for mut scene in [Scene::focused(), Scene::new()] {
        let recorder = scene.record(&["--window", "game"]);
        scene.input.key("KeyW", true).unwrap();
        scene.game.grab_keyboard(true).unwrap();
        scene.tap("KeyA");
        scene.game.grab_keyboard(false).unwrap();
        scene.input.key("KeyW", false).unwrap();
        stop(recorder);
        assert_eq!(scene.recorded_keys(), "+KeyW +KeyA -KeyA -KeyW");
    }
}

#[test]
fn only_all_input_keeps_what_is_typed_elsewhere() {
    let mut scene = Scene::focused();
    let recorder = scene.record(&["--screen", "--all-input"]);
    scene.other.focus().unwrap();
    scene.tap("KeyP");
    stop(recorder);
    assert_eq!(scene.recorded_keys(), "+KeyP -KeyP");

    let mut scene = Scene::new();
    scene.game.move_pointer_to(300, 400).unwrap();
    let recorder = scene.record(&["--screen"]);
    scene.other.focus().unwrap();
    scene.tap("KeyP");
    stop(recorder);
    assert_eq!(scene.recorded_keys(), "");
}

#[test]
fn a_window_on_top_of_the_game_is_black_from_its_first_frame_to_its_last() {
    let scene = Scene::focused();
    let recorder = scene.record(&["--window", "game", "--fps", "120"]);
    let popup =
        TestWindow::open(&scene.display, "Message", [140, 150], Size::new(200, 200)).unwrap();
    popup.paint(0xff_00_00).unwrap();
    scene.let_frames_pass();
    for shown in [false, true].repeat(40).into_iter().chain([false]) {
        popup.show(shown).unwrap();
        std::thread::sleep(std::time::Duration::from_millis(7));
    }
    scene.let_frames_pass();
    stop(recorder);

    succeeds(&mut scene.command(&["curate", "my évening", "--out", "corpus", "--rate", "120"]));
    let pictures = Corpus::read(&scene.folder.path().join("corpus")).unwrap().pictures().unwrap();
    let corners: BTreeSet<_> = pictures
        .iter()
        .map(|picture| [colour_at(picture, 30, 30), colour_at(picture, 200, 200)])
        .collect();
    assert_eq!(corners, [["blue", "black"], ["blue", "blue"]].into());
}

#[test]
fn a_profile_masks_its_regions_and_all_of_a_chat() {
    let mut scene = Scene::focused();
    let chats = "chats = [{ open = ['T'], close = ['Enter'] }]";
    let masks = "masks = [{ left = 0.5, top = 0.5, right = 1, bottom = 1 }]";
    scene.write("our game.toml", &format!("name = 'ours'\n{chats}\n{masks}"));
    let on_screen = ["record", "--screen", "--game", "our game.toml", "--out", "new"];
    assert_fails(&mut scene.command(&on_screen), &["has masks", "--window"]);
    let recorder = scene.record(&["--window", "game", "--game", "our game.toml"]);
    scene.let_frames_pass();
    scene.tap("KeyT");
    scene.await_event(EventKind::Pause(Pause::Chat));
    scene.tap("KeyP");
    scene.flash_red();
    scene.tap("Enter");
    scene.let_frames_pass();
    scene.tap("KeyE");
    stop(recorder);

    assert_eq!(scene.recorded_keys(), "+KeyT -KeyT +KeyE -KeyE");
    let corpus = scene.curate();
    assert_eq!((corpus.episodes.len(), &*corpus.episodes[0].game), (2, "ours"));
    for picture in corpus.pictures().unwrap() {
        assert!(colour_at(&picture, 30, 30) != "red" && colour_at(&picture, 200, 200) == "black");
    }
}

#[test]
fn the_teams_file_is_read_with_no_flag_and_a_profile_given_by_flag_only_adds_to_it() {
    let mut scene = Scene::focused();
    scene.write(
        "playtrace.toml",
        "[[games]]\nname = 'ours'\nprograms = ['testwindow']\n\
         chats = [{ open = ['T'], close = ['Enter'] }]\n\
         masks = [{ left = 0.5, top = 0.5, right = 1, bottom = 1 }]",
    );
    scene.write(
        "mine.toml",
        "name = 'mine'\nchats = [{ open = ['Y'], close = ['Enter'] }]\n\
         masks = [{ left = 0, top = 0.5, right = 0.5, bottom = 1 }]",
    );
    let recorder = scene.record(&["--window", "game", "--game", "mine.toml"]);
    for opening in ["KeyT", "KeyY"] {
        scene.let_frames_pass();
        [opening, "KeyP", "Enter"].into_iter().for_each(|code| scene.tap(code));
    }
    scene.let_frames_pass();
    stop(recorder);

    assert_eq!(scene.recorded_keys(), "+KeyT -KeyT +KeyY -KeyY");
    std::fs::remove_file(scene.folder.path().join("playtrace.toml")).unwrap();
    for picture in scene.curate().pictures().unwrap() {
        assert_eq!([30, 200].map(|x| colour_at(&picture, x, 200)), ["black"; 2]);
        assert_ne!(colour_at(&picture, 30, 30), "black");
    }
}
