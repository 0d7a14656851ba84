//! The game's sound, on real sound servers, beside other programs and a microphone.

use std::{thread::sleep, time::Duration};

use playtrace_desktop::clock;
use playtrace_media::AudioTrack;
use playtrace_schemas::{
    SECOND_NS,
    audio::{Sample, sample_at},
    document::Document,
    recording::{self, EventKind, Manifest, Pause},
};
use playtrace_testbed::{
    ChildGuard, SoundServer, SoundSystem, decode_audio, loudness, tone_level, wait_for,
};

use crate::{DISCARD, PAUSE, Scene, assert_fails, stop};

const CONFIG: &str = "game_audio = true\n[[games]]\nname = 'ours'\nprograms = ['testwindow']\n\
    chats = [{ open = ['T'], close = ['Enter'] }]\n";
/// FFmpeg's sine has an eighth of full scale, and loses 3 dB on its way to two channels.
const TONE_LEVEL: f64 = 0.088;
const ABSENT: f64 = TONE_LEVEL / 300.0;

impl Scene {
    fn record_audio(&self, server: &SoundServer) -> ChildGuard {
        self.write("playtrace.toml", CONFIG);
        let mut command =
            self.command(&["record", "--window", "game", "--audio", "--out", "my évening"]);
        let recorder = self.start(server.connect(&mut command));
        self.await_event(EventKind::Focus(true));
        recorder
    }

    fn stored_since(&self, start_ns: i64, end_ns: i64) -> Vec<Sample> {
        let zero_ns = Manifest::read(&self.recording()).unwrap().start_ns;
        let mut track = AudioTrack::open(&recording::audio_segments(&self.recording()).unwrap());
        track.read(sample_at(start_ns - zero_ns), sample_at(end_ns - start_ns) as usize).unwrap()
    }

    /// Waits until the disk has a tone that was played after now.
    fn await_tone(&self, hz: f64) {
        let start_ns = clock::now_ns();
        let is_heard = || {
            sleep(Duration::from_millis(100));
            peak_level(&self.stored_since(start_ns, clock::now_ns()), hz) > TONE_LEVEL / 2.0
        };
        wait_for(&format!("{hz} Hz"), || Ok(is_heard())).unwrap();
    }

    /// Returns all the sound in the files, whatever its timestamps.
    fn all_audio(&self) -> Vec<Sample> {
        let segments = recording::audio_segments(&self.recording()).unwrap();
        segments.iter().flat_map(|segment| decode_audio(segment).unwrap()).collect()
    }
}

/// Returns a tone's level in the tenth of a second in which it is loudest.
fn peak_level(samples: &[Sample], hz: f64) -> f64 {
    samples.chunks_exact(4800).map(|tenth| tone_level(tenth, hz)).fold(0.0, f64::max)
}

fn only_the_game_is_heard(system: SoundSystem) {
    let server = SoundServer::start(system).unwrap();
    let _other_program = server.play("sine=f=5000", "speakers").unwrap();
    let _microphone = server.play("sine=f=7000", "room").unwrap();
    let scene = Scene::focused();
    let recorder = scene.record_audio(&server);

    let music = server.play_as_game("sine=f=400").unwrap();
    scene.await_tone(400.0);
    let effects = server.play_as_game("sine=f=1000").unwrap();
    scene.await_tone(1000.0);
    drop(music);
    for stream in server.control("list short sink-inputs").unwrap().lines() {
        // The music may have gone by now.
        let _ = server
            .control(&format!("move-sink-input {} headphones", stream.split('\t').next().unwrap()));
    }
    sleep(Duration::from_millis(300));
    scene.await_tone(1000.0);

    // With no stream left, nothing takes the game's place.
    drop(effects);
    sleep(Duration::from_secs(1));
    let silent_ns = clock::now_ns();
    sleep(Duration::from_secs(1));
    stop(recorder);
    assert!(loudness(&scene.stored_since(silent_ns, clock::now_ns())) < 1e-4);
    let levels = [5000.0, 7000.0].map(|hz| peak_level(&scene.all_audio(), hz));
    assert!(levels.iter().all(|&level| level < ABSENT), "{levels:?}");
    assert!(scene.curate().episodes[0].audio.is_some());
}

#[test]
#[ignore = "needs a sound server: run scripts/test-sound"]
fn only_the_game_is_heard_on_pulseaudio() {
    only_the_game_is_heard(SoundSystem::Pulseaudio);
}

#[test]
#[ignore = "needs a sound server: run scripts/test-sound"]
fn only_the_game_is_heard_on_pipewire() {
    only_the_game_is_heard(SoundSystem::Pipewire);
}

#[test]
#[ignore = "needs a sound server: run scripts/test-sound"]
fn no_sound_is_stored_from_a_pause_a_chat_another_window_or_an_erased_minute() {
    let server = SoundServer::start(SoundSystem::Pulseaudio).unwrap();
    let mut scene = Scene::focused();
    let recorder = scene.record_audio(&server);
    let erased = server.play_as_game("sine=f=5000").unwrap();
    scene.await_tone(5000.0);
    drop(erased);
    let _music = server.play_as_game("sine=f=400").unwrap();
    scene.await_tone(400.0);
    scene.chord(&DISCARD);
    scene.await_message("is erased");
    scene.await_tone(400.0);

    type Act = fn(&mut Scene);
    let interruptions: [(Act, _, Act); 3] = [
        (|scene| scene.chord(&PAUSE), EventKind::Pause(Pause::Hotkey), |scene| scene.chord(&PAUSE)),
        (|scene| scene.tap("KeyT"), EventKind::Pause(Pause::Chat), |scene| scene.tap("Enter")),
        (
            |scene| scene.other.focus().unwrap(),
            EventKind::Focus(false),
            |scene| scene.game.focus().unwrap(),
        ),
    ];
    let mut gaps_ns = Vec::new();
    for (leave, event, come_back) in interruptions {
        leave(&mut scene);
        scene.await_event(event.clone());
        sleep(Duration::from_millis(500));
        let left_ns = scene.events().iter().find(|own| own.kind == event).unwrap().t_ns;
        gaps_ns.push([left_ns + SECOND_NS / 100, clock::now_ns() - SECOND_NS / 100]);
        come_back(&mut scene);
        scene.await_tone(400.0);
    }
    stop(recorder);
    for [start_ns, end_ns] in gaps_ns {
        assert!(loudness(&scene.stored_since(start_ns, end_ns)) < 0.01);
    }
    assert!(peak_level(&scene.all_audio(), 5000.0) < ABSENT);
}

#[test]
fn sound_needs_both_the_team_and_the_tester_and_its_failure_costs_no_play() {
    let scene = Scene::focused();
    let record = ["record", "--window", "game", "--duration", "1", "--out"];
    assert_fails(scene.command(&record).args(["a", "--audio"]), &["game_audio = true"]);
    scene.write("playtrace.toml", CONFIG);
    let run = |arguments: &[&str]| {
        let mut command = scene.command(&record);
        let output =
            command.args(arguments).env("PULSE_SERVER", "unix:/nonexistent").output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(run(&["b"]).contains("`record --audio` consents"));
    assert!(!scene.folder.path().join("b/audio").exists());
    assert!(run(&["my évening", "--audio"]).contains("no sound server answers"));
    assert_eq!(scene.curate().episodes[0].audio, None);
}
