use std::{process::Command, thread::sleep, time::Duration};

use playtrace_schemas::{
    Mode, Size,
    document::Document,
    recording::{Button, Manifest},
};
use playtrace_testbed::Display;

use crate::{Scene, colour_at, stop, succeeds};

#[test]
fn known_input_comes_out_exact_and_never_shows_in_its_own_picture() {
    let mut scene = Scene::new();
    scene.game.focus().unwrap();
    let recorder = scene.record(&["--window", "game", "--tester", "t1", "--task", "it's \"é\""]);
    // Most of this is against the screen's edge, where the pointer stops and the mouse does not.
    scene.input.button(Button::Left, true).unwrap();
    for count in 0..3000 {
        scene.input.motion(7, -(count % 3)).unwrap();
    }
    scene.input.button(Button::Left, false).unwrap();
    scene.input.wheel(3).unwrap();
    scene.input.wheel(-1).unwrap();
    for button in Button::ALL.into_iter().skip(1) {
        scene.input.button(button, true).unwrap();
        scene.input.button(button, false).unwrap();
    }
    scene.let_frames_pass();
    scene.tap("KeyE");
    scene.let_frames_pass();
    // Long enough for the server to repeat the key.
    scene.input.key("KeyW", true).unwrap();
    sleep(Duration::from_millis(1200));
    scene.input.key("KeyW", false).unwrap();
    scene.input.motion(-500, 0).unwrap();
    stop(recorder);

    let corpus = scene.curate();
    assert_eq!((&*corpus.episodes[0].tester, &*corpus.episodes[0].task), ("t1", "it's \"é\""));
    let sums = [corpus.sum(|s| s.mouse_dx), corpus.sum(|s| s.mouse_dy), corpus.sum(|s| s.wheel)];
    assert_eq!(sums, [20_500.0, -3000.0, 2.0]);
    for mut edges in [
        corpus.column(|s| s.pressed.clone()).concat(),
        corpus.column(|s| s.released.clone()).concat(),
    ] {
        edges.sort();
        assert_eq!(edges, ["KeyE", "KeyW", "back", "forward", "left", "middle", "right"]);
    }
    let holding: Vec<u32> =
        corpus.steps.iter().filter(|s| s.keys == ["KeyW"]).map(|s| s.step).collect();
    assert!(holding.len() >= 24 && holding.windows(2).all(|pair| pair[1] == pair[0] + 1));

    let tap = corpus.steps.iter().position(|step| step.pressed == ["KeyE"]).unwrap();
    assert_eq!(corpus.steps[tap].keys, ["KeyE"]);
    let colours: Vec<_> =
        corpus.pictures().unwrap().iter().map(|picture| colour_at(picture, 20, 200)).collect();
    assert_eq!(colours.len(), corpus.steps.len());
    assert!(colours[..=tap].iter().all(|&colour| colour == "blue"), "{tap} {colours:?}");
    assert_eq!(colours[holding[0] as usize], "white");
}

#[test]
fn under_a_left_handed_map_the_game_receives_what_is_sent_and_that_is_what_is_stored() {
    let mut scene = Scene::focused();
    scene.game.move_pointer_to(20, 20).unwrap();
    let recorder = scene.record(&["--window", "game"]);
    scene.input.wheel(1).unwrap();
    scene.let_frames_pass();
    scene.game.map_buttons(&[3, 2, 1, 5, 4]).unwrap();
    for down in [true, false] {
        scene.input.button(Button::Right, down).unwrap();
    }
    scene.input.wheel(2).unwrap();
    scene.let_frames_pass();
    stop(recorder);

    assert_eq!(*scene.game.clicks(), [4, 3, 4, 4]);
    let corpus = scene.curate();
    assert_eq!(corpus.column(|step| step.pressed.clone()).concat(), ["right"]);
    assert_eq!(corpus.sum(|step| step.wheel), 3.0);
}

#[test]
fn the_cursor_gives_the_mode_and_is_drawn_only_where_it_was() {
    let mut scene = Scene::new();
    scene.game.show_cursor(false).unwrap();
    let recorder = scene.record(&["--window", "game"]);
    scene.let_frames_pass();
    scene.game.show_cursor(true).unwrap();
    scene.let_frames_pass();
    scene.input.motion(56, 0).unwrap();
    scene.let_frames_pass();
    scene.game.show_cursor(false).unwrap();
    scene.let_frames_pass();
    stop(recorder);

    let corpus = scene.curate();
    let mut modes = corpus.column(|step| step.mode.unwrap());
    modes.dedup();
    assert_eq!(modes, [Mode::Gameplay, Mode::Gui, Mode::Gameplay]);
    assert!((corpus.sum(|step| step.cursor_dx.unwrap_or(0.0)) - 0.25).abs() < 1e-9);
    let mut seen = Vec::new();
    for (step, picture) in corpus.steps.iter().zip(corpus.pictures().unwrap()) {
        let x = step.cursor_x.map(|x| (x * 224.0).round());
        seen.push((x, colour_at(&picture, 108, 108), colour_at(&picture, 164, 108)));
    }
    seen.dedup();
    let hidden = (None, "blue", "blue");
    assert_eq!(seen, [hidden, (Some(100.0), "red", "blue"), (Some(156.0), "blue", "red"), hidden]);
}

#[test]
fn a_window_can_resize_leave_the_screen_and_close() {
    let scene = Scene::new();
    let mut recorder = scene.record(&["--window", &scene.game.id.to_string()]);
    scene.let_frames_pass();
    scene.game.resize(Size::new(301, 901)).unwrap();
    scene.let_frames_pass();
    scene.game.close().unwrap();
    assert!(recorder.0.wait().unwrap().success());

    let pictures = scene.curate().pictures().unwrap();
    let halves = |picture: &Vec<u8>| [colour_at(picture, 200, 20), colour_at(picture, 200, 200)];
    assert_eq!(halves(&pictures[0]), ["blue", "blue"]);
    assert_eq!(halves(pictures.last().unwrap()), ["blue", "black"]);
}

#[test]
fn a_display_without_shared_memory_is_recorded_too() {
    let scene =
        Scene::on(Display::start_with(Size::new(640, 480), &["-extension", "MIT-SHM"]).unwrap());
    let arguments = [
        "record",
        "--window",
        "game",
        "--out",
        "my évening",
        "--duration",
        "0.3",
        "--size",
        "64x32",
        "--json",
    ];
    let summary: serde_json::Value =
        serde_json::from_str(&succeeds(&mut scene.command(&arguments))).unwrap();
    assert_eq!((&summary["frames_kept"], &summary["size"]), (&1.into(), &"64x32".into()));
    assert_eq!(colour_at(&scene.curate().pictures().unwrap()[0], 200, 200), "blue");
}

#[test]
fn a_french_layout_gives_the_same_keys() {
    let mut scene = Scene::focused();
    succeeds(Command::new("setxkbmap").args(["-display", &scene.display.name, "fr"]));
    let recorder = scene.record(&["--window", "game"]);
    scene.tap("KeyW");
    stop(recorder);
    assert_eq!(scene.recorded_keys(), "+KeyW -KeyW");
    assert_eq!(Manifest::read(&scene.recording()).unwrap().keyboard_layout.unwrap(), "fr");
}
