//! Typed text, chats, masks and erasure: what must not be in a corpus.

use std::fs;

use playtrace_curator::{Edit, Options, forget, forget_recording, typing};
use playtrace_schemas::Rate;
use playtrace_testbed::{Corpus, FakeGame, Phase::*, copy_folder, fixture, snapshot};
use playtrace_util::WriteLock;

use crate::{Bench, corrections::edit, quiet};

const PASSWORD: &str = "KeyH KeyU KeyN KeyY KeyL KeyR Digit2 Enter";
const CHAT: &str = "name = 'shades'\ndetect_typing = false\n\
    masks = [{ left = 0.75, top = 0.75, right = 1, bottom = 1 }]\n\
    [[chats]]\nopen = ['H']\nclose = ['Enter']\n\
    sent = { area = { left = 0, top = 0, right = 1, bottom = 0.25 }, seconds = 2 }\n";

/// The password is typed from step 110 to step 138, of 260.
fn logging_in() -> FakeGame {
    FakeGame::new("a", 1, &[(Turn, 100), (Stand, 60), (Turn, 100)]).typing(110, PASSWORD)
}

fn left_out_steps(corpus: &Corpus, reason: &str) -> i64 {
    corpus.manifest.recordings[0].left_out_ns(reason) / Rate::hz(20).start_ns(1)
}

/// Returns the source's steps that the corpus has, which must each have one picture and no more.
fn kept_steps(bench: &Bench) -> Vec<i64> {
    let corpus = bench.corpus();
    let video = corpus.manifest.recordings[0].video.as_ref().unwrap();
    let video = playtrace_media::Video::open(&bench.out().join(&video.path)).unwrap();
    assert_eq!(video.times_ns().len(), corpus.steps.len());
    for folder in ["video", "steps", "evidence", "events"] {
        assert_eq!(fs::read_dir(bench.out().join(folder)).unwrap().count(), 1, "{folder}");
    }
    let start_ns = logging_in().manifest.start_ns;
    corpus.column(|step| (step.t_ns - start_ns) / Rate::hz(20).start_ns(1))
}

fn has_password(corpus: &Corpus) -> bool {
    let mut keys = corpus.steps.iter().flat_map(|step| &step.keys);
    keys.any(|key| PASSWORD.split(' ').skip(1).any(|typed| typed == key))
}

fn has_text(bench: &Bench, text: &str) -> bool {
    let files = bench.corpus_files();
    files.values().any(|bytes| bytes.windows(text.len()).any(|word| word == text.as_bytes()))
}

#[test]
fn a_password_typed_in_a_game_with_no_profile_stays_in_the_source_and_out_of_the_corpus() {
    let bench = Bench::playing(&[&logging_in()]);
    let source = snapshot(&bench.path("in")).unwrap();
    let corpus = bench.curate();
    assert!(!has_password(&corpus));
    assert_eq!(kept_steps(&bench), (0..105).chain(159..260).collect::<Vec<_>>());
    assert_eq!((left_out_steps(&corpus, "typing"), corpus.episodes.len()), (54, 2));
    assert!(snapshot(&bench.path("in")).unwrap() == source);
    assert_eq!(typing::spans_in_recording(&bench.path("in/a"), &[]).unwrap().len(), 1);
}

#[test]
fn a_profile_brings_the_typing_back_in_a_game_that_is_played_by_typing() {
    let bench = Bench::playing(&[&logging_in()]);
    bench.curate();
    let options = bench.with_profile("name = 'shades'\ndetect_typing = false", bench.options("in"));
    assert_eq!(bench.curate_with(&options).steps.len(), 260);
    assert_eq!(bench.curate().steps.len(), 260);

    let options = bench.with_profile("name = 'shades'\ndetect_typing = true", bench.no_inputs());
    assert!(!has_password(&bench.curate_with(&options)));
}

#[test]
fn an_older_corpus_is_known_to_be_unsearched_until_its_source_is_curated_again() {
    let bench = Bench::new();
    bench.copy_fixture("v2/corpus", "corpus");
    let is_warned_of = || {
        let progress = quiet();
        playtrace_curator::verify(&bench.out(), &progress).unwrap();
        progress.messages().contains("may hold typed passwords")
    };
    assert!(is_warned_of());
    bench.curate_with(&bench.options(fixture("v1/recording")));
    assert!(!is_warned_of());
}

#[test]
fn a_stored_recording_that_turns_out_to_be_all_typing_can_come_back() {
    let play = FakeGame::new("a", 1, &[(Stand, 40)]).typing(2, PASSWORD);
    let bench = Bench::playing(&[&play]);
    for (detects, steps) in [(false, 40), (true, 0), (false, 40)] {
        let profile = format!("name = 'shades'\ndetect_typing = {detects}");
        let options = bench.with_profile(&profile, bench.options("in"));
        assert_eq!(bench.curate_with(&options).steps.len(), steps);
    }
}

#[test]
fn a_profiles_chats_and_masks_reach_a_recording_made_without_them_with_or_without_its_source() {
    for has_source in [true, false] {
        let bench = Bench::playing(&[&logging_in()]);
        let plain = "name = 'shades'\ndetect_typing = false";
        let before = bench.curate_with(&bench.with_profile(plain, bench.options("in")));
        assert!(has_password(&before));
        bench.write("corpus/decoded/frames.rgb", "frames");
        let options = if has_source { bench.options("in") } else { bench.no_inputs() };
        let corpus = bench.curate_with(&bench.with_profile(CHAT, options));
        assert!(!has_password(&corpus) && !bench.path("corpus/decoded").exists());
        // The chat is given 0.4 s to fade, and the message is masked for 2 s after that.
        let kept = kept_steps(&bench);
        assert_eq!(kept, (0..111).chain(146..260).collect::<Vec<_>>());
        assert_eq!(left_out_steps(&corpus, "chat"), 35);

        let pictures = corpus.pictures().unwrap();
        let black_at = |x: usize, y: usize| -> Vec<i64> {
            let shown = kept.iter().zip(&pictures);
            shown.filter(|(_, rgb)| rgb[3 * (224 * y + x)] < 16).map(|(step, _)| *step).collect()
        };
        assert_eq!(black_at(200, 200), kept);
        assert_eq!(black_at(100, 20), (146..186).collect::<Vec<_>>());
        assert_eq!(black_at(100, 100), [0; 0]);
    }
}

#[test]
fn erased_steps_leave_every_file_and_no_rerun_brings_them_back() {
    let play = FakeGame::new("a", 1, &[(Turn, 100)]).typing(45, "F9");
    let bench = Bench::playing(&[&play]);
    bench.curate();
    bench.write("corpus/decoded/frames.rgb", "frames");
    edit(&bench, 45..=45, Edit { note: Some("private note".into()), ..Edit::default() });
    edit(&bench, 40..=59, Edit { erase: true, ..Edit::default() });
    assert!(!has_text(&bench, "private note"));
    let left: Vec<i64> = (0..40).chain(60..100).collect();
    assert_eq!(kept_steps(&bench), left);
    assert_eq!(left_out_steps(&bench.corpus(), "erased"), 20);
    assert!(!bench.path("corpus/decoded").exists());

    let other_size = Some(playtrace_schemas::Size::new(64, 64));
    for options in [bench.options("in"), Options { size: other_size, ..bench.options("in") }] {
        assert!(bench.curate_with(&options).steps.iter().all(|step| step.keys.is_empty()));
        assert_eq!(kept_steps(&bench), left);
    }
}

#[test]
fn erasing_takes_a_key_that_fix_sync_has_moved_into_the_erased_steps() {
    let play = FakeGame { lag_ms: [200; 2], ..FakeGame::new("a", 2, &[(Turn, 160)]) };
    let bench = Bench::playing(&[&play.typing(80, "F9")]);
    let fixed = bench.curate_with(&Options { fix_sync: Some(true), ..bench.options("in") });
    assert_eq!(fixed.steps[84].pressed, ["F9"]);
    edit(&bench, 84..=84, Edit { erase: true, ..Edit::default() });
    let unfixed = bench.curate_with(&Options { fix_sync: Some(false), ..bench.options("in") });
    assert!(unfixed.steps.iter().all(|step| step.keys.is_empty()));
}

#[test]
fn a_recording_that_is_forgotten_or_wholly_erased_leaves_no_file_and_stays_out() {
    for is_erased in [false, true] {
        let plays = [("a", 1), ("b", 2)].map(|(id, seed)| FakeGame::new(id, seed, &[(Turn, 30)]));
        let bench = Bench::playing(&plays.each_ref());
        bench.curate();
        edit(&bench, 0..=5, Edit { task: Some("private note".into()), ..Edit::default() });
        copy_folder(&bench.path("corpus/video"), &bench.path("corpus/set-aside/video")).unwrap();
        if is_erased {
            edit(&bench, 0..=29, Edit { erase: true, ..Edit::default() });
        } else {
            let forgotten = forget_recording(&[bench.out()], "a", &quiet());
            assert_eq!(forgotten.unwrap().steps, 30);
        }
        assert_eq!(bench.curate().column(|step| step.episode_id.clone()), ["b-0000"; 30]);
        let files = bench.corpus_files();
        assert!(!files.keys().any(|path| path.to_string_lossy().contains("/a-")));
        assert!(!has_text(&bench, "private note"));
    }
}

#[test]
fn forgetting_changes_nothing_while_a_named_run_is_training() {
    let bench = Bench::playing(&[&FakeGame::new("a", 1, &[(Turn, 30)])]);
    bench.curate();
    bench.copy_fixture("v1/run", "run");
    let _trainer = WriteLock::take(&bench.path("run")).unwrap();
    let paths = [bench.out(), bench.path("run")];
    let refusal = forget(&paths, "script", &quiet()).unwrap_err();
    assert!(refusal.to_string().contains("nothing was changed"), "{refusal}");
    assert_eq!(bench.corpus().steps.len(), 30);
}

#[test]
fn no_absolute_path_enters_a_corpus() {
    let bench = Bench::playing(&[&FakeGame::new("a", 1, &[(Turn, 30)])]);
    let corpus = bench.curate_with(&bench.with_profile(CHAT, bench.options("in")));
    assert_eq!(corpus.episodes[0].source, "a");
    assert!(!has_text(&bench, &bench.0.path().file_name().unwrap().to_string_lossy()));
}
