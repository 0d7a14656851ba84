mod audio;
mod clips;
mod corpus;
mod corrections;
mod cut;
mod damage;
mod export;
mod flags;
mod gamewam;
mod incremental;
mod inferring;
mod lerobot;
mod lerobot_described;
mod limits;
mod modes;
mod operation;
mod owamcap;
mod owl;
mod packs;
mod parts;
mod pointer;
mod privacy;
mod profiles;
mod sampling;
mod search;
mod selection;
mod store;
mod subsets;
mod sync;
mod typing;
mod video;
mod vpt;
mod vpt_samples;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use playtrace_curator::{Options, Report};
use playtrace_media::{Picture, VideoWriter};
use playtrace_schemas::{Rate, Size, corpus::Step};
use playtrace_testbed::{Corpus, FakeGame, copy_folder, fixture, snapshot};
use playtrace_util::progress::Collected;

/// A scratch folder, whose `in` is curated into its `corpus`.
struct Bench(tempfile::TempDir);

impl Bench {
    fn new() -> Self {
        let bench = Self(tempfile::Builder::new().prefix("café 12:30 ").tempdir().unwrap());
        std::fs::create_dir(bench.path("in")).unwrap();
        bench
    }

    fn playing(plays: &[&FakeGame]) -> Self {
        let bench = Self::new();
        for play in plays {
            play.write(&bench.path("in").join(&play.manifest.id)).unwrap();
        }
        bench
    }

    fn copy_fixture(&self, name: &str, to: &str) {
        copy_folder(&fixture(name), &self.path(to)).unwrap();
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn out(&self) -> PathBuf {
        self.path("corpus")
    }

    fn corpus_files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        snapshot(&self.out()).unwrap()
    }

    fn no_inputs(&self) -> Options {
        Options { out: self.out(), ..Options::default() }
    }

    fn options(&self, input: impl AsRef<Path>) -> Options {
        Options { inputs: vec![self.0.path().join(input)], ..self.no_inputs() }
    }

    fn with_profile(&self, toml: &str, options: Options) -> Options {
        Options { game: Some(self.write("game.toml", toml).display().to_string()), ..options }
    }

    /// Returns why `curate` failed as a whole, which must have changed nothing.
    fn curate_error(&self, options: &Options) -> String {
        let before = self.corpus_files();
        let error = playtrace_curator::curate(options, &quiet()).unwrap_err();
        assert!(self.corpus_files() == before);
        format!("{error:#}")
    }

    /// Returns the report, and the notes and warnings.
    fn attempt(&self, options: &Options) -> (Report, String) {
        let progress = Collected::default();
        let report = playtrace_curator::curate(options, &progress).unwrap();
        if report.curated > 0 && report.failed.is_empty() {
            assert_eq!(self.faults(), "", "every corpus that a test makes must verify");
        }
        (report, progress.messages())
    }

    fn faults(&self) -> String {
        let failed = playtrace_curator::verify(&self.out(), &quiet()).unwrap().failed;
        failed.iter().map(|failure| format!("{}: {}\n", failure.input, failure.cause)).collect()
    }

    /// Returns why the one input was refused.
    fn refusal(&self) -> String {
        let (mut report, _) = self.attempt(&self.options("in"));
        assert_eq!(report.failed.len(), 1, "{:?}", report.failed);
        report.failed.remove(0).cause
    }

    fn curate_with(&self, options: &Options) -> Corpus {
        let (report, _) = self.attempt(options);
        assert!(report.failed.is_empty(), "{:?}", report.failed);
        self.corpus()
    }

    fn curate(&self) -> Corpus {
        self.curate_with(&self.options("in"))
    }

    fn corpus(&self) -> Corpus {
        Corpus::read(&self.out()).unwrap()
    }
}

fn quiet() -> Collected {
    Collected::default()
}

/// Returns a test frame's index. The first frame is grey of level 12, and each is 4 levels brighter.
fn frame_number(picture: &[u8]) -> usize {
    (usize::from(picture[1]) + 2 - 12) / 4
}

fn repairs(corpus: &Corpus) -> String {
    let repairs = corpus.manifest.recordings.iter().flat_map(|entry| &entry.repairs);
    repairs.map(|(repair, count)| format!("{repair}={count}")).collect::<Vec<_>>().join(" ")
}

fn shown_frames(corpus: &Corpus) -> Vec<usize> {
    corpus.pictures().unwrap().iter().map(|picture| frame_number(picture)).collect()
}

fn write_numbered_video(path: &Path, rate: u16, frames: u8) {
    let size = Size::new(64, 36);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut video = VideoWriter::for_corpus(path, size, Rate::hz(rate)).unwrap();
    for frame in 0..frames {
        let picture = Picture::from_rgb(&vec![12 + 4 * frame; size.pixels() * 3], size);
        video.write(&picture, frame.into(), false).unwrap();
    }
    video.finish().unwrap();
}

/// Puts a video through one of FFmpeg's filters, and keeps the times that it gives the frames.
fn filter_video(path: &Path, filter: &str) {
    let plain = path.with_file_name(".plain.mp4");
    std::fs::rename(path, &plain).unwrap();
    let mut ffmpeg = std::process::Command::new("ffmpeg");
    ffmpeg.args(["-v", "error", "-i"]).arg(&plain).args(["-vf", filter]);
    ffmpeg.args("-fps_mode passthrough -enc_time_base 1/9000 -qp 0".split(' '));
    assert!(ffmpeg.arg(path).status().unwrap().success());
    std::fs::remove_file(plain).unwrap();
}

fn joined(corpus: &Corpus, column: fn(&Step) -> &Vec<String>) -> Vec<String> {
    corpus.column(|step| column(step).join("+"))
}

fn actions(corpus: &Corpus) -> Vec<String> {
    joined(corpus, |step| step.actions.as_ref().unwrap())
}

/// Returns the first and last of each run of steps of which `holds` is true.
fn spans(steps: &[Step], holds: impl Fn(&Step) -> bool) -> Vec<(u32, u32)> {
    let runs = steps.chunk_by(|a, b| holds(a) == holds(b)).filter(|run| holds(&run[0]));
    runs.map(|run| (run[0].step, run[run.len() - 1].step)).collect()
}

/// Returns a text file as editors, old systems and crashes leave it. The word `typed` may be replaced.
fn ordinary_variants(clean: &str, typed: &str) -> [Vec<u8>; 10] {
    let marked = format!("\u{feff}{clean}");
    let with = |bytes: &[u8]| clean.split(typed).map(str::as_bytes).collect::<Vec<_>>().join(bytes);
    let last = clean.lines().last().unwrap();
    [
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\n\n").into(),
        clean.trim_end().into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        with(b"caf\xe9"),
        with(b"\x95\x5c"),
        format!("{clean}{}", &last[..last.len() / 2]).into(),
        format!("{clean}\0\0\0\0").into(),
    ]
}
