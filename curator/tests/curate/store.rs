//! A damaged or outdated manifest, lost corrections, reused ids, and readers beside a writer.

use std::{fs, sync::Mutex};

use playtrace_curator::{Edit, Options, export, rebuild, verify};
use playtrace_schemas::corpus::flag;
use playtrace_testbed::{FakeGame, Phase::*};
use playtrace_util::progress::Progress;

use crate::{Bench, corrections::edit, export::request, quiet, spans};

/// Curates two recordings, and excludes steps 10 to 19 of the first. It also returns the manifest
/// from before the second.
fn grown_corpus() -> (Bench, Vec<u8>) {
    let plays = [("a", 1), ("b", 2)].map(|(id, seed)| FakeGame::new(id, seed, &[(Turn, 60)]));
    let bench = Bench::playing(&plays.each_ref());
    bench.curate_with(&bench.options("in/a"));
    edit(&bench, 10..=19, Edit { exclude: Some(true), ..Edit::default() });
    let older = fs::read(bench.path("corpus/corpus.json")).unwrap();
    bench.curate();
    (bench, older)
}

#[test]
fn a_damaged_older_or_missing_manifest_deletes_nothing_and_is_rebuilt_with_or_without_its_backup() {
    let damages = ["digit", "older", "cut", "missing"];
    for (damage, has_backup) in damages.into_iter().flat_map(|kind| [(kind, true), (kind, false)]) {
        let (bench, older) = grown_corpus();
        let sound = bench.corpus();
        let path = bench.path("corpus/corpus.json");
        let pictures = sound.pictures().unwrap();
        let text = fs::read_to_string(&path).unwrap();
        let video = &sound.manifest.recordings[0].video.as_ref().unwrap().path;
        match damage {
            "digit" => fs::write(&path, text.replace(video, "video/a-000000000000.mp4")),
            "older" => fs::write(&path, older),
            "cut" => fs::write(&path, &text[..text.len() / 2]),
            _ => fs::remove_file(&path),
        }
        .unwrap();
        if !has_backup {
            fs::remove_file(bench.path("corpus/corpus.backup.json")).unwrap();
        }
        for options in [bench.no_inputs(), bench.options("in/a")] {
            let refusal = bench.curate_error(&options);
            assert!(refusal.contains("playtrace rebuild"), "{damage}: {refusal}");
        }

        fs::remove_dir_all(bench.path("in")).unwrap();
        let report = rebuild(&bench.out(), &quiet()).unwrap();
        assert!(report.failed.is_empty(), "{damage}: {:?}", report.failed);
        assert_eq!(bench.faults(), "", "{damage}");
        let rebuilt = bench.corpus();
        assert!(rebuilt.steps == sound.steps && rebuilt.episodes == sound.episodes, "{damage}");
        assert!(rebuilt.pictures().unwrap() == pictures, "{damage}");
    }
}

#[test]
fn an_older_manifest_does_not_bring_back_a_forgotten_tester() {
    let (bench, older) = grown_corpus();
    playtrace_curator::forget(&[bench.out()], "script", &quiet()).unwrap();
    bench.write("corpus/corpus.json", older);
    assert!(bench.curate_error(&bench.options("in")).contains("playtrace rebuild"));
    rebuild(&bench.out(), &quiet()).unwrap();
    assert!(bench.curate().steps.is_empty());
}

#[test]
fn lost_corrections_are_noticed_and_their_exclusions_stay() {
    let (bench, _) = grown_corpus();
    fs::rename(bench.path("corpus/corrections"), bench.path("elsewhere")).unwrap();
    assert!(bench.faults().contains("corrections"), "{}", bench.faults());
    assert!(bench.curate_error(&bench.no_inputs()).contains("corrections"));
    fs::rename(bench.path("elsewhere"), bench.path("corpus/corrections")).unwrap();
    assert_eq!(spans(&bench.curate().steps, |step| step.has_flag(flag::EXCLUDED)), [(10, 19)]);
}

#[test]
fn other_play_under_an_id_that_the_corpus_has_is_refused_and_more_of_the_same_play_is_taken() {
    let (bench, _) = grown_corpus();
    let before = bench.corpus_files();
    let mut later = FakeGame::new("b", 2, &[(Turn, 90)]);
    later.manifest.start_ns *= 2;
    for (folder, play) in [("other", FakeGame::new("b", 3, &[(Turn, 90)])), ("later", later)] {
        play.write(&bench.path(folder)).unwrap();
        let (report, _) = bench.attempt(&bench.options(folder));
        assert!(report.failed[0].cause.contains("other play"), "{:?}", report.failed);
        assert!(bench.corpus_files() == before);
    }
    FakeGame::new("b", 2, &[(Turn, 90)]).write(&bench.path("grown")).unwrap();
    assert_eq!(bench.curate_with(&bench.options("grown")).steps.len(), 150);
}

#[test]
fn a_misspelt_profile_is_refused_if_it_would_apply_to_no_game_or_make_one_game_of_several() {
    let (bench, _) = grown_corpus();
    let refusal = bench.curate_error(&bench.with_profile("name = 'shadse'", bench.no_inputs()));
    assert!(refusal.contains("matches no game") && refusal.contains("shades"), "{refusal}");
    bench.curate_with(&Options { game: Some("other".into()), ..bench.options("in/b") });
    let misspelt = bench.with_profile("name = 'shadse'", bench.options("in"));
    assert!(bench.curate_error(&misspelt).contains("matches no game"));
}

/// Corrects the corpus once, as soon as a reader that has read its manifest reports progress.
struct Interrupting<'a>(Mutex<Option<&'a Bench>>);

impl Progress for Interrupting<'_> {
    fn stage(&self, _: &str, _: u64, _: u64) {
        if let Some(bench) = self.0.lock().unwrap().take() {
            edit(bench, 30..=34, Edit { exclude: Some(true), ..Edit::default() });
        }
    }
    fn note(&self, _: &str) {}
    fn warn(&self, _: &str) {}
}

#[test]
fn a_reader_beside_a_writer_sees_a_whole_corpus() {
    let (bench, _) = grown_corpus();
    let verified = verify(&bench.out(), &Interrupting(Some(&bench).into())).unwrap();
    assert!(verified.failed.is_empty(), "{:?}", verified.failed);

    let (bench, _) = grown_corpus();
    let request = request(&bench, playtrace_curator::LeRobotVersion::V3);
    let exported = export(&request, &Interrupting(Some(&bench).into())).unwrap();
    assert_eq!((exported.steps, exported.left_out["excluded"]), (105, 15));
}
