//! Each format gives what it knows of its build and date, and lends its own frames to a clip.

use playtrace_curator::{
    LeRobotVersion,
    clip::{ClipOptions, ClipTarget, PictureOrigin, WrittenClip, write_clip},
    export,
};
use playtrace_media::VideoReader;
use playtrace_schemas::{SECOND_NS, corpus::Selection, recording::Manifest};
use playtrace_storage::Corpus;
use playtrace_testbed::{recording_manifest, write_recording_with};
use serde_json::json;

use crate::{Bench, frame_number, owamcap, owl, quiet, vpt, write_numbered_video};

/// Clips the first six steps, and returns the clip with the number of each frame that it shows.
fn clip_start(bench: &Bench, episode_id: &str) -> (WrittenClip, Vec<usize>) {
    let corpus = Corpus::open(&bench.out()).unwrap();
    let selected = corpus.select(&Selection::default()).unwrap();
    let target = ClipTarget::Span { episode_id: episode_id.into(), steps: Some(0..=5) };
    let options = ClipOptions::new(bench.path("clips"));
    let clip = write_clip(&corpus.location, &selected, &target, &options).unwrap();
    let mut reader = VideoReader::open(&clip.video).unwrap();
    let mut numbers = Vec::new();
    while reader.advance().unwrap().is_some() {
        let rgb = reader.picture(reader.size()).unwrap().to_rgb();
        // The overlay leaves the top right corner free.
        numbers.push(frame_number(&rgb[3 * (clip.width as usize - 1)..]));
    }
    (clip, numbers)
}

#[test]
fn other_programs_recordings_have_their_dates_and_are_clipped_at_their_own_size_and_rate() {
    let vpt_log = || vpt::with_log(vpt::log(&vec![json!({}); 8]));
    let with_vpt = vpt_log();
    write_numbered_video(&with_vpt.path(&format!("in/{}.mp4", vpt::NAME)), 20, 9);
    let with_owa = owamcap::with_log(owamcap::mcap(owamcap::CURRENT, "screen.mkv", &[]));
    let with_owl = owl::with_log(owl::log(&[]));
    for (bench, date, fps, last_frame) in [
        (with_vpt, "2022-04-15", 20, 5),
        (with_owa, "2025-06-15", 20, 5),
        (with_owl, "2025-06-15", 60, 15),
    ] {
        let episode = bench.curate().episodes.remove(0);
        assert_eq!(episode.date.as_deref(), Some(date), "{}", episode.source);
        let (clip, numbers) = clip_start(&bench, &episode.episode_id);
        assert_eq!(clip.pictures_from, PictureOrigin::Source, "{clip:?}");
        assert_eq!((clip.width, clip.height, clip.rate.per_second()), (64, 36, fps));
        // A frame's number is a level of grey, which two lossy encodings may move a little.
        let is_near = |(tick, number): (usize, &usize)| number.abs_diff(tick.min(last_frame)) <= 1;
        assert_eq!(numbers.len() as i64, 6 * fps / 20);
        assert!(numbers.iter().enumerate().all(is_near), "{}: {numbers:?}", episode.source);
    }

    let without_video = vpt_log();
    let episode = without_video.curate().episodes.remove(0);
    let options = ClipOptions::new(without_video.path("clips"));
    let corpus = Corpus::open(&without_video.out()).unwrap();
    let target = ClipTarget::Span { episode_id: episode.episode_id, steps: None };
    let selected = corpus.select(&Selection::default()).unwrap();
    let clip = write_clip(&corpus.location, &selected, &target, &options).unwrap();
    assert_eq!((clip.pictures_from, clip.seconds), (PictureOrigin::None, 0.4));
}

#[test]
fn an_export_carries_its_build_and_date_back_and_can_be_clipped() {
    for version in [LeRobotVersion::V2, LeRobotVersion::V3] {
        let bench = Bench::new();
        let manifest = Manifest {
            game_build: Some("1.4".into()),
            start_unix_ns: 1_750_000_000 * SECOND_NS,
            ..recording_manifest("a")
        };
        write_recording_with(&bench.path("in"), &manifest, 1, &[]).unwrap();
        bench.curate();
        let back = Bench::new();
        let mut request = crate::export::request(&bench, version);
        request.out = back.path("in");
        export(&request, &quiet()).unwrap();
        let episode = back.curate().episodes.remove(0);
        assert_eq!(episode.build.as_deref(), Some("1.4"));
        assert_eq!(episode.date.as_deref(), Some("2025-06-15"));
        let (clip, numbers) = clip_start(&back, &episode.episode_id);
        assert_eq!((clip.pictures_from, numbers), (PictureOrigin::Source, Vec::from_iter(0..6)));
    }
}
