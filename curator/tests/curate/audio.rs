//! Each step has its own sound and no other, from every source and after every change.

use std::{fs, path::Path, process::Command};

use playtrace_curator::{
    Edit, Options, Preview,
    clip::{ClipOptions, ClipTarget, write_clip},
    cut, forget_recording, freeze_subset, rebuild,
};
use playtrace_schemas::{
    Rate,
    audio::Sample,
    corpus::{Entry, Selection},
    recording,
};
use playtrace_testbed::{
    Corpus, FakeGame, Phase::*, add_numbered_audio, decode_audio, fixture, loudness,
    numbered_samples, read_audio_number, run, write_numbered,
};

use crate::{Bench, corrections::edit, owamcap, owl, quiet, write_numbered_video};

const RATE: Rate = Rate::hz(20);
const STEP_SAMPLES: usize = 2400;
const PASSWORD: &str = "KeyH KeyU KeyN KeyY KeyL KeyR Digit2 Enter";

/// Recording `a` has 260 steps with numbered sound, and a password from step 110 on.
fn with_password() -> Bench {
    let mut play =
        FakeGame::new("a", 1, &[(Turn, 100), (Stand, 60), (Turn, 100)]).typing(110, PASSWORD);
    play.manifest.consent_version = Some("3".into());
    let bench = Bench::playing(&[&play]);
    add_numbered_audio(&bench.path("in/a"), 260).unwrap();
    bench
}

/// Returns the number that is heard in each step. The first 6.5 ms of a file are silent.
fn numbers(samples: &[Sample], steps: usize) -> Vec<Option<usize>> {
    let mut heard = Vec::from_iter(samples.chunks(STEP_SAMPLES).take(steps).map(read_audio_number));
    heard[0] = read_audio_number(&samples[480..STEP_SAMPLES]);
    heard
}

fn heard_in(bench: &Bench, entry: &Entry) -> Vec<Option<usize>> {
    let samples = decode_audio(&bench.out().join(&entry.audio.as_ref().unwrap().path)).unwrap();
    let steps = entry.stats.steps as usize;
    assert!(loudness(&samples[steps * STEP_SAMPLES + 480..]) < 0.01, "nothing follows the steps");
    numbers(&samples, steps)
}

/// Returns the number of each step in its synthetic recording.
fn source_numbers(corpus: &Corpus) -> Vec<Option<usize>> {
    corpus.column(|step| Some((step.t_ns / RATE.start_ns(1)) as usize % 100))
}

fn audio_files(bench: &Bench) -> usize {
    fs::read_dir(bench.out().join("audio")).map_or(0, Iterator::count)
}

#[test]
fn typing_and_erasure_take_their_sound_with_them_even_from_a_subset() {
    let bench = with_password();
    let corpus = bench.curate();
    let entry = &corpus.manifest.recordings[0];
    assert!((100..240).contains(&corpus.steps.len()));
    assert_eq!(heard_in(&bench, entry), source_numbers(&corpus));
    assert_eq!(corpus.episodes[1].audio.as_ref(), Some(&entry.audio.as_ref().unwrap().path));
    assert_eq!(corpus.episodes[1].consent_version.as_deref(), Some("3"));

    freeze_subset(&bench.out(), "all", Selection::default(), &quiet()).unwrap();
    fs::remove_dir_all(bench.path("in")).unwrap();
    edit(&bench, 20..=39, Edit { erase: true, ..Edit::default() });
    let erased = bench.corpus();
    assert_eq!(erased.steps.len(), corpus.steps.len() - 20);
    assert_eq!(heard_in(&bench, &erased.manifest.recordings[0]), source_numbers(&erased));
    assert_eq!((audio_files(&bench), &*bench.faults()), (1, ""));

    for name in ["corpus.json", "corpus.backup.json"] {
        fs::remove_file(bench.out().join(name)).unwrap();
    }
    rebuild(&bench.out(), &quiet()).unwrap();
    assert_eq!(bench.corpus().episodes, erased.episodes);
    forget_recording(&[bench.out()], "a", &quiet()).unwrap();
    assert_eq!(audio_files(&bench), 0);
}

#[test]
fn a_profile_that_mutes_a_game_removes_its_sound_for_good() {
    let bench = with_password();
    bench.curate();
    freeze_subset(&bench.out(), "all", Selection::default(), &quiet()).unwrap();
    bench.curate_with(&bench.with_profile("name = 'shades'\nmute = true", bench.no_inputs()));
    assert_eq!((audio_files(&bench), &*bench.faults()), (0, ""));
    let again = bench.curate_with(&Options { rate: Some(Rate::hz(10)), ..bench.options("in") });
    assert_eq!((audio_files(&bench), &again.episodes[0].audio), (0, &None));
}

#[test]
fn a_cut_takes_the_sound_out_of_the_recording_itself() {
    let bench = Bench::new();
    let folder = bench.path("in");
    write_numbered(&folder).unwrap();
    add_numbered_audio(&folder, 157).unwrap();
    // This cut runs on to the key frame at 80.
    cut(&folder, Preview::read(&folder, drop).unwrap().cut_range_ns(&(45..53))).unwrap();
    let first_segment = decode_audio(&recording::audio_segment(&folder, 0)).unwrap();
    let windows = first_segment.windows(1200).step_by(600);
    let heard = Vec::from_iter(windows.filter_map(read_audio_number));
    assert!(
        heard.contains(&43)
            && heard.contains(&83)
            && !heard.iter().any(|step| (45..80).contains(step))
    );

    let corpus = bench.curate();
    let (heard, expected) =
        (heard_in(&bench, &corpus.manifest.recordings[0]), source_numbers(&corpus));
    // The steps beside the cut lose some of their sound, and the recording has none after step 156.
    assert_eq!((&heard[..44], &heard[48..122]), (&expected[..44], &expected[48..122]));
    assert!(heard[122..].iter().all(Option::is_none));
}

#[test]
fn audio_that_is_cut_off_or_unreadable_costs_only_its_own_sound() {
    let bench = with_password();
    fs::write(recording::audio_segment(&bench.path("in/a"), 2), "damage").unwrap();
    let first =
        fs::File::options().write(true).open(recording::audio_segment(&bench.path("in/a"), 0));
    first.and_then(|file| file.set_len(file.metadata()?.len() / 2)).unwrap();
    let (report, messages) = bench.attempt(&bench.options("in"));
    assert!(report.failed.is_empty() && messages.contains("000002.mka"), "{messages}");
    let corpus = bench.corpus();
    assert_eq!(
        heard_in(&bench, &corpus.manifest.recordings[0])[..35],
        source_numbers(&corpus)[..35]
    );
}

/// Gives a video the numbered sound of `steps` steps, stored as `options` say.
fn add_sound(video: &Path, steps: usize, options: &str) {
    let samples = (0..steps).flat_map(|step| numbered_samples(step, RATE));
    let raw = video.with_file_name(".sound");
    fs::write(&raw, Vec::from_iter(samples.flatten().flat_map(f32::to_le_bytes))).unwrap();
    let silent = video.with_file_name(".silent");
    fs::rename(video, &silent).unwrap();
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.arg("-i").arg(&silent).args("-f f32le -ar 48000 -ac 2 -i".split(' ')).arg(&raw);
    run(ffmpeg.args(["-c:v", "copy"]).args(options.split(' ')).arg(video)).unwrap();
    [raw, silent].iter().for_each(|file| fs::remove_file(file).unwrap());
}

#[test]
fn other_programs_recordings_and_plain_videos_bring_their_sound_in_step() {
    let plain = |name: &str| {
        let bench = Bench::new();
        write_numbered_video(&bench.path(name), 20, 10);
        bench
    };
    let owa = owamcap::with_log(owamcap::mcap(owamcap::CURRENT, "screen.mkv", &[]));
    for (bench, name, options) in [
        (owl::with_log(owl::log(&[])), "in/owl/recording.mp4", "-c:a aac -b:a 160k"),
        (owa, "in/screen.mkv", "-c:a flac -ar 44100"),
        (plain("in/a.mp4"), "in/a.mp4", "-c:a aac -b:a 160k -ar 44100"),
        (plain("in/a.ts"), "in/a.ts", "-c:a aac -b:a 160k"),
        (plain("in/a.mp4"), "in/a.mp4", "-c:a libopus"),
        (plain("in/a.mov"), "in/a.mov", "-c:a pcm_s16le -ar 32000 -af pan=1c|c0=1.5*c0"),
    ] {
        add_sound(&bench.path(name), 12, options);
        let corpus = bench.curate();
        let heard = heard_in(&bench, &corpus.manifest.recordings[0]);
        assert_eq!(heard[..10], Vec::from_iter((0..10).map(Some)), "{name}");
    }
}

#[test]
fn a_video_whose_sound_is_only_silence_has_no_audio() {
    let bench = Bench::new();
    write_numbered_video(&bench.path("in/a.mp4"), 20, 10);
    add_sound(&bench.path("in/a.mp4"), 10, "-af volume=0");
    assert_eq!(bench.curate().episodes[0].audio, None);
}

#[test]
fn a_clip_has_the_sound_of_its_steps_and_is_silent_in_excluded_ones() {
    let bench = with_password();
    bench.curate();
    edit(&bench, 64..=66, Edit { exclude: Some(true), ..Edit::default() });
    let corpus = playtrace_storage::Corpus::open(&bench.out()).unwrap();
    let target = ClipTarget::Span { episode_id: "a-0000".into(), steps: Some(60..=69) };
    let selected = corpus.select(&Selection::default()).unwrap();
    let clip =
        write_clip(&corpus.location, &selected, &target, &ClipOptions::new(bench.path("clips")));
    let samples = decode_audio(&clip.unwrap().video).unwrap();
    let expected = (60..70).map(|step| Some(step).filter(|step| !(64..=66).contains(step)));
    assert_eq!(numbers(&samples, 10), Vec::from_iter(expected));
    assert!(loudness(&samples[5 * STEP_SAMPLES..6 * STEP_SAMPLES]) < 0.001);
}

#[test]
fn the_stored_recording_with_sound_gives_the_sound_of_the_stored_corpus() {
    let bench = Bench::new();
    bench.copy_fixture("v8/recording", "in/a");
    let loudness_of_steps = |folder: &Path| {
        let corpus = Corpus::read(folder).unwrap();
        let samples =
            decode_audio(&folder.join(corpus.episodes[0].audio.as_ref().unwrap())).unwrap();
        Vec::from_iter(samples.chunks(STEP_SAMPLES).map(loudness))
    };
    bench.curate();
    let [new, stored] =
        [bench.out(), fixture("v8/corpus")].map(|folder| loudness_of_steps(&folder));
    assert!(new.len() == stored.len() && stored.iter().any(|&peak| peak > 0.1));
    assert!(new.iter().zip(stored).all(|(new, stored)| (new - stored).abs() < 0.1));
}
