//! A tester's first evening, from the first run to the upload.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::Duration,
};

use playtrace_schemas::{
    document::Document,
    recording::{Button, EventKind, EventReader, Manifest, Pause, Uploaded},
};
use playtrace_testbed::{
    BucketServer, ChildGuard, Corpus, Doom, Icon, TrayDesktop, children_of, run, wait_for,
};
use serde_json::json;

use crate::{PLAYTRACE, bucket_server, consent};

const PASSWORD: [&str; 8] = ["KeyH", "KeyU", "KeyN", "KeyY", "KeyL", "KeyR", "Digit2", "Enter"];
const ON_THE_PANEL: [i16; 2] = [600, 16];

pub struct Evening<'a> {
    /// This names the screenshots and the folder of the bucket.
    pub platform: &'a str,
    pub desktop: &'a TrayDesktop,
    pub server: &'a BucketServer,
    /// The folder that has the team's settings.
    pub folder: PathBuf,
    pub game_title: &'a str,
}

impl Evening<'_> {
    /// The team asks for sound, which this desktop cannot give, and lists no game that is played.
    pub fn write_settings(&self) {
        let team = "consent_version = 'spring'\ngame_audio = true\nsounds = false\n\
            [[games]]\nname = 'minetest'\nprograms = ['minetest']\n";
        let upload = self.server.settings(self.platform) + "automatic = true\ndelay_minutes = 0\n";
        fs::write(self.folder.join("playtrace.toml"), team.to_owned() + &upload).unwrap();
    }

    /// The game and the app have just been started. It ends once the app has been told to quit.
    pub fn play(&self, quit_game: impl FnOnce()) {
        let desktop = self.desktop;
        let page = desktop.await_page().unwrap();
        desktop.focus(self.game_title).unwrap();
        desktop.tap("KeyQ").unwrap();
        self.choose(Icon::Trouble, "1-before-consent", "Escape");
        assert_eq!(self.recordings(), [] as [PathBuf; 0]);
        consent(&page, Some(self.game_title), true);

        desktop.focus(self.game_title).unwrap();
        self.await_events(&EventKind::Focus(true), 1);
        sleep(Duration::from_secs(2));
        self.choose(Icon::Trouble, "2-trouble", "KeyD");
        self.play_a_while("KeyA");
        self.choose(Icon::Recording, "3-recording", "KeyE");
        self.await_events(&EventKind::Pause(Pause::Discard), 1);
        self.play_a_while("KeyW");
        desktop.click(ON_THE_PANEL, Button::Left).unwrap();
        self.choose(Icon::Recording, "", "KeyM");
        self.await_events(&EventKind::Mark, 1);
        self.choose(Icon::Recording, "", "KeyP");
        desktop.await_icon(Icon::Paused).unwrap();
        self.play_a_while("KeyS");
        self.choose(Icon::Paused, "4-paused", "KeyP");
        desktop.await_icon(Icon::Recording).unwrap();
        self.play_a_while("KeyD");
        for key in PASSWORD {
            desktop.tap(key).unwrap();
            sleep(Duration::from_millis(110));
        }
        sleep(Duration::from_secs(2));
        quit_game();

        self.review_and_upload();
        // On Windows, a menu that is open shows no news.
        sleep(Duration::from_secs(1));
        self.choose(Icon::Waiting, "6-uploaded", "KeyQ");
        self.check_the_bucket();
    }

    fn review_and_upload(&self) {
        self.desktop.await_icon(Icon::Waiting).unwrap();
        let [recording] = &self.recordings()[..] else { panic!("there is one recording") };
        let name = recording.file_name().unwrap().to_str().unwrap();
        let id = Manifest::read(recording).unwrap().id;
        let is_in_bucket = || self.server.has(&format!("{}/{id}/recording.json", self.platform));
        // The studio opens at the recording once the app has found its typed text.
        let mut page = None;
        wait_for("the review", || {
            self.choose(Icon::Waiting, "5-to-review", "KeyR");
            Ok(page.insert(self.desktop.await_page()?).address.ends_with(name))
        })
        .unwrap();
        assert!(!is_in_bucket().unwrap(), "typed text waits for its review");
        let page = page.unwrap();
        let view = page.get(&format!("recording?in={name}")).unwrap();
        page.post("erase-typed", &json!({"in": name, "revision": view["revision"]})).unwrap();
        wait_for("the upload", || Ok(is_in_bucket()? && recording.join(Uploaded::FILE).exists()))
            .unwrap();
    }

    fn check_the_bucket(&self) {
        let corpus = self.desktop.path("corpus");
        let mut curate = self.desktop.command(PLAYTRACE);
        curate.args(["curate", &format!("s3://play/{}", self.platform), "--out"]).arg(&corpus);
        run(self.server.connect(&mut curate)).unwrap();
        let corpus = Corpus::read(&corpus).unwrap();
        let episode = &corpus.episodes[0];
        assert_eq!((&*episode.tester, episode.consent_version.as_deref()), ("Zoé", Some("spring")));
        let mut pressed = corpus.column(|step| step.pressed.clone()).concat();
        pressed.dedup();
        assert_eq!(
            pressed,
            ["KeyW", "KeyD"],
            "not Q before consent, the erased A, the click on the panel, or the paused S"
        );
        let marked = corpus.steps.iter().filter(|step| !step.marks.is_empty());
        assert_eq!(Vec::from_iter(marked.map(|step| &step.episode_id)), [&episode.episode_id]);
        assert_eq!(corpus.manifest.recordings[0].left_out_ns("typing"), 0, "it was erased before");
    }

    /// Opens the menu of `icon`, and presses the key of one of its items.
    fn choose(&self, icon: Icon, screenshot: &str, key: &str) {
        self.desktop.open_menu(icon).unwrap();
        if let Some(folder) =
            std::env::var_os("PLAYTRACE_SCREENSHOTS").filter(|_| !screenshot.is_empty())
        {
            let name = format!("{}-{screenshot}.png", self.platform);
            self.desktop.screenshot(&Path::new(&folder).join(name)).unwrap();
        }
        self.desktop.tap(key).unwrap();
        sleep(Duration::from_millis(300));
    }

    fn play_a_while(&self, key: &str) {
        self.desktop.focus(self.game_title).unwrap();
        let mut input = self.desktop.display.connect().unwrap().injector().unwrap();
        for down in [false, true, false, true, false] {
            input.key(key, down).unwrap();
            sleep(Duration::from_millis(600));
        }
    }

    fn recordings(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder.join("recordings")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    fn await_events(&self, kind: &EventKind, count: usize) {
        let events = |folder: PathBuf| EventReader::open(&folder).into_iter().flatten().flatten();
        let found = || {
            self.recordings()
                .into_iter()
                .flat_map(events)
                .filter(|event| event.kind == *kind)
                .count()
        };
        wait_for(&format!("{kind:?}"), || Ok(found() >= count)).unwrap();
    }
}

fn start_app(desktop: &TrayDesktop) -> ChildGuard {
    ChildGuard(
        desktop.command(Path::new(PLAYTRACE).with_file_name("playtrace-tray")).spawn().unwrap(),
    )
}

fn start_doom(desktop: &TrayDesktop) -> ChildGuard {
    let game =
        ChildGuard(Doom::windowed(|program| desktop.command(program)).unwrap().spawn().unwrap());
    desktop.focus("Doom").unwrap();
    game
}

#[test]
fn an_evening_of_doom_on_linux() {
    let (server, desktop) = (&*bucket_server(), &TrayDesktop::start().unwrap());
    let evening = Evening {
        platform: "linux",
        desktop,
        server,
        folder: desktop.path(""),
        game_title: "Doom",
    };
    evening.write_settings();
    let game = start_doom(desktop);
    let mut app = start_app(desktop);
    evening.play(|| drop(game));

    assert!(app.0.wait().unwrap().success());
    desktop.await_notification("no sound server answers; start PulseAudio").unwrap();
    desktop.await_notification("A recording has typed text").unwrap();
    let entry = fs::read_to_string(desktop.path(".config/autostart/playtrace.desktop")).unwrap();
    assert!(entry.contains(&format!("--config \"{}\"", desktop.path("playtrace.toml").display())));
}

#[test]
fn a_crashed_recorder_is_started_again_still_paused_and_none_outlives_the_app() {
    let desktop = &TrayDesktop::start().unwrap();
    let mut app = start_app(desktop);
    let page = desktop.await_page().unwrap();
    consent(&page, None, false);
    assert!(start_app(desktop).0.wait().unwrap().success());
    assert_eq!(
        desktop.await_page().unwrap().address,
        page.address,
        "a second start shows it again"
    );
    let _game = start_doom(desktop);
    desktop.open_menu(Icon::Recording).unwrap();
    desktop.tap("KeyP").unwrap();
    desktop.await_icon(Icon::Paused).unwrap();

    let is_recorder = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|words| words.contains("Record"))
    };
    let recorder = || children_of(app.0.id()).unwrap().into_iter().find(is_recorder);
    run(Command::new("sh").args(["-c", "kill -KILL $0", &recorder().unwrap().to_string()]))
        .unwrap();
    desktop.await_notification("the recorder has crashed").unwrap();
    desktop.focus("Doom").unwrap();
    desktop.await_notification("still paused").unwrap();

    let restarted = recorder().unwrap();
    app.0.kill().unwrap();
    wait_for("the recorder to end", || Ok(!is_recorder(&restarted))).unwrap();
    let folders = fs::read_dir(desktop.path("playtrace/recordings")).unwrap();
    let newest = folders.map(|entry| entry.unwrap().path()).max().unwrap();
    let kinds =
        Vec::from_iter(EventReader::open(&newest).unwrap().map(|event| event.unwrap().kind));
    assert!(
        kinds.contains(&EventKind::Stop)
            && !kinds.iter().any(|kind| matches!(kind, EventKind::Frame(_)))
    );
}

#[test]
fn a_pause_and_the_start_at_login_outlast_the_app_and_changed_terms_end_the_consent() {
    let desktop = &TrayDesktop::start().unwrap();
    let app = start_app(desktop);
    consent(&desktop.await_page().unwrap(), None, false);
    desktop.open_menu(Icon::Waiting).unwrap();
    desktop.tap("KeyP").unwrap();
    desktop.await_icon(Icon::Paused).unwrap();
    drop(app);

    let login_entry = desktop.path(".config/autostart/playtrace.desktop");
    fs::remove_file(&login_entry).unwrap();
    let _app = start_app(desktop);
    wait_for("the start at login", || Ok(login_entry.exists())).unwrap();
    desktop.await_icon(Icon::Paused).unwrap();

    let config = desktop.path("playtrace/playtrace.toml");
    fs::write(&config, format!("game_audio = true\n{}", fs::read_to_string(&config).unwrap()))
        .unwrap();
    desktop.await_notification("terms have changed").unwrap();
    desktop.await_icon(Icon::Trouble).unwrap();
}
