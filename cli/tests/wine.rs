//! The Windows build under wine, with its recordings curated by the Linux build.
//!
//! `scripts/test-platforms` names the executable in `PLAYTRACE_EXE`, and sets up wine.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use playtrace_desktop::Injector;
use playtrace_schemas::{
    Mode, Size,
    document::Document,
    recording::{Button, EventKind, EventReader, Manifest},
};
use playtrace_testbed::{ChildGuard, Corpus, Display, wait_for, write_numbered};
use serde_json::{Value, json};

const PAUSE: Duration = Duration::from_millis(400);

/// Ends the prefix's processes before the display goes.
struct Wine(Display);

impl Wine {
    fn playtrace(&self, folder: &Path, arguments: &[&str]) -> Command {
        let mut wine = Command::new("wine");
        wine.arg(std::env::var_os("PLAYTRACE_EXE").unwrap()).args(arguments);
        wine.current_dir(folder)
            .env("DISPLAY", &self.0.name)
            .env("LC_ALL", "C.UTF-8")
            .stdin(Stdio::null());
        wine
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        let _ = Command::new("wineserver").arg("--kill").status();
    }
}

fn tap(input: &mut dyn Injector, codes: &[&str]) {
    for down in [true, false] {
        codes.iter().for_each(|code| input.key(code, down).unwrap());
    }
    sleep(PAUSE);
}

/// One test, since a wine prefix serves one display at a time.
#[test]
fn it_records_injected_input_and_pixels_and_passes_its_own_doctor() {
    let folder = tempfile::tempdir().unwrap();
    let wine = Wine(Display::start(Size::new(800, 600)).unwrap());
    record_and_check(&wine, folder.path());

    let report = std::fs::File::create(folder.path().join("report")).unwrap();
    let mut doctor = wine.playtrace(folder.path(), &["doctor", "--duration", "3", "--json"]);
    let status = doctor.stdout(report).status().unwrap();
    let report = std::fs::read_to_string(folder.path().join("report")).unwrap();
    assert!(status.success() && report.contains("median_ms"), "{report}");
    cut_in_the_studio(&wine, folder.path());
}

fn cut_in_the_studio(wine: &Wine, folder: &Path) {
    write_numbered(&folder.join("numbered")).unwrap();
    let mut studio = wine.playtrace(folder, &["studio", "numbered"]);
    let printed = std::fs::File::create(folder.join("url")).unwrap();
    let _studio = ChildGuard(studio.stdout(printed).spawn().unwrap());
    let url = || std::fs::read_to_string(folder.join("url")).unwrap();
    wait_for("the address", || Ok(url().ends_with('\n'))).unwrap();
    let url = url();
    let (host, home) = url.trim().trim_start_matches("http://").split_once('/').unwrap();
    let ask = |method: &str, route: &str, body: &str| {
        let mut stream = TcpStream::connect(host).unwrap();
        let mut answer = Vec::new();
        let headers = format!(
            "host: {host}\r\ncontent-type: application/json\r\ncontent-length: {}",
            body.len()
        );
        write!(stream, "{method} /{home}api/{route} HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
        stream.read_to_end(&mut answer).unwrap();
        let answer = String::from_utf8_lossy(&answer);
        assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    };
    let episode: Value =
        serde_json::from_str(&ask("GET", "episode?in=numbered&id=Episode+1", "")).unwrap();
    assert!(ask("GET", "frames?in=numbered&id=Episode+1&first=48&count=8", "").contains("PNG"));
    let revision = &episode["edits"]["revision"];
    let cut = json!({"in": "numbered", "id": "Episode 1", "span": [45, 53], "revision": revision});
    ask("POST", "cut", &cut.to_string());
    let after: Value = serde_json::from_str(&ask("GET", "recording?in=numbered", "")).unwrap();
    assert_eq!([0, 1, 2].map(|at| after["episodes"][at]["steps"].as_u64().unwrap()), [45, 77, 210]);
}

fn record_and_check(wine: &Wine, folder: &Path) {
    let recording = folder.join("my évening");
    // After a key with Alt, wine lets the pointer out of this window, and would miss its motion.
    let config = "hotkeys.discard = 'Ctrl+Shift+Backspace'";
    std::fs::write(folder.join("playtrace.toml"), config).unwrap();
    let exe = std::env::var("PLAYTRACE_EXE").unwrap();
    let arguments = ["record", "--out", "my évening", "--", &exe, "doctor-window"];
    let mut recorder = ChildGuard(wine.playtrace(folder, &arguments).spawn().unwrap());
    let await_event = |what: EventKind| {
        let has_it = |mut events: EventReader| {
            events.any(|event| event.is_ok_and(|event| event.kind == what))
        };
        wait_for(&format!("{what:?}"), || Ok(EventReader::open(&recording).is_ok_and(has_it)))
            .unwrap();
    };
    await_event(EventKind::Confined(true));
    let input = &mut *wine.0.connect().unwrap().injector().unwrap();
    tap(input, &["KeyS"]);
    tap(input, &["ControlLeft", "ShiftLeft", "Backspace"]);
    await_event(EventKind::Resume);
    sleep(PAUSE);

    for _ in 0..100 {
        input.motion(15, -1).unwrap();
        sleep(Duration::from_millis(5));
    }
    for button in Button::ALL {
        [true, false].into_iter().for_each(|down| input.button(button, down).unwrap());
    }
    input.wheel(3).unwrap();
    input.wheel(-1).unwrap();
    sleep(PAUSE);
    tap(input, &["KeyW"]);
    tap(input, &["ArrowUp"]);
    tap(input, &["AltLeft", "KeyY"]);
    await_event(EventKind::Mark);
    input.key("AltLeft", true).unwrap();
    tap(input, &["F4"]);
    input.key("AltLeft", false).unwrap();
    wait_for("the game to quit", || Ok(recorder.0.try_wait()?.is_some())).unwrap();
    assert!(recorder.0.wait().unwrap().success());

    let manifest = Manifest::read(&recording).unwrap();
    assert_eq!(
        (&*manifest.backend, &*manifest.game, manifest.raw_motion),
        ("windows", "playtrace", true)
    );
    let mut curate = Command::new(env!("CARGO_BIN_EXE_playtrace"));
    assert!(
        curate
            .args(["curate", "my évening", "--out", "corpus"])
            .current_dir(folder)
            .status()
            .unwrap()
            .success()
    );
    check(&Corpus::read(&folder.join("corpus")).unwrap());
}

fn check(corpus: &Corpus) {
    let sums = [corpus.sum(|s| s.mouse_dx), corpus.sum(|s| s.mouse_dy), corpus.sum(|s| s.wheel)];
    println!("of 1500, -100 and 2, it recorded {sums:?}");
    // Wine scales motion through the pointer, and may round away the last count.
    assert!(sums.iter().zip([1500.0, -100.0, 2.0]).all(|(sum, sent)| (sum - sent).abs() <= 1.0));
    let mut pressed = corpus.column(|step| step.pressed.clone()).concat();
    pressed.retain(|code| !["AltLeft", "F4"].contains(&&**code));
    pressed.sort();
    assert_eq!(pressed, ["ArrowUp", "KeyW", "back", "forward", "left", "middle", "right"]);
    assert_eq!(corpus.column(|step| step.marks.clone()).concat(), ["mark"]);

    let step_of = |code: &str| corpus.steps.iter().position(|step| step.pressed == [code]).unwrap();
    let first = step_of("KeyW");
    let second = step_of("ArrowUp");
    let pictures = corpus.pictures().unwrap();
    let is_light = |step: usize| pictures[step][(112 * 224 + 112) * 3 + 1] > 110;
    assert!(
        (0..=first).all(|step| is_light(step) == is_light(0)),
        "a key never shows in its own step"
    );
    assert_ne!(is_light(second), is_light(first));
    assert_eq!(corpus.steps[first].mode, Some(Mode::Gameplay));
}
