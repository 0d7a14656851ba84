//! The xcap and rdev back end, on X11.

use playtrace_schemas::{
    document::Document,
    recording::{Button, EventKind, Manifest},
};

use crate::{Scene, assert_fails, colour_at, stop};

const PORTABLE: [&str; 4] = ["--window", "game", "--backend", "portable"];

#[test]
fn it_records_pixels_and_input_only_while_the_game_has_focus() {
    let mut scene = Scene::managed();
    scene.game.move_pointer_to(100, 100).unwrap();
    let recorder = scene.record(&PORTABLE);
    scene.input.motion(1, 0).unwrap();
    scene.let_frames_pass();
    scene.input.motion(20, -10).unwrap();
    scene.game.map_buttons(&[1, 2, 3, 5, 4, 6, 7, 9, 8]).unwrap();
    scene.input.wheel(2).unwrap();
    [true, false].into_iter().for_each(|down| scene.input.button(Button::Back, down).unwrap());
    scene.input.key("KeyW", true).unwrap();
    // Long enough for the server to repeat the key.
    std::thread::sleep(std::time::Duration::from_millis(900));
    scene.other.focus().unwrap();
    scene.await_event(EventKind::Focus(false));
    scene.input.key("KeyW", false).unwrap();
    scene.tap("KeyP");
    scene.flash_red();
    scene.game.focus().unwrap();
    scene.let_frames_pass();
    stop(recorder);

    assert_eq!(scene.recorded_keys(), "+KeyW -KeyW");
    let manifest = Manifest::read(&scene.recording()).unwrap();
    assert_eq!((&*manifest.backend, manifest.raw_motion), ("portable", false));
    let corpus = scene.curate();
    let sums = [corpus.sum(|s| s.mouse_dx), corpus.sum(|s| s.mouse_dy), corpus.sum(|s| s.wheel)];
    assert_eq!(sums, [20.0, -10.0, 2.0]);
    assert!(corpus.steps.iter().any(|step| step.buttons == ["back"]));
    let mut colours: Vec<_> =
        corpus.pictures().unwrap().iter().map(|rgb| colour_at(rgb, 30, 30)).collect();
    colours.dedup();
    assert_eq!(colours, ["blue", "white"]);
}

#[test]
fn it_names_every_key_as_the_native_back_end_does() {
    let typed = |arguments: &[&str]| {
        let mut scene = Scene::managed();
        let recorder = scene.record(arguments);
        let rows = "Escape Backquote Minus Equal Backspace Tab BracketLeft BracketRight Backslash \
            Semicolon Quote Enter Comma Period Slash IntlBackslash Space AltLeft AltRight ShiftRight \
            ControlRight MetaLeft Insert Delete Home End PageUp PageDown ArrowLeft ArrowUp NumLock \
            NumpadDivide NumpadMultiply NumpadSubtract NumpadAdd NumpadEnter NumpadDecimal Numpad0 \
            Numpad7 Digit0 Digit5 KeyZ F1 F12 Pause ScrollLock ContextMenu";
        rows.split_whitespace().for_each(|code| scene.tap(code));
        scene.let_frames_pass();
        stop(recorder);
        let expected: Vec<_> =
            rows.split_whitespace().map(|code| format!("+{code} -{code}")).collect();
        assert_eq!(scene.recorded_keys(), expected.join(" "));
    };
    typed(&PORTABLE);
    typed(&PORTABLE[..2]);
}

#[test]
fn where_focus_cannot_be_known_input_needs_consent() {
    let mut scene = Scene::new();
    for subject in ["--screen", "--window=game"] {
        let mut record =
            scene.command(&["record", subject, "--backend", "portable", "--out", "new"]);
        assert_fails(
            record.env("XDG_SESSION_TYPE", "wayland"),
            &["which window has focus", "--all-input"],
        );
    }
    let mut record = scene.command(&[&["record", "--out", "new"][..], &PORTABLE].concat());
    assert_fails(&mut record, &["only through a window manager"]);
    assert!(!scene.folder.path().join("new").exists());

    let recorder = scene.record(&["--screen", "--all-input", "--backend", "portable"]);
    scene.tap("KeyA");
    scene.let_frames_pass();
    stop(recorder);
    assert_eq!(scene.recorded_keys(), "+KeyA -KeyA");
}
