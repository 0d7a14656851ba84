//! What the app's upload task sends and deletes, and what it holds back.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, SystemTime},
};

use playtrace_schemas::{
    protocol::tray::{COMMAND, Report, Task, UploadQueue},
    recording,
};
use playtrace_testbed::{BucketServer, ChildGuard, FakeGame, Page, Phase::*, write_recording};
use serde_json::json;
use tempfile::TempDir;

use crate::{PLAYTRACE, bucket_server, consent};

struct Tester {
    server: Arc<BucketServer>,
    /// The tester's folder of the bucket.
    name: &'static str,
    home: TempDir,
}

impl Tester {
    /// The tester has the recordings `a` and `b`, and has not been asked anything yet.
    fn new(name: &'static str, upload_settings: &str) -> Self {
        let tester = Self { server: bucket_server(), name, home: tempfile::tempdir().unwrap() };
        let games = "[[games]]\nname = 'shades'\nprograms = ['shades']\n";
        let config = format!("{games}{}{upload_settings}", tester.server.settings(name));
        fs::write(tester.home.path().join("playtrace.toml"), config).unwrap();
        ["a", "b"].iter().for_each(|id| write_recording(&tester.recording(id), id, 3).unwrap());
        tester
    }

    fn recording(&self, id: &str) -> PathBuf {
        self.home.path().join("recordings").join(id)
    }

    fn start(&self, task: Task) -> (ChildGuard, impl Iterator<Item = Report> + use<>) {
        let mut command = Command::new(PLAYTRACE);
        command.args([COMMAND, &json!(task).to_string(), "--config", "playtrace.toml"]);
        command.env_clear().env("HOME", self.home.path()).current_dir(&self.home);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        (ChildGuard(child), lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()))
    }

    fn on_page(&self, task: Task, act: impl FnOnce(&Page)) {
        let (_task, mut reports) = self.start(task);
        let Some(Report::Address(address)) = reports.next() else { panic!("there is no page") };
        act(&Page { address });
    }

    /// Returns the queue that the task leaves, and its troubles.
    fn upload(&self, is_asked_for: bool) -> (UploadQueue, String) {
        let (_task, reports) = self.start(Task::Upload { is_asked_for });
        let mut outcome = (UploadQueue::default(), String::new());
        for report in reports {
            match report {
                Report::Queue(queue) => outcome.0 = queue,
                Report::Trouble(message) => outcome.1 += &message,
                _ => {}
            }
        }
        outcome
    }

    fn is_in_bucket(&self, id: &str) -> bool {
        self.server.has(&format!("{}/{id}/recording.json", self.name)).unwrap()
    }

    fn backdate(&self, id: &str, minutes: u64) {
        for (name, _) in recording::contents(&self.recording(id)).unwrap() {
            let file = fs::File::open(self.recording(id).join(name)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(60 * minutes)).unwrap();
        }
    }
}

#[test]
fn nothing_goes_by_itself_unless_the_team_and_the_tester_have_both_agreed() {
    for (name, settings, allows) in [("declines", "automatic = true", false), ("unasked", "", true)]
    {
        let tester = Tester::new(name, &format!("delay_minutes = 0\n{settings}"));
        assert!(tester.upload(true).1.contains("before you consent"));
        tester.on_page(Task::Setup, |page| consent(page, None, allows));
        assert_eq!(tester.upload(false).0, UploadQueue { waiting: 2, ..UploadQueue::default() });
        assert!(!tester.is_in_bucket("a"));
        assert_eq!(tester.upload(true).0.uploaded, 2);
        assert!(tester.is_in_bucket("a") && tester.recording("a").exists(), "there is no cap");
    }
}

#[test]
fn an_upload_waits_for_the_delay_after_the_last_play_and_for_a_look_at_typed_text() {
    let tester = Tester::new("waits", "automatic = true");
    let typist = FakeGame::new("typed", 1, &[(Turn, 100), (Stand, 60), (Turn, 100)]);
    typist
        .typing(110, "KeyH KeyU KeyN KeyY KeyL KeyR Digit2 Enter")
        .write(&tester.recording("typed"))
        .unwrap();
    tester.on_page(Task::Setup, |page| consent(page, None, true));
    [("a", 300), ("typed", 200), ("b", 45)].iter().for_each(|(id, age)| tester.backdate(id, *age));
    let (queue, _) = tester.upload(false);
    assert!(
        queue.waiting == 2 && (600..=901).contains(&queue.due_in_seconds.unwrap()),
        "{queue:?}"
    );
    assert!(!tester.is_in_bucket("a"));

    tester.backdate("b", 61);
    let held =
        UploadQueue { uploaded: 2, needs_review: vec!["typed".into()], ..UploadQueue::default() };
    assert_eq!(
        [false, true].map(|is_asked_for| tester.upload(is_asked_for).0),
        [held.clone(), held]
    );
    assert!(!tester.is_in_bucket("typed"));
    tester.on_page(Task::Studio, |page| {
        let revision = &page.get("recording?in=typed").unwrap()["revision"];
        page.post("keep-typed", &json!({"in": "typed", "revision": revision})).unwrap();
    });
    assert!(tester.upload(false).0.uploaded == 3 && tester.is_in_bucket("typed"));
}

#[test]
fn the_cap_deletes_the_oldest_recordings_and_only_what_the_bucket_has_whole() {
    let tester = Tester::new("capped", "");
    let bytes: u64 =
        recording::contents(&tester.recording("a")).unwrap().iter().map(|file| file.1).sum();
    tester.on_page(Task::Setup, |page| consent(page, None, false));
    tester.backdate("a", 10);
    tester.upload(true);

    let config = tester.home.path().join("playtrace.toml");
    let cap = format!("max_disk_gb = {}", 1.5 * bytes as f64 / 1e9);
    fs::write(&config, fs::read_to_string(&config).unwrap() + &cap).unwrap();
    assert!(tester.upload(true).1.contains("before you consent"), "the terms have changed");
    tester.on_page(Task::Setup, |page| consent(page, None, false));
    let video = fs::read(recording::video_segment(&tester.recording("a"), 0)).unwrap();
    tester.server.overwrite("capped/a/video/000000.mkv", &vec![7; video.len()]).unwrap();
    assert!(tester.upload(true).1.contains("differs from the file here"));
    assert!(tester.recording("a").exists());

    tester.server.overwrite("capped/a/video/000000.mkv", &video).unwrap();
    assert_eq!(tester.upload(true).1, "");
    assert!(!tester.recording("a").exists() && tester.recording("b").exists());
}

#[test]
fn the_cap_neither_deletes_nor_sends_again_what_the_team_has_removed_from_the_bucket() {
    let tester = Tester::new("removed", "");
    tester.on_page(Task::Setup, |page| consent(page, None, false));
    tester.upload(true);
    tester.server.remove("removed/a/recording.json").unwrap();

    let config = tester.home.path().join("playtrace.toml");
    fs::write(&config, fs::read_to_string(&config).unwrap() + "max_disk_gb = 0").unwrap();
    tester.on_page(Task::Setup, |page| consent(page, None, false));
    tester.upload(true);
    assert!(tester.recording("a").exists() && !tester.is_in_bucket("a"));
    assert!(!tester.recording("b").exists());
}
