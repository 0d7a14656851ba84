//! What goes wrong during an evening.

use std::{fs, thread::sleep, time::Duration};

use playtrace_schemas::{Size, corpus::Step, recording::EventKind};
use playtrace_testbed::{Corpus, TestWindow, copy_folder, fixture, on_small_disk, wait_for};

use crate::{GAME_SIZE, Scene, colour_at, stop, succeeds};

#[test]
fn a_killed_recording_curates() {
    let mut scene = Scene::new();
    let mut recorder = scene.record(&["--window", "game"]);
    scene.input.motion(9, 0).unwrap();
    scene.let_frames_pass();
    let video = scene.recording().join("video/000000.mkv");
    let has_a_frame =
        || playtrace_media::VideoReader::open(&video).and_then(|mut video| video.advance());
    wait_for("the video's first flush", || Ok(has_a_frame().is_ok_and(|frame| frame.is_some())))
        .unwrap();
    recorder.0.kill().unwrap();
    recorder.0.wait().unwrap();

    assert!(succeeds(&mut scene.command(&["inspect", "my évening"])).contains("cut off"));
    assert_eq!(scene.curate().sum(|step| step.mouse_dx), 9.0);
}

#[test]
fn a_power_cut_that_leaves_zeros_in_both_files_costs_only_their_ends() {
    let scene = Scene::new();
    copy_folder(&fixture("v1/recording"), &scene.recording()).unwrap();
    let whole = scene.curate().steps;
    for (name, zeros) in [("video/000000.mkv", 3000), ("events/000000.arrows", 4096)] {
        let mut bytes = fs::read(scene.recording().join(name)).unwrap();
        bytes.iter_mut().rev().take(zeros).for_each(|byte| *byte = 0);
        fs::write(scene.recording().join(name), bytes).unwrap();
    }
    fs::remove_dir_all(scene.folder.path().join("corpus")).unwrap();
    let left = scene.curate().steps;
    assert!((whole.len() - 40..whole.len()).contains(&left.len()), "{}", left.len());
    // These depend on all of a recording's footage.
    let own = |step: &Step| Step { mode_confidence: 0.0, screen: None, ..step.clone() };
    let kept = left.len() - 1;
    assert!(left[..kept].iter().map(own).eq(whole[..kept].iter().map(own)));
}

#[test]
#[ignore = "needs private mounts"]
fn a_full_disk_ends_the_recording_with_advice_and_it_curates() {
    let scene = Scene::focused();
    let disk = scene.folder.path().join("disk");
    let mut record = scene.command(&["record", "--window", "game", "--out"]);
    let mut record = on_small_disk(record.arg(disk.join("evening")), &disk, 32 << 10).unwrap();
    assert!(!scene.start(&mut record).0.wait().unwrap().success());
    scene.await_message("the disk is full; make room");
    scene.await_message("under 1 GB free");
    succeeds(&mut scene.command(&["curate", "disk-copy", "--out", "corpus"]));
    assert!(!Corpus::read(&scene.folder.path().join("corpus")).unwrap().steps.is_empty());
}

#[test]
fn a_stalled_recorder_holds_up_no_input_and_loses_none_and_the_sleep_is_a_gap() {
    let mut scene = Scene::focused();
    let recorder = scene.record(&["--window", "game"]);
    scene.let_frames_pass();
    recorder.suspend(true).unwrap();
    // Each call returns only once the server has delivered it.
    for count in 0..16_000 {
        scene.input.motion(1, 0).unwrap();
        scene.input.key("KeyA", count % 2 == 0).unwrap();
    }
    sleep(Duration::from_millis(1200));
    recorder.suspend(false).unwrap();
    scene.let_frames_pass();
    stop(recorder);

    let events = scene.events();
    let count =
        |is_it: fn(&EventKind) -> bool| events.iter().filter(|event| is_it(&event.kind)).count();
    assert_eq!(count(|what| matches!(what, EventKind::Motion { .. })), 16_000);
    assert_eq!(count(|what| matches!(what, EventKind::Key { .. })), 16_000);
    scene.await_message("warning: no frame was captured for");
    assert!(succeeds(&mut scene.command(&["verify", "my évening"])).contains("intact"));
    let corpus = scene.curate();
    assert_eq!(corpus.episodes.len(), 2);
    assert!(corpus.steps.last().unwrap().keys.is_empty());
}

#[test]
fn minimising_is_a_gap_and_a_replaced_window_is_followed_to_its_corners() {
    let scene = Scene::managed();
    let recorder = scene.record(&["--window", "game"]);
    scene.let_frames_pass();
    scene.game.show(false).unwrap();
    scene.await_event(EventKind::Focus(false));
    scene.game.show(true).unwrap();
    scene.let_frames_pass();
    scene.game.close().unwrap();
    let size = Size::new(GAME_SIZE.width + 177, 333);
    let larger = TestWindow::open(&scene.display, "Test game", [0, 0], size).unwrap();
    larger.paint(0xff_ff_ff).unwrap();
    let is_larger =
        |what: EventKind| matches!(what, EventKind::Geometry { size: seen, .. } if seen == size);
    wait_for("the new window", || {
        Ok(scene.events().into_iter().any(|event| is_larger(event.kind)))
    })
    .unwrap();
    scene.let_frames_pass();
    stop(recorder);

    let corpus = scene.curate();
    assert!(corpus.episodes.len() >= 3, "the window manager may add a flicker of focus");
    let last = corpus.pictures().unwrap().pop().unwrap();
    assert_eq!(
        [(1, 1), (222, 1), (1, 222), (222, 222)].map(|(x, y)| colour_at(&last, x, y)),
        ["white"; 4]
    );
}

#[test]
fn black_and_frozen_video_and_silent_input_are_warned_of_during_play() {
    let scene = Scene::focused();
    scene.game.paint(0).unwrap();
    let recorder = scene.record(&["--window", "game"]);
    scene.await_message("warning: the video is black");
    scene.await_message("warning: no input is arriving");
    scene.game.paint(0x80_80_80).unwrap();
    scene.await_message("warning: the video is frozen");
    stop(recorder);
}

#[test]
fn an_encoder_that_is_absent_falls_back_to_software_and_says_so() {
    let scene = Scene::focused();
    stop(scene.record(&["--window", "game", "--encoder", "videotoolbox"]));
    scene.await_message("built without h264_videotoolbox");
    scene.await_message("encoding is in software");
}

#[test]
fn a_lost_display_ends_the_recording_and_it_curates() {
    let scene = Scene::focused();
    let mut recorder = scene.record(&["--window", "game"]);
    scene.let_frames_pass();
    let Scene { display, folder, .. } = scene;
    drop(display);
    recorder.0.wait().unwrap();
    succeeds(&mut crate::playtrace(folder.path(), &["curate", "my évening", "--out", "corpus"]));
    assert!(!Corpus::read(&folder.path().join("corpus")).unwrap().steps.is_empty());
}
