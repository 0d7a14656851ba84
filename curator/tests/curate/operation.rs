//! Reruns, `verify`, `forget` and older corpora.

use std::fs;

use playtrace_curator::{Edit, Options, forget, verify};
use playtrace_schemas::{
    checksum::sha256_of_file,
    corpus::{Episode, Step, TableWriter},
    document::Document,
};
use playtrace_testbed::{Corpus, FakeGame, Phase::*, fixture, write_recording};
use playtrace_util::WriteLock;

use crate::{Bench, corrections::edit, quiet, vpt};

fn two_testers() -> Bench {
    let mut plays =
        [("a", 1), ("b", 2)].map(|(id, seed)| FakeGame::new(id, seed, &[(Turn, 30), (Menu, 20)]));
    plays[0].manifest.tester = Some("leaver".into());
    let bench = Bench::playing(&plays.each_ref());
    bench.curate();
    bench
}

/// Returns how many recordings were curated, encoded and relabelled.
fn work(bench: &Bench, options: &Options) -> [usize; 3] {
    let (report, _) = bench.attempt(options);
    [report.curated, report.encoded, report.relabelled]
}

#[test]
fn a_rerun_does_only_what_changed() {
    let bench = two_testers();
    assert_eq!(work(&bench, &bench.options("in")), [2, 0, 0]);
    fs::rename(bench.path("in/b"), bench.path("in/moved")).unwrap();
    assert_eq!(work(&bench, &bench.options("in")), [2, 0, 1]);
    let as_doom = Options { game: Some("doom".into()), ..bench.options("in/a") };
    // The recording that stays in the first game is labelled again without this one.
    assert_eq!(work(&bench, &as_doom), [1, 0, 2]);
    fs::remove_dir_all(bench.path("in/a")).unwrap();
    FakeGame::new("a", 1, &[(Turn, 30), (Menu, 30)]).write(&bench.path("in/a")).unwrap();
    assert_eq!(work(&bench, &bench.options("in")), [2, 1, 0]);
    assert_eq!(bench.corpus().episodes[0].game, "doom");
}

#[test]
fn one_long_recording_gives_the_same_bytes_on_any_number_of_cores() {
    let bench = Bench::playing(&[&FakeGame::new("a", 1, &[(Turn, 300), (Menu, 100), (Turn, 300)])]);
    let [one, three] = [1, 3].map(|jobs| {
        bench.curate_with(&Options { jobs: Some(jobs), ..bench.options("in") });
        let files = bench.corpus_files();
        fs::remove_dir_all(bench.out()).unwrap();
        files
    });
    assert!(one == three);
}

#[test]
fn a_second_writer_is_refused() {
    let bench = two_testers();
    let _first = WriteLock::take(&bench.out()).unwrap();
    assert!(bench.curate_error(&bench.options("in")).contains("another playtrace"));
}

#[test]
fn verify_names_any_file_that_changed_or_went_and_curating_again_restores_it() {
    let bench = two_testers();
    let sound = bench.corpus_files();
    for (file, is_deleted) in bench.corpus().manifest.files().zip([false, true].into_iter().cycle())
    {
        let path = bench.out().join(&file.path);
        let mut bytes = fs::read(&path).unwrap();
        bytes[20] ^= 1;
        if is_deleted { fs::remove_file(&path) } else { fs::write(&path, bytes) }.unwrap();
        assert!(bench.faults().contains(&file.path), "{}", file.path);
        bench.curate();
        assert!(bench.corpus_files() == sound, "{}", file.path);
    }
    bench.write("corpus/steps/extra.parquet", "");
    assert!(bench.faults().contains("extra.parquet: it is not part of the corpus"));
}

#[test]
fn verify_finds_a_broken_invariant_behind_a_good_checksum() {
    type Spoil = fn(&mut Vec<Step>);
    let spoilers: [(Spoil, &str); 5] = [
        (|steps| steps.swap(3, 4), "step 4 of a-0000 is out of place"),
        (|steps| steps.truncate(49), "fewer steps than its episodes"),
        (|steps| steps[5].frame_t_ns = Some(i64::MAX), "a picture from after its start"),
        (|steps| steps[5].pressed.push("KeyZ".into()), "what it does not hold"),
        (|steps| steps[5].mouse_dx += 1.0, "does not add up"),
    ];
    let bench = two_testers();
    let Corpus { mut manifest, steps, .. } = bench.corpus();
    for (spoil, fault) in spoilers {
        let mut steps = steps[..50].to_vec();
        let file = &mut manifest.recordings[0].steps;
        spoil(&mut steps);
        let path = bench.out().join(&file.path);
        let mut table = TableWriter::create(&path).unwrap();
        steps.into_iter().for_each(|step| table.push(step).unwrap());
        table.finish().unwrap();
        file.sha256 = sha256_of_file(&path).unwrap();
        manifest.write(&bench.out()).unwrap();
        assert!(bench.faults().contains(fault), "{}", bench.faults());
    }
}

#[test]
fn verify_reads_a_recording_to_its_end() {
    let bench = Bench::new();
    write_recording(&bench.path("in/a"), "a", 6).unwrap();
    let check = || verify(&bench.path("in/a"), &quiet()).unwrap();
    assert_eq!((check().steps, check().failed.len()), (120, 0));
    bench.write("in/a/video/000001.mkv", "not video");
    assert!(check().failed[0].cause.contains("steps with no picture: 40"));
}

#[test]
fn a_forgotten_tester_leaves_no_trace_and_stays_out() {
    let bench = two_testers();
    let profile = "name = 'shades'\ntesters.leaver.degrees_per_count = 1";
    let with_profile = bench.with_profile(profile, bench.options("in"));
    bench.curate_with(&with_profile);
    edit(&bench, 0..=5, Edit { task: Some("leaver's note".into()), ..Edit::default() });
    bench.write("corpus/decoded/frames.rgb", "leaver");
    bench.copy_fixture("v1/run", "run");
    bench.write("run/cache/0123/latents", "leaver");

    let forgotten = forget(&[bench.out(), bench.path("run")], "leaver", &quiet()).unwrap();
    assert_eq!((forgotten.recordings, forgotten.steps, forgotten.runs), (1, 50, 1));
    assert!(!bench.path("run/cache").exists() && !bench.path("run/held-out.safetensors").exists());
    let after = bench.corpus_files();
    for (path, bytes) in &after {
        let is_theirs = path.file_name().unwrap().to_string_lossy().starts_with("a-");
        assert!(!is_theirs && !bytes.windows(6).any(|word| word == b"leaver"), "{path:?}");
    }
    let (report, messages) = bench.attempt(&with_profile);
    assert!(report.curated == 1 && messages.contains("were forgotten: 1"), "{messages}");
    // Not even under another name.
    bench.attempt(&Options { tester: Some("someone".into()), ..bench.options("in/a") });
    assert!(bench.corpus_files() == after);
}

#[test]
fn a_corpus_of_each_version_verifies_and_upgrades_from_itself_alone_with_its_steps_kept() {
    for version in ["v1/corpus", "v2/corpus", "v3/corpus", "v4/corpus", "v5/corpus", "v8/corpus"] {
        let bench = Bench::new();
        let stored = Corpus::read(&fixture(version)).unwrap();
        bench.copy_fixture(version, "corpus");
        assert_eq!(bench.faults(), "");
        let upgraded = bench.curate_with(&bench.no_inputs());
        assert_eq!(bench.faults(), "");
        let kept = |corpus: &Corpus| {
            corpus.column(|step| Step {
                actions: None,
                yaw_deg: None,
                pitch_deg: None,
                flags: Vec::new(),
                mode_confidence: 0.0,
                mode_source: None,
                screen: None,
                span_task: None,
                ..step.clone()
            })
        };
        assert!(kept(&upgraded) == kept(&stored));
        let span_tasks = upgraded.steps.iter().filter(|step| step.span_task.is_some()).count();
        assert_eq!(span_tasks, if ["v2/corpus", "v3/corpus"].contains(&version) { 5 } else { 0 });
        assert_eq!(upgraded.manifest.screens().is_empty(), version == "v1/corpus");
        // Only the path of the source, which was absolute, has changed.
        let source = &upgraded.episodes[0].source;
        assert!(source.len() > 1 && !source.starts_with('/'), "{source}");
        let renamed =
            stored.episodes.iter().map(|old| Episode { source: source.clone(), ..old.clone() });
        assert_eq!(upgraded.episodes, renamed.collect::<Vec<_>>());
        assert!(!upgraded.manifest.recordings[0].ledger.is_empty());
    }
}

#[test]
fn a_recording_that_cannot_be_upgraded_is_reported_until_its_source_mends_it() {
    let bench = Bench::new();
    bench.copy_fixture("v1/corpus", "corpus");
    bench.write(&format!("corpus/{}", bench.corpus().episodes[0].video.as_ref().unwrap()), "other");
    assert!(bench.attempt(&bench.no_inputs()).0.failed[0].cause.contains("has changed"));
    assert_eq!(work(&bench, &bench.options(fixture("v1/recording"))), [1, 1, 0]);
}

#[test]
fn an_altered_file_is_still_mended_after_other_commits() {
    let bench = two_testers();
    bench.write(&format!("corpus/{}", bench.corpus().episodes[0].video.as_ref().unwrap()), "other");
    let rename = Options { task: Some("new".into()), ..bench.options("in/b") };
    playtrace_curator::curate(&rename, &quiet()).unwrap();
    assert_eq!(work(&bench, &bench.options("in")), [2, 1, 0]);
}

#[test]
fn a_renamed_copy_is_forgotten_with_its_original_whichever_the_corpus_saw_first() {
    for is_copy_first in [true, false] {
        let bench = two_testers();
        for name in ["copy/mine".into(), format!("named/{}", vpt::NAME)] {
            bench.write(&format!("vpt/{name}.jsonl"), vpt::log(&[serde_json::json!({})]));
        }
        if is_copy_first {
            bench.curate_with(&bench.options("vpt/copy"));
            bench.curate_with(&bench.options("vpt/named"));
        }
        let forgotten = forget(&[bench.out()], "two-part-alias", &quiet());
        assert_eq!(forgotten.unwrap().recordings, usize::from(is_copy_first));
        assert_eq!(bench.curate_with(&bench.options("vpt")).episodes.len(), 2);
    }
}

#[test]
fn a_misspelt_tester_costs_a_run_nothing() {
    let bench = two_testers();
    bench.copy_fixture("v1/run", "run");
    forget(&[bench.path("run"), bench.out()], "laever", &quiet()).unwrap();
    assert!(bench.path("run/held-out.safetensors").exists());
}

#[test]
fn inferring_modes_holds_until_it_is_turned_off() {
    let bench = Bench::new();
    bench.copy_fixture("v1/engine", "in");
    let uses_engine = |infer_modes| {
        let corpus = bench.curate_with(&Options { infer_modes, ..bench.options("in") });
        corpus.steps.iter().any(|step| step.mode_source.as_deref() == Some("engine"))
    };
    let asked = [None, Some(true), None, Some(false), None];
    assert_eq!(asked.map(uses_engine), [true, false, false, true, true]);
}
