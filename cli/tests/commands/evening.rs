//! Hotkeys, sounds and watching.

use std::{fs, process::Command, thread::sleep, time::Duration};

use playtrace_schemas::{
    Size,
    recording::{EventKind, Pause},
};
use playtrace_testbed::{Corpus, TestWindow, snapshot};

use crate::{DISCARD, GAME_SIZE, MARK, PAUSE, Scene, assert_fails, colour_at, stop, succeeds};

#[test]
fn hotkeys_pause_and_mark_with_a_sound_and_are_never_actions() {
    let mut scene = Scene::focused();
    scene.write("player", "#!/bin/sh\n/bin/cp \"$1\" \"heard-$$.wav\"");
    succeeds(Command::new("install").args(["player", "paplay"]).current_dir(&scene.folder));
    let recorder = scene.record(&["--window", "game", "--task", "dig"]);
    scene.tap("ShiftLeft");
    scene.chord(&MARK);
    scene.let_frames_pass();
    scene.chord(&PAUSE);
    scene.await_event(EventKind::Pause(Pause::Hotkey));
    scene.tap("KeyS");
    scene.flash_red();
    scene.chord(&PAUSE);
    scene.let_frames_pass();
    stop(recorder);

    assert_eq!(scene.recorded_keys(), "+ShiftLeft -ShiftLeft");
    let corpus = scene.curate();
    assert_eq!((corpus.episodes.len(), &*corpus.episodes[0].task), (2, "dig"));
    assert_eq!(corpus.column(|step| step.marks.clone()).concat(), ["mark"]);
    assert!(corpus.pictures().unwrap().iter().all(|picture| colour_at(picture, 30, 30) != "red"));

    let files = fs::read_dir(&scene.folder).unwrap().map(|file| file.unwrap().path());
    let tunes: Vec<_> = files.filter(|path| path.extension().is_some_and(|e| e == "wav")).collect();
    assert!(tunes.len() >= 5, "start, mark, pause, resume and end");
    let mut ffprobe = Command::new("ffprobe");
    ffprobe.args(["-v", "error", "-of", "csv=p=0", "-show_entries", "stream=codec_name,channels"]);
    assert_eq!(succeeds(ffprobe.arg(&tunes[0])), "pcm_s16le,1\n");
}

#[test]
fn the_ctrl_c_that_stops_an_all_input_recording_is_not_in_it() {
    let mut scene = Scene::focused();
    let recorder = scene.record(&["--screen", "--all-input"]);
    scene.chord(&["ControlLeft", "KeyC"]);
    stop(recorder);
    assert_eq!(scene.recorded_keys(), "");
}

#[test]
fn a_discard_erases_the_last_minute_and_only_that() {
    let mut scene = Scene::focused();
    let recorder = scene.record(&["--window", "game"]);
    scene.tap("KeyA");
    scene.let_frames_pass();
    sleep(Duration::from_secs(7));
    scene.tap("KeyP");
    scene.flash_red();
    sleep(Duration::from_secs(55));
    scene.input.key("KeyW", true).unwrap();
    scene.chord(&DISCARD);
    scene.await_message("the last minute is erased");
    scene.let_frames_pass();
    scene.input.key("KeyW", false).unwrap();
    stop(recorder);

    assert_eq!(scene.recorded_keys(), "+KeyA -KeyA +KeyW -KeyW");
    let corpus = scene.curate();
    assert_eq!(corpus.episodes.len(), 2);
    assert!(
        corpus.manifest.recordings[0].repairs.keys().all(|name| name == "input_without_picture")
    );
    // Straight from the files, since curation would hide a frame that has no event.
    for segment in fs::read_dir(scene.recording().join("video")).unwrap() {
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.arg("-i").arg(segment.unwrap().path());
        let rgb = ffmpeg
            .args("-vsync passthrough -f rawvideo -pix_fmt rgb24 -".split(' '))
            .output()
            .unwrap()
            .stdout;
        assert!(!rgb.is_empty());
        assert!(
            rgb.chunks(GAME_SIZE.pixels() * 3).all(|picture| colour_at(picture, 30, 30) != "red")
        );
    }
}

#[test]
fn a_discard_in_the_first_minute_leaves_nothing_even_while_paused() {
    let mut scene = Scene::focused();
    let recorder = scene.record(&["--window", "game"]);
    scene.tap("KeyS");
    scene.let_frames_pass();
    scene.chord(&PAUSE);
    scene.chord(&DISCARD);
    scene.await_message("all of this recording so far is erased");
    stop(recorder);
    assert_eq!(scene.recorded_keys(), "");
    assert!(snapshot(&scene.recording().join("video")).unwrap().is_empty());
}

#[test]
fn watching_records_each_listed_game_by_itself_and_nothing_else() {
    let mut scene = Scene::new();
    scene.other.focus().unwrap();
    let game = |name| {
        format!("[[games]]\nname = '{name}'\nprograms = ['testwindow']\ntitle = 'Test {name}'\n")
    };
    scene.write(
        "playtrace.toml",
        &format!("tester = 't1'\nconsent_version = '3'\n{}{}", game("game"), game("quake")),
    );
    let watcher = scene.start(&mut scene.command(&["record", "--watch", "--task", "win"]));
    scene.await_message("waiting for game, quake");
    scene.tap("KeyP");

    let play = |scene: &mut Scene, name: &str, key| {
        scene.await_message(&format!("into recordings/{name}-"));
        scene.tap(key);
        sleep(Duration::from_millis(300));
    };
    scene.game.focus().unwrap();
    play(&mut scene, "game", "KeyA");
    let quake =
        TestWindow::open(&scene.display, "Test quake", [300, 300], Size::new(64, 64)).unwrap();
    quake.focus().unwrap();
    play(&mut scene, "quake", "KeyQ");
    quake.close().unwrap();
    scene.await_message("the window has closed");
    stop(watcher);

    succeeds(&mut scene.command(&["curate", "recordings", "--out", "corpus"]));
    let corpus = Corpus::read(&scene.folder.path().join("corpus")).unwrap();
    let mut played = Vec::new();
    for step in corpus.steps.iter().filter(|step| !step.pressed.is_empty()) {
        let episode = corpus.episodes.iter().find(|e| e.episode_id == step.episode_id).unwrap();
        played.push([&*episode.game, &episode.tester, &episode.task, &step.pressed[0]].join(" "));
    }
    played.sort();
    assert_eq!(played, ["game t1 win KeyA", "quake t1 win KeyQ"]);
}

#[test]
fn watching_moves_on_from_a_hidden_splash_screen_and_a_pause_goes_with_it() {
    let mut scene = Scene::focused();
    scene.write("playtrace.toml", "[[games]]\nname = 'ours'\nprograms = ['testwindow']");
    let watcher = scene.start(&mut scene.command(&["record", "--watch"]));
    scene.await_message("recording \"Test game\"");
    scene.chord(&PAUSE);
    scene.game.show(false).unwrap();
    scene.other.focus().unwrap();
    scene.await_message("still paused");
    scene.tap("KeyS");
    scene.chord(&PAUSE);
    scene.await_message("recording again");
    sleep(Duration::from_millis(300));
    scene.tap("KeyE");
    stop(watcher);

    scene.command(&["curate", "recordings", "--out", "corpus"]).output().unwrap();
    let corpus = Corpus::read(&scene.folder.path().join("corpus")).unwrap();
    assert_eq!(corpus.column(|step| step.pressed.clone()).concat(), ["KeyE"]);
}

#[test]
fn watching_with_no_config_or_no_program_says_what_is_missing() {
    let scene = Scene::new();
    assert_fails(&mut scene.command(&["record", "--watch"]), &["no playtrace.toml", "--config"]);
    scene.write("playtrace.toml", "[[games]]\nname = 'doom'");
    assert_fails(&mut scene.command(&["record", "--watch"]), &["\"doom\" has no `programs`"]);
}
