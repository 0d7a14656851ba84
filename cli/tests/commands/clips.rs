//! `playtrace clip`, on a recording in which each frame shows its own number. The clips are read
//! back with the ffprobe and ffmpeg programs, as any player would read them.

use std::{
    collections::BTreeSet,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use playtrace_media::arrow_cursor;
use playtrace_schemas::{
    Rate, Size,
    recording::{Button, Event, EventKind, FrameStatus, Manifest},
};
use playtrace_testbed::{
    frame_ns, read_frame_number, recording_manifest, write_events, write_video,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    assert_fails,
    lists::{EVENING_UNIX_NS, list},
    playtrace, succeeds,
};

const SIZE: Size = Size::new(320, 180);
/// At 50 frames a second, so two steps of the corpus last for five frames.
const FRAMES: i64 = 450;
/// The game hangs for these frames, and nothing is captured.
const HANG: Range<i64> = 300..375;
const MENU: Range<i64> = 150..200;
/// The marks are at the very start, in the menu, beside each other, in the hang, and in idle play.
const MARKS: [i64; 6] = [0, 175, 250, 255, 340, 440];
const MASK: &str = "masks = [{ left = 0.7, top = 0.5, right = 1, bottom = 0.75 }]";

/// Draws a frame's number in binary across the top half, and a red name tag below it.
fn frame_rgb(frame: i64) -> Vec<u8> {
    let stripe = |bit: i64| vec![255 * (frame >> bit & 1) as u8; 3 * 32];
    let number = Vec::from_iter((0..10).map(stripe)).concat();
    let plain = vec![90; 3 * 320];
    let tag = [vec![90; 3 * 240], [255, 0, 0].repeat(60), vec![90; 3 * 20]].concat();
    [number.repeat(80), plain.repeat(20), tag.repeat(25), plain.repeat(55)].concat()
}

fn events_at(frame: i64) -> Vec<EventKind> {
    let key = |code: &str, down| EventKind::Key { code: code.into(), down };
    let mut events = match frame {
        FRAMES => return vec![EventKind::Stop],
        0 => vec![
            EventKind::Focus(true),
            EventKind::Geometry { x: 0, y: 0, size: SIZE },
            EventKind::Cursor(None),
            EventKind::Pointer { x: 100.0, y: 115.0 },
        ],
        // The tester opens the chat, types a letter, and sends it.
        60 => vec![key("KeyT", true), key("KeyT", false)],
        70 => vec![key("KeyQ", true), key("KeyQ", false)],
        80 => vec![key("Enter", true), key("Enter", false)],
        160 | 170 => vec![EventKind::Button { button: Button::Left, down: frame == 160 }],
        210 | 240 => vec![key("KeyW", frame == 210)],
        _ if frame == MENU.start => vec![EventKind::Cursor(Some(Arc::new(arrow_cursor())))],
        _ if frame == MENU.end => vec![EventKind::Cursor(None)],
        _ => Vec::new(),
    };
    events.extend((!HANG.contains(&frame)).then_some(EventKind::Frame(FrameStatus::Kept)));
    events.extend(MARKS.contains(&frame).then_some(EventKind::Mark));
    events
}

/// A corpus of that recording. The source lies far from it, as on another disk.
struct Bugs(TempDir);

impl Bugs {
    const SOURCES: &str = "far/away/plays";

    fn curated(options: &[&str]) -> Self {
        let bugs = Self(tempfile::tempdir().unwrap());
        let manifest = Manifest {
            fps: Rate::hz(50),
            tester: Some("zoé".into()),
            game_build: Some("1.4.2".into()),
            start_unix_ns: EVENING_UNIX_NS,
            ..recording_manifest("bugs")
        };
        let source = bugs.path(Self::SOURCES).join("evening");
        let frames = (0..FRAMES).filter(|frame| !HANG.contains(frame));
        write_video(&source, &manifest, SIZE, frames, 200, frame_rgb).unwrap();
        let events = (0..=FRAMES).flat_map(|frame| {
            let t_ns = frame_ns(&manifest, frame);
            events_at(frame).into_iter().map(move |kind| Event::at(t_ns, kind))
        });
        write_events(&source, &Vec::from_iter(events)).unwrap();
        let chat = "chats = [{ open = ['T'], close = ['Enter'] }]";
        fs::write(bugs.path("game.toml"), format!("name = 'shades'\n{chat}\n{MASK}")).unwrap();
        succeeds(bugs.command(&["curate", Self::SOURCES, "--out", "corpus"]).args(options));
        bugs
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = playtrace(self.0.path(), arguments);
        command.env("PLAYTRACE_CACHE", self.path("cache"));
        command
    }

    fn correct(&self, episode: &str, steps: &str, edit: &[&str]) {
        let target = ["correct", "corpus", "--episode", episode, "--steps", steps];
        succeeds(self.command(&target).args(edit));
    }

    fn clip(&self, arguments: &[&str]) -> Vec<Clip> {
        let mut command = self.command(&["clip", "corpus", "--out", "my clips", "--json"]);
        let report: Value = serde_json::from_str(&succeeds(command.args(arguments))).unwrap();
        let read = |row: &Value| {
            let [video, text] =
                ["video", "text"].map(|file| self.path(row[file].as_str().unwrap()));
            Clip { text: fs::read_to_string(text).unwrap(), video, row: row.clone() }
        };
        report["clips"].as_array().unwrap().iter().map(read).collect()
    }
}

struct Clip {
    video: PathBuf,
    text: String,
    row: Value,
}

impl Clip {
    /// Returns the codec, the size, the format of the pixels and the rate.
    fn probe(&self) -> String {
        let entries = "stream=codec_name,width,height,pix_fmt,avg_frame_rate";
        let arguments = ["-v", "error", "-show_entries", entries, "-of", "csv=p=0"];
        succeeds(Command::new("ffprobe").args(arguments).arg(&self.video)).trim().into()
    }

    /// Returns each frame's RGB, at the source's size.
    fn frames(&self) -> Vec<Vec<u8>> {
        let mut ffmpeg = Command::new("ffmpeg");
        ffmpeg.args(["-v", "error", "-i"]).arg(&self.video);
        let output = ffmpeg.args("-s 320x180 -f rawvideo -pix_fmt rgb24 -".split(' ')).output();
        let output = output.unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{}", self.video.display());
        output.stdout.chunks(3 * SIZE.pixels()).map(Vec::from).collect()
    }

    fn frame_numbers(&self) -> Vec<usize> {
        self.frames().iter().map(|rgb| frame_number(rgb)).collect()
    }
}

/// Reads the number from a row that is below the overlay's time.
fn frame_number(rgb: &[u8]) -> usize {
    read_frame_number(&rgb[3 * 320 * 60..], 320)
}

/// Counts the pixels in some rows that are near a colour.
fn count(rgb: &[u8], rows: Range<usize>, colour: [u8; 3]) -> usize {
    let pixels = rgb[3 * 320 * rows.start..3 * 320 * rows.end].chunks(3);
    pixels.filter(|pixel| pixel.iter().zip(colour).all(|(a, b)| a.abs_diff(b) < 60)).count()
}

fn names_in(folder: &Path) -> BTreeSet<String> {
    let name =
        |file: std::io::Result<fs::DirEntry>| file.unwrap().file_name().display().to_string();
    fs::read_dir(folder).unwrap().map(name).collect()
}

const RED: [u8; 3] = [230, 10, 10];
const YELLOW: [u8; 3] = [235, 200, 20];

#[test]
fn every_mark_gets_a_clip_from_its_source_and_from_the_corpus_once_that_is_gone() {
    let bugs = Bugs::curated(&[]);
    bugs.correct("bugs-0000", "100", &["--note", "fell through\nthe floor"]);
    let marks = list(bugs.0.path(), &["corpus", "marks"]);
    let seconds: Vec<_> = marks.iter().map(|mark| mark["seconds"].as_f64().unwrap()).collect();
    // The mark in the hang goes to the last step before it.
    assert_eq!(seconds, [0.0, 3.5, 5.0, 5.1, 5.95, 8.8]);
    assert_eq!(marks[2]["time"], "2026-03-14T19:00:05Z");
    assert_eq!(marks[2]["note"], "fell through\nthe floor");

    let clips = bugs.clip(&["--marks", "--before", "1", "--after", "0.5"]);
    assert_eq!(clips.len(), MARKS.len());
    assert!(clips.iter().all(|clip| clip.row["pictures_from"] == "source"), "{}", clips[0].text);
    let Clip { video, text, .. } = &clips[2];
    assert_eq!(clips[2].probe(), "h264,320,180,yuv420p,50/1");
    let bytes = fs::read(video).unwrap();
    let atom = |name: &[u8]| bytes.windows(4).position(|found| found == name).unwrap();
    assert!(atom(b"moov") < atom(b"mdat"), "a player can start before it has the whole file");
    for fact in
        ["1.4.2", "zoé", "2026-03-14T19:00:05Z", "fell through the floor", "0.20 -   0.85  W"]
    {
        assert!(text.contains(fact), "no {fact:?} in {text}");
    }
    assert!(!clips[3].text.contains("floor"));
    assert!(count(&clips[3].frames()[0], 110..112, RED) > 100, "with no mask, the name tag shows");

    // Each of the source's frames comes once, up to the last step's picture.
    let frames = clips[2].frames();
    let numbers: Vec<_> = frames.iter().map(|rgb| frame_number(rgb)).collect();
    assert_eq!(numbers, Vec::from_iter((200..=275).chain([275, 275])));
    let keys_shown = |frame: usize| count(&frames[frame - 200], 160..180, YELLOW) > 20;
    assert_eq!([205, 225, 270].map(keys_shown), [false, true, false]);
    let mark_shown = |frame: usize| count(&frames[frame - 200], 0..20, RED) > 50;
    assert_eq!([245, 252].map(mark_shown), [false, true]);
    let in_menu = clips[1].frames();
    let click_shown = |frame: usize| count(&in_menu[frame - 125], 100..130, YELLOW) > 20;
    assert_eq!([155, 165].map(click_shown), [false, true]);

    // An unedited clip is replaced. An edited text and an unrelated video are kept.
    let names = names_in(&bugs.path("my clips"));
    let edited = clips[0].video.with_extension("txt");
    fs::write(&edited, format!("Seen again on Monday.\n{}", clips[0].text)).unwrap();
    fs::write(&clips[1].video, "my own film").unwrap();
    fs::rename(bugs.path("far"), bugs.path("moved")).unwrap();
    let again = bugs.clip(&["--marks", "--before", "0.2", "--after", "0"]);
    let added = Vec::from_iter(&names_in(&bugs.path("my clips")) - &names);
    assert_eq!(added.len(), 4, "{added:?}");
    assert_eq!(added[0], "bugs-0000-mark-000000-2.mp4");
    assert!(fs::read_to_string(edited).unwrap().starts_with("Seen again"));
    assert_eq!(fs::read(&clips[1].video).unwrap(), b"my own film");

    assert!(again.iter().all(|clip| clip.row["pictures_from"] == "corpus"));
    assert!(again[2].text.contains("evening was not found"), "{}", again[2].text);
    assert_eq!(again[2].probe(), "h264,854,480,yuv420p,20/1");
    assert_eq!(again[2].frame_numbers(), [240, 242, 245, 247, 250]);

    let span = ["--episode", "bugs-0001", "--steps", "2-4", "--sources", "moved"];
    assert_eq!(bugs.clip(&span)[0].frame_numbers(), [380, 381, 382, 383, 384, 385, 385, 385]);
    // Another take under the same name and id is not the source.
    let source = bugs.path("moved/away/plays/evening/recording.json");
    fs::write(&source, fs::read_to_string(&source).unwrap().replace("1.4.2", "1.4.3")).unwrap();
    let stale = bugs.clip(&span).remove(0);
    assert!(stale.row["pictures_from"] == "corpus" && stale.text.contains("has changed"));

    for (arguments, phrase) in [
        (&["--episode", "bugs-0001", "--steps", "5-900"][..], "has the steps 0-29"),
        (&["--episode", "other"], "has no episode other"),
        (&["--marks", "--sources", "nowhere"], "nowhere does not exist"),
    ] {
        assert_fails(bugs.command(&["clip", "corpus", "--out", "new"]).args(arguments), &[phrase]);
    }
    assert!(!bugs.path("new").exists());
}

#[test]
fn a_clip_from_the_source_shows_nothing_that_the_corpus_keeps_out() {
    let bugs = Bugs::curated(&["--game", "game.toml"]);
    let episodes = list(bugs.0.path(), &["corpus", "episodes"]);
    assert_eq!(episodes.len(), 3, "the chat and the hang each end an episode");
    // The second episode starts after the chat, so its steps are counted from there.
    let first_step = 120 - episodes[1]["steps"].as_u64().unwrap();
    let steps = |first: u64, last: u64| format!("{}-{}", first - first_step, last - first_step);
    // These steps have the pictures 175 to 185 and a mark, and the pictures 215 to 225.
    bugs.correct("bugs-0001", &steps(70, 74), &["--exclude"]);
    bugs.correct("bugs-0001", &steps(86, 90), &["--erase"]);

    let mut clips = bugs.clip(&["--marks"]);
    assert_eq!(clips.len(), MARKS.len() - 1);
    clips.extend(bugs.clip(&["--episode", "bugs-0001"]));
    let mut shown = BTreeSet::new();
    for clip in &clips {
        assert_eq!(clip.row["pictures_from"], "source", "{}", clip.text);
        assert!(!clip.text.contains("  Q\n"), "{}", clip.text);
        for rgb in clip.frames() {
            assert_eq!(count(&rgb, 110..112, RED), 0, "the name tag is masked");
            shown.insert(frame_number(&rgb));
        }
    }
    // The frames between the last picture that is kept and the first that is not are unknown, too.
    for hidden in [61..=80, 173..=186, 213..=226] {
        assert_eq!(shown.range(hidden.clone()).next(), None, "{hidden:?}");
    }
    let mut kept = [0..=60, 100..=172, 188..=212, 227..=297].into_iter().flatten();
    assert!(kept.all(|frame| shown.contains(&frame)), "{shown:?}");
    let excluded = ["clip", "corpus", "--episode", "bugs-0001", "--out", "new", "--steps"];
    assert_fails(bugs.command(&excluded).arg(steps(71, 72)), &["is excluded"]);
}
