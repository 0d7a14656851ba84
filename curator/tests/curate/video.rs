//! Videos that have no input log.

use std::{fs, path::Path, process::Command};

use playtrace_curator::{
    Edit, Options,
    clip::{ClipOptions, ClipTarget, PictureOrigin, write_clip},
    correct_steps, curate_shard, forget_recording, freeze_subset, merge,
};
use playtrace_schemas::{
    Mode, Rate, Size,
    corpus::{Selection, Split, SplitBy, Step, flag},
};
use playtrace_testbed::{Corpus, FakeGame, Phase};
use serde_json::json;

use crate::{Bench, quiet, shown_frames, spans, vpt, write_numbered_video};

/// Returns a filter graph that pans across a random landscape, of which each seed has its own.
fn landscape(seed: u32, seconds: u32) -> String {
    format!(
        "color=gray:s=80x12:r=20:d={seconds},noise=alls=100:all_seed={seed},hue=s=0,\
         scale=640:96,crop=128:96:x=2*n:y=0"
    )
}

fn ffmpeg(input: Option<&Path>, arguments: &[&str], output: &Path) {
    fs::create_dir_all(output.parent().unwrap()).unwrap();
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args(["-v", "error"]);
    input.inspect(|input| _ = ffmpeg.arg("-i").arg(input));
    let result = ffmpeg.args(arguments).arg(output).output().unwrap();
    assert!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
}

fn render(graph: &str, output: &Path) {
    ffmpeg(
        None,
        &["-filter_complex", graph, "-preset", "ultrafast", "-pix_fmt", "yuv420p"],
        output,
    );
}

fn small(options: Options) -> Options {
    Options { size: Some(Size::new(64, 48)), ..options }
}

/// Edits the steps from 2 to 5 of the corpus's first recording.
fn edit(bench: &Bench, edit: Edit) {
    let episode_id = bench.corpus().manifest.recordings[0].episode_id(0);
    let edit = Edit { episode_id, steps: Some(2..=5), ..edit };
    assert_eq!(correct_steps(&bench.out(), edit, &quiet()).unwrap().report.failed, []);
}

/// Curates a VPT video that lacks its log, and then puts the log beside it.
fn with_late_log() -> Bench {
    let bench = Bench::new();
    write_numbered_video(&bench.path(&format!("in/{}.mp4", vpt::NAME)), 20, 9);
    let options = Options { task: Some("mine".into()), ..small(bench.options("in")) };
    assert_eq!(bench.curate_with(&options).episodes[0].tester, "two-part-alias");
    bench.write(&format!("in/{}.jsonl", vpt::NAME), vpt::log(&vec![json!({}); 8]));
    bench
}

fn rates(corpus: &Corpus) -> Vec<i64> {
    corpus.manifest.recordings.iter().map(|entry| entry.rate.per_second()).collect()
}

#[test]
fn each_container_and_codec_gives_one_step_for_each_frame_and_no_input() {
    let bench = Bench::new();
    let original = bench.path("original.mp4");
    write_numbered_video(&original, 35, 50);
    let forms = [
        ("café.MP4", "-crf 3 -bf 3 -g 12 -movflags frag_keyframe"),
        ("phone.mov", "-c:v libx265 -pix_fmt yuv420p10le -crf 4 -x265-params log-level=none"),
        ("obs.mkv", "-crf 4 -bf 3 -g 12 -output_ts_offset 7.0004"),
        ("site.webm", "-c:v libvpx-vp9 -lossless 1 -cpu-used 8"),
        ("stream.flv", "-c:v libx264 -crf 5 -bf 2"),
        ("stream.ts", "-c:v libx264 -crf 6 -bf 3 -g 12"),
        ("old.avi", "-c:v libx264 -crf 7 -bf 3 -g 12"),
        ("older.avi", "-c:v mpeg4 -q:v 1 -bf 2 -g 12"),
    ];
    for (name, arguments) in forms {
        let arguments: Vec<&str> = arguments.split(' ').collect();
        ffmpeg(Some(&original), &arguments, &bench.path("in").join(name));
    }
    ffmpeg(Some(&bench.path("in/obs.mkv")), &["-c", "copy"], &bench.path("in/obs.mp4"));
    bench.write("in/code.ts", "export const answer = 42;\n");
    let game = Some("minetest".into());
    let options = Options { rate: Some(Rate::hz(35)), game, ..small(bench.options("in")) };
    let (report, messages) = bench.attempt(&options);
    assert!(report.failed.is_empty(), "{:?}", report.failed);
    assert!(messages.contains("videos with no input log: 8"), "{messages}");
    assert!(messages.contains("is a copy of"), "{messages}");

    let corpus = bench.corpus();
    let lengths: Vec<_> = corpus.episodes.iter().map(|own| (&own.source, own.steps)).collect();
    assert!(lengths.len() == 8 && lengths.iter().all(|(_, steps)| *steps == 50), "{lengths:?}");
    for (episode, shown) in corpus.episodes.iter().zip(shown_frames(&corpus).chunks(50)) {
        assert_eq!(shown, Vec::from_iter(0..50), "{}", episode.source);
    }
    for step in &corpus.steps {
        let is_expected = |name: &String| [flag::MISSING_INPUT, flag::BLACK].contains(&&**name);
        assert!(step.has_flag(flag::MISSING_INPUT) && step.flags.iter().all(is_expected));
        assert_eq!((&step.actions, step.yaw_deg, step.pitch_deg), (&None, None, None));
    }
    assert_eq!(bench.attempt(&options).0.encoded, 0);
}

#[test]
fn a_file_with_no_usable_video_is_refused_with_its_cause() {
    let bench = Bench::new();
    bench.write("in/empty.mp4", "");
    let song = "-f lavfi -i sine=d=1 -f lavfi -i color=s=64x64:d=0.04 -map 0 -map 1 -c:v png \
                -disposition:v attached_pic";
    ffmpeg(None, &Vec::from_iter(song.split_whitespace()), &bench.path("in/song.mp4"));
    let failed = bench.attempt(&bench.options("in")).0.failed;
    assert_eq!(failed.len(), 2);
    for (failure, cause) in failed.iter().zip(["empty.mp4 is cut off", "song.mp4 has no video"]) {
        assert!(
            failure.cause.contains(cause) && failure.cause.contains("fetch it again"),
            "{failure:?}"
        );
    }
}

#[test]
fn a_video_takes_the_rate_of_the_logged_recordings_in_any_number_of_parts() {
    let bench = Bench::new();
    write_numbered_video(&bench.path("in/a.mp4"), 30, 30);
    let mut engine = FakeGame::new("engine", 1, &[(Phase::Turn, 20)]);
    engine.manifest.stepped = true;
    engine.manifest.fps = Rate::hz(10);
    engine.write(&bench.path("in/b")).unwrap();
    let options = small(bench.options("in"));
    for part in ["1/3", "2/3", "3/3"] {
        curate_shard(&options, part.parse().unwrap(), &quiet()).unwrap();
    }
    assert!(merge(&bench.out(), None, &quiet()).unwrap().failed.is_empty());
    write_numbered_video(&bench.path("later.mp4"), 30, 31);
    assert_eq!(rates(&bench.curate_with(&bench.options("later.mp4"))), [10; 3]);

    // Neither a recording's video nor a corpus's is a plain one.
    assert_eq!(bench.curate_with(&bench.options(".")).manifest.recordings.len(), 3);
    let failure = bench.attempt(&bench.options("in/b/video/000000.mkv")).0.failed.remove(0);
    assert!(failure.cause.contains("is part of the recording"), "{failure:?}");
}

#[test]
fn a_log_that_turns_up_replaces_its_plain_video_for_good() {
    for is_sharded in [false, true] {
        let bench = with_late_log();
        edit(&bench, Edit { note: Some("old".into()), ..Edit::default() });
        freeze_subset(&bench.out(), "all", Selection::default(), &quiet()).unwrap();
        let progress = quiet();
        let report = if is_sharded {
            curate_shard(&bench.options("in"), "1/1".parse().unwrap(), &quiet()).unwrap();
            merge(&bench.out(), None, &progress)
        } else {
            playtrace_curator::curate(&bench.options("in"), &progress)
        };
        assert_eq!((&report.unwrap().failed[..], &*bench.faults()), (&[][..], ""));
        let messages = progress.messages();
        assert!(messages.contains("now has its log"), "{messages}");
        assert!(!messages.contains("corrections name"), "{messages}");

        fs::copy(bench.path(&format!("in/{}.mp4", vpt::NAME)), bench.path("in/copy.mp4")).unwrap();
        let Corpus { manifest, steps, .. } = bench.curate();
        assert_eq!((manifest.recordings.len(), steps.len()), (1, 8));
        assert_eq!(
            (&*manifest.recordings[0].id, &*manifest.recordings[0].task),
            (vpt::NAME, "mine")
        );
        assert!(manifest.subsets[0].steps == 0 && manifest.retained.is_empty());
    }
}

#[test]
fn a_log_brings_back_nothing_that_was_excluded_erased_or_forgotten() {
    let bench = with_late_log();
    let id = bench.corpus().manifest.recordings.remove(0).id;
    edit(&bench, Edit { exclude: Some(true), ..Edit::default() });
    assert!(bench.refusal().contains("steps are excluded from its video"));
    edit(&bench, Edit { erase: true, ..Edit::default() });
    assert!(bench.refusal().contains("play was erased from its video"));
    assert_eq!(bench.corpus().steps.len(), 5);
    forget_recording(&[bench.out()], &id, &quiet()).unwrap();
    assert!(bench.refusal().contains("was forgotten as a plain video"));
    assert!(bench.corpus().manifest.recordings.is_empty());
}

#[test]
fn a_video_that_grows_is_one_recording_and_one_with_the_same_start_is_another() {
    let bench = Bench::new();
    render(&landscape(1, 5), &bench.path("whole.mkv"));
    let whole = fs::read(bench.path("whole.mkv")).unwrap();
    let download =
        |tenths: usize| bench.write("in/stream.mkv", &whole[..whole.len() * tenths / 10]);
    download(8);
    let first = bench.curate_with(&small(bench.options("in"))).manifest.recordings.remove(0);
    edit(&bench, Edit { erase: true, ..Edit::default() });
    download(7);
    assert!(bench.refusal().contains("wait until the file is whole"));

    download(9);
    let grown = bench.curate();
    assert_eq!(Vec::from_iter(grown.manifest.recordings.iter().map(|own| &own.id)), [&first.id]);
    assert!(grown.steps.len() as u64 > first.stats.steps - 4);
    assert_eq!(grown.episodes[0].steps, 2);
    download(9);
    assert_eq!(bench.attempt(&bench.options("in")).0.encoded, 0);

    forget_recording(&[bench.out()], &first.id, &quiet()).unwrap();
    download(10);
    render(&(landscape(1, 5) + ",negate=enable='gte(n,10)'"), &bench.path("in/other.mkv"));
    let recordings = bench.curate().manifest.recordings;
    assert_eq!(Vec::from_iter(recordings.iter().map(|own| &*own.source)), ["other.mkv"]);
}

#[test]
fn a_plain_video_is_held_out_only_with_its_tester() {
    let bench = Bench::new();
    write_numbered_video(&bench.path("in/a.mp4"), 20, 9);
    let mut names = (0..).map(|number: u32| number.to_string());
    let name = names.find(|name| Split::from_id(name) == Split::Val).unwrap();
    let (tester, split_by) = (Some(name.clone()), Some(SplitBy::Tester));
    let options = Options { tester, split_by, ..small(bench.options("in")) };
    let mut entry = bench.curate_with(&options).manifest.recordings.remove(0);
    assert_eq!(entry.split, Split::Val);
    entry.id.clone_from(&name);
    assert_eq!(entry.split_for(SplitBy::Recording, &name), Split::Train);
    assert_eq!(entry.split_for(SplitBy::Tester, ""), Split::Train);
}

#[test]
fn borders_are_cropped_from_the_corpus_and_its_clips_and_masks_still_hold() {
    let bench = Bench::new();
    let boxed = format!("{},fade=in:d=0.5,pad=192:128:40:12", landscape(1, 3));
    render(&boxed, &bench.path("in/boxed.mp4"));
    let hud = "drawbox=x=8:y=116:w=12:h=6:c=white:t=fill";
    render(&format!("{},pad=128:128,{hud}", landscape(2, 2)), &bench.path("in/hud.mp4"));
    let torch = "vignette=PI/2,vignette=PI/2";
    render(&format!("{},{torch}", landscape(3, 2)), &bench.path("in/dark.mp4"));
    let profile = "name = 'game'\nmasks = [{ left = 0, top = 0, right = 0.5, bottom = 0.25 }]";
    let corpus = bench.curate_with(&bench.with_profile(profile, small(bench.options("in"))));
    let cropped = corpus.manifest.recordings.iter();
    let cropped: Vec<_> =
        cropped.filter_map(|own| Some((&*own.source, own.crop?.to_string()))).collect();
    assert_eq!(cropped, [("boxed.mp4", "128x96 at (40, 12) of 192x128".into())]);

    let episode = corpus.episodes.iter().find(|own| own.source == "boxed.mp4").unwrap();
    let row = corpus.steps.iter().rposition(|step| step.episode_id == episode.episode_id).unwrap();
    let picture = &corpus.pictures().unwrap()[row];
    let mean = |y: usize, columns: std::ops::Range<usize>| {
        columns.clone().map(|x| usize::from(picture[3 * (64 * y + x)])).sum::<usize>()
            / columns.len()
    };
    assert!(mean(5, 0..30) < 8 && mean(0, 40..64) > 50 && mean(47, 0..64) > 50);

    let opened = playtrace_storage::Corpus::open(&bench.out()).unwrap();
    let selected = opened.select(&Selection::default()).unwrap();
    let target = ClipTarget::Span { episode_id: episode.episode_id.clone(), steps: Some(20..=25) };
    let options = ClipOptions::new(bench.path("in/clips"));
    let clip = write_clip(&opened.location, &selected, &target, &options).unwrap();
    assert_eq!((clip.pictures_from, clip.width, clip.height), (PictureOrigin::Source, 128, 96));
    assert_eq!(bench.curate().manifest.recordings.len(), 3, "a clip is no plain video");
}

#[test]
fn an_episode_ends_at_a_cut_but_not_at_a_flick_a_flash_or_a_menu() {
    let bench = Bench::new();
    let first = landscape(1, 7).replace("x=2*n", "x='2*n+40*gte(n,20)-80*gte(n,100)'");
    let flash = "eq=brightness=0.4:enable='between(n,35,37)'";
    let menu = "smptebars=s=128x96:r=20:d=7";
    let graph = format!(
        "{first},{flash}[game];{menu}[menu];[game][menu]overlay=enable='between(n,60,99)',setsar=1[a];\
         {},setsar=1[b];[a][b]concat",
        landscape(2, 3)
    );
    render(&graph, &bench.path("in/edited.mp4"));
    let corpus = bench.curate_with(&small(bench.options("in")));
    assert_eq!(Vec::from_iter(corpus.episodes.iter().map(|own| own.steps)), [140, 60]);
    assert_eq!(spans(&corpus.steps, |step: &Step| step.mode == Some(Mode::Gui)), [(60, 99)]);
}

#[test]
fn a_still_picture_begins_an_episode_if_the_old_picture_never_comes_back() {
    let bench = Bench::new();
    let pieces = ["testsrc2=d=1", "smptebars=d=1", "rgbtestsrc=d=0.25"];
    let [a, b, c] = pieces.map(|source| format!("{source}:s=128x96:r=20"));
    render(&format!("{a}[a];{b}[b];{c}[c];[a][b][c]concat=n=3"), &bench.path("in/patterns.mp4"));
    let corpus = bench.curate_with(&small(bench.options("in")));
    assert_eq!(Vec::from_iter(corpus.episodes.iter().map(|own| own.steps)), [20, 20, 5]);
}
