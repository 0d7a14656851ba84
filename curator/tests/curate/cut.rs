//! Erasing a span of a recording.

use std::ops::Range;

use playtrace_curator::{Options, Preview, cut, finish_cut, verify};
use playtrace_media::Video;
use playtrace_schemas::{
    Size,
    corpus::{Correction, Status, Step, StepTime},
    recording::{self, EventReader},
};
use playtrace_testbed::{Corpus, copy_folder, read_frame_number, snapshot, write_numbered};
use playtrace_util::WriteLock;

use crate::{Bench, quiet};

const FRAME_NS: i64 = 50_000_000;

fn numbered() -> Bench {
    let bench = Bench::new();
    write_numbered(&bench.path("in")).unwrap();
    bench
}

/// `steps` count through both episodes, so from 157 they are 33 behind the frames.
fn erase(bench: &Bench, steps: Range<usize>) {
    let cut_range_ns = Preview::read(&bench.path("in"), drop).unwrap().cut_range_ns(&steps);
    cut(&bench.path("in"), cut_range_ns).unwrap();
}

/// Checks that picture and input still agree, and that the video has no other frame.
fn frames_left(bench: &Bench) -> (Corpus, Vec<usize>) {
    assert!(verify(&bench.path("in"), &quiet()).unwrap().failed.is_empty());
    let corpus = bench.curate();
    let shown: Vec<usize> =
        corpus.pictures().unwrap().iter().map(|rgb| read_frame_number(rgb, 224)).collect();
    assert_eq!(shown, corpus.column(|step| step.mouse_dx as usize));
    let segments = recording::video_segments(&bench.path("in")).unwrap();
    let stored = segments.iter().flat_map(|path| Video::open(path).unwrap().times_ns().to_vec());
    assert_eq!(shown, stored.map(|t_ns| (t_ns / FRAME_NS) as usize).collect::<Vec<_>>());
    (corpus, shown)
}

#[test]
fn a_cut_takes_frames_and_input_up_to_the_next_key_frame_and_what_was_held_stays_held() {
    let bench = numbered();
    assert_eq!(bench.curate().steps.len(), 367);
    erase(&bench, 45..53);
    let (corpus, shown) = frames_left(&bench);
    assert_eq!(shown, (0..45).chain(80..157).chain(190..400).collect::<Vec<_>>());
    let events: Vec<_> = EventReader::open(&bench.path("in")).unwrap().collect();
    assert!(!format!("{events:?}").contains("KeyP"));

    let resumed = &corpus.steps[45];
    assert_eq!((resumed.step, &resumed.keys[..]), (0, &["KeyW".to_string()][..]));
    assert_eq!((resumed.cursor_x, resumed.pad_axes.as_ref().unwrap()[0]), (Some(0.75), 0.5));
    let left_out =
        corpus.manifest.recordings[0].ledger.iter().filter(|row| row.status == Status::LeftOut);
    let left_out: Vec<_> =
        left_out.map(|row| (row.reason.as_deref().unwrap(), row.duration_ns / FRAME_NS)).collect();
    assert_eq!(left_out, [("discarded", 35), ("no_focus", 33)]);
}

#[test]
fn cuts_at_the_ends_across_segments_and_over_a_gap_leave_the_rest_whole() {
    let cases = [
        (vec![0..1, 0..1], vec![130..157, 190..400]),
        (vec![45..53, 40..45], vec![0..40, 80..157, 190..400]),
        (vec![100..140, 0..80], vec![80..100, 243..400]),
        (vec![360..367, 70..71], vec![0..70, 80..157, 190..393]),
    ];
    for (cuts, left) in cases {
        let bench = numbered();
        cuts.iter().for_each(|steps| erase(&bench, steps.clone()));
        let left: Vec<_> = left.into_iter().flatten().collect();
        assert_eq!(frames_left(&bench).1, left, "{cuts:?}");
    }
}

#[test]
fn all_of_a_recording_can_go() {
    let bench = numbered();
    erase(&bench, 0..367);
    assert!(Preview::read(&bench.path("in"), drop).unwrap().steps.is_empty());
    assert!(recording::video_segments(&bench.path("in")).unwrap().is_empty());
}

#[test]
fn a_killed_cut_is_dropped_before_it_is_ready_and_completed_after() {
    let [done, killed] = [numbered(), numbered()];
    let folder = killed.path("in");
    let whole = snapshot(&folder).unwrap();
    erase(&done, 45..53);
    let stage = || {
        copy_folder(&done.path("in/events"), &folder.join(".cut")).unwrap();
        std::fs::copy(done.path("in/video/000000.mkv"), folder.join(".cut/000000.mkv")).unwrap();
    };
    stage();
    assert!(finish_cut(&folder).unwrap());
    assert!(snapshot(&folder).unwrap() == whole);

    stage();
    killed.write("in/.cut/ready", "");
    std::fs::rename(folder.join(".cut/000000.arrows"), folder.join("events/000000.arrows"))
        .unwrap();
    assert!(!finish_cut(&folder).unwrap());
    assert_eq!(frames_left(&killed).1, frames_left(&done).1);
    assert!(!folder.join(".cut").exists());
}

#[test]
fn a_recording_that_is_being_recorded_or_is_damaged_is_left_as_it_is() {
    let bench = numbered();
    let folder = bench.path("in");
    let refusal = || {
        let before = snapshot(&folder).unwrap();
        let error = cut(&folder, 0..i64::MAX).unwrap_err();
        assert!(snapshot(&folder).unwrap() == before);
        format!("{error:#}")
    };
    let recorder = WriteLock::take(&folder).unwrap();
    assert!(refusal().contains("still being recorded"));
    drop(recorder);
    bench.write("in/events/000000.arrows", [7; 64]);
    assert!(refusal().contains("000000.arrows is damaged"));
}

#[test]
fn an_engines_steps_keep_their_pictures_and_state_after_a_cut() {
    // At 35 Hz, with key frames at 10, where an episode begins, and at 150.
    for (erased, resumes) in [(4..6, 10), (20..25, 150)] {
        let bench = Bench::new();
        bench.copy_fixture("v1/engine", "in");
        erase(&bench, erased.clone());
        let corpus = bench.curate();
        let left = (0..erased.start).chain(resumes..170);
        let shown = corpus.pictures().unwrap().into_iter().map(|rgb| read_frame_number(&rgb, 224));
        let numbers = corpus.column(|step| {
            [step.mouse_dx, step.state.as_ref().unwrap()[0].unwrap()].map(|number| number as usize)
        });
        assert_eq!(shown.collect::<Vec<_>>(), left.clone().collect::<Vec<_>>());
        assert_eq!(numbers, left.map(|number| [number; 2]).collect::<Vec<_>>());
    }
}

#[cfg(unix)]
#[test]
fn a_cut_overwrites_the_bytes_that_it_replaces() {
    use std::io::Read;
    let bench = numbered();
    let files = ["in/video/000000.mkv", "in/events/000000.arrows"];
    // A file that is open keeps its blocks on the disk after it has lost its name.
    let replaced = files.map(|name| std::fs::File::open(bench.path(name)).unwrap());
    erase(&bench, 45..53);
    for mut file in replaced {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).unwrap();
        assert!(bytes.iter().all(|&byte| byte == 0));
    }
}

#[test]
fn corrected_modes_stay_on_their_pictures_when_a_cut_moves_the_steps() {
    let bench = Bench::new();
    bench.copy_fixture("../recording", "in");
    let options = Options { size: Some(Size::new(64, 64)), ..bench.options("in") };
    let before = bench.curate_with(&options);
    let entry = &before.manifest.recordings[0];
    // The first and last step of every span are confirmed, as they are the likeliest to move.
    let times = before.column(|step| StepTime::from(step));
    for pair in before.steps.windows(2).filter(|pair| pair[0].mode != pair[1].mode) {
        for step in pair {
            let index = step.step as usize;
            let unchanged = Correction::for_steps(&entry.id, &times, entry.rate, index..index + 1);
            Correction { mode: step.mode, ..unchanged }.append(&bench.out()).unwrap();
        }
    }
    let confirmed = bench.curate_with(&options);
    erase(&bench, 337..413);
    let after = bench.curate_with(&options);

    let is_corrected = |step: &&Step| step.mode_source.as_deref() == Some("correction");
    let mode_before = |step: &Step| {
        confirmed.steps.iter().find(|old| old.frame_t_ns == step.frame_t_ns).map(|old| old.mode)
    };
    let last = after.steps.last().unwrap();
    assert!(!times.iter().any(|time| time.t_ns == last.t_ns), "the cut must move the steps");
    let corrected: Vec<&Step> = after.steps.iter().filter(is_corrected).collect();
    assert!(corrected.iter().any(|step| step.t_ns > times[413].t_ns));
    assert!(corrected.iter().all(|step| mode_before(step) == Some(step.mode)));
    let changed =
        after.steps.iter().filter(|step| mode_before(step).is_some_and(|old| old != step.mode));
    assert_eq!(changed.count(), 0);
}
