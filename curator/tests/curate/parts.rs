//! Curating in parts, and merging them.

use std::{fs, thread};

use playtrace_curator::{
    Options, Report, ShardReport, curate, curate_shard, forget, merge, merge_job,
};
use playtrace_schemas::{Size, folder::PARTS_FOLDER};
use playtrace_testbed::{copy_folder, snapshot, write_numbered, write_recording};

use crate::{Bench, quiet};

const PARTS: u32 = 3;

/// Writes five recordings, of which some share footage, and a copy of one.
fn five_recordings() -> Bench {
    let bench = Bench::new();
    for (id, seconds) in [("a", 2), ("b", 5), ("c", 7), ("d", 1)] {
        write_recording(&bench.path("in").join(id), id, seconds).unwrap();
    }
    write_numbered(&bench.path("in/numbered")).unwrap();
    copy_folder(&bench.path("in/b"), &bench.path("in/copy")).unwrap();
    bench
}

fn options(bench: &Bench) -> Options {
    Options { size: Some(Size::new(64, 48)), task: Some("wander".into()), ..bench.options("in") }
}

fn part(options: &Options, number: u32, count: u32) -> ShardReport {
    curate_shard(options, format!("{number}/{count}").parse().unwrap(), &quiet()).unwrap()
}

fn all_parts(options: &Options, count: u32) -> usize {
    (1..=count).map(|number| part(options, number, count).encoded).sum()
}

fn merged(bench: &Bench) -> (Report, String) {
    let progress = quiet();
    (merge(&bench.out(), None, &progress).unwrap(), progress.messages())
}

#[track_caller]
fn assert_as_if_curated_whole(bench: &Bench, options: Options) {
    curate(&Options { out: bench.path("whole"), ..options }, &quiet()).unwrap();
    let [ours, whole] = ["corpus", "whole"].map(|name| snapshot(&bench.path(name)).unwrap());
    assert_eq!(ours.keys().collect::<Vec<_>>(), whole.keys().collect::<Vec<_>>());
    assert!(ours == whole);
}

#[test]
fn parts_that_run_twice_at_once_and_again_later_give_the_bytes_of_one_curation() {
    let bench = five_recordings();
    let requested = options(&bench);
    thread::scope(|scope| {
        for number in (1..=PARTS).chain(1..=PARTS) {
            let requested = &requested;
            scope.spawn(move || assert!(part(requested, number, PARTS).failed.is_empty()));
        }
    });
    assert_eq!(all_parts(&requested, PARTS), 0);
    let (report, messages) = merged(&bench);
    assert_eq!((report.curated, report.encoded, report.failed.len()), (5, 5, 0));
    assert!(messages.contains("copy is a copy of"), "{messages}");
    assert!(!bench.out().join(PARTS_FOLDER).exists());

    assert!(merged(&bench).1.contains("no parts to merge"));
    assert_eq!(all_parts(&requested, 2), 0);
    assert_eq!(merged(&bench).0.encoded, 0);
    assert_as_if_curated_whole(&bench, requested);
}

#[test]
fn a_part_that_never_ran_is_named_and_can_follow_with_any_number_of_parts() {
    let bench = five_recordings();
    fs::remove_dir_all(bench.path("in/copy")).unwrap();
    let requested = options(&bench);
    let count = 1000;
    let first = (1..=count).find(|&number| part(&requested, number, count).encoded > 0).unwrap();
    let (report, _) = merged(&bench);
    assert_eq!(report.curated + report.failed.len(), 5);
    for failure in &report.failed {
        let named = failure.cause.split("--part ").nth(1).unwrap().split('/').next().unwrap();
        assert!(named.parse::<u32>().unwrap() > first, "{failure:?}");
    }
    assert_eq!(bench.faults(), "");

    assert_eq!(all_parts(&requested, PARTS), report.failed.len());
    assert!(merged(&bench).0.failed.is_empty());
    assert_as_if_curated_whole(&bench, requested);
}

#[test]
fn a_bad_input_is_named_by_its_part_and_by_the_merge_and_a_latecomer_waits() {
    let bench = five_recordings();
    bench.write("in/a/recording.json", "{");
    let failed = part(&options(&bench), 1, 1).failed;
    write_recording(&bench.path("in/late"), "late", 1).unwrap();
    let (report, messages) = merged(&bench);
    assert_eq!(format!("{:?}", report.failed), format!("{failed:?}"));
    assert!(failed[0].cause.contains("recording.json is damaged"), "{failed:?}");
    assert!(messages.contains("late is new or changed"), "{messages}");
    assert_eq!(report.curated, 4);
    assert!(!bench.out().join(PARTS_FOLDER).exists());
}

#[test]
fn a_damaged_result_never_enters_the_corpus_and_its_part_makes_it_again() {
    let bench = five_recordings();
    let requested = options(&bench);
    all_parts(&requested, 1);
    let videos = fs::read_dir(bench.path("corpus/.parts/video")).unwrap();
    fs::write(videos.map(|file| file.unwrap().path()).min().unwrap(), "torn").unwrap();
    let (report, _) = merged(&bench);
    assert_eq!((report.curated, report.failed.len(), bench.faults()), (4, 1, String::new()));
    assert_eq!(all_parts(&requested, 1), 1);
    merged(&bench);
    assert_as_if_curated_whole(&bench, requested);
}

#[test]
fn forgetting_a_tester_takes_what_waits_to_be_merged_and_no_part_brings_them_back() {
    let bench = five_recordings();
    bench.curate_with(&bench.options("in/a"));
    all_parts(&bench.options("in"), 1);
    forget(&[bench.out()], "script", &quiet()).unwrap();
    assert!(!bench.out().join(PARTS_FOLDER).exists());
    assert_eq!(all_parts(&bench.options("in"), 1), 0);
    assert_eq!(merged(&bench).0.corpus.recordings, 0);
}

#[test]
fn inputs_that_a_part_or_the_merge_cannot_see_are_neither_lost_nor_passed_over() {
    let bench = five_recordings();
    let requested = options(&bench);
    let [here, away] = ["in", "away"].map(|name| bench.path(name));
    fs::rename(&here, &away).unwrap();
    assert_eq!(part(&requested, 1, 1).failed.len(), 1);
    fs::rename(&away, &here).unwrap();
    assert_eq!(merged(&bench).0.failed.len(), 6);

    all_parts(&requested, 1);
    fs::rename(&here, &away).unwrap();
    assert_eq!(merged(&bench).0.failed.len(), 1);
    fs::rename(&away, &here).unwrap();
    assert_eq!(merged(&bench).0.encoded, 5);
    assert_as_if_curated_whole(&bench, requested);
}

#[test]
fn a_job_that_was_given_up_never_decides_the_options() {
    let bench = five_recordings();
    all_parts(&Options { size: Some(Size::new(32, 32)), ..options(&bench) }, 1);
    all_parts(&options(&bench), 1);
    let refusal = merge(&bench.out(), None, &quiet()).unwrap_err();
    assert!(refusal.to_string().contains("different options"), "{refusal}");
    merge_job(&options(&bench), 1, &quiet()).unwrap();
    assert_as_if_curated_whole(&bench, options(&bench));
}

#[test]
fn a_merge_and_a_misspelt_forget_leave_the_work_of_other_inputs() {
    let bench = five_recordings();
    let [first, second] = ["in/a", "in/b"].map(|input| bench.options(input));
    assert_eq!(all_parts(&first, 1) + all_parts(&second, 1), 2);
    assert_eq!(merge_job(&first, 1, &quiet()).unwrap().corpus.recordings, 1);
    forget(&[bench.out()], "scrip", &quiet()).unwrap();
    assert_eq!(merged(&bench).0.corpus.recordings, 2);
}
