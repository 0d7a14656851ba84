//! What becomes of inferred input when a corpus changes.

use std::fs;

use playtrace_curator::{
    Edit, LabelOptions, Options, forget_recording, freeze_subset, label, rebuild, undo_labels,
};
use playtrace_schemas::{
    Mode, Size,
    corpus::{Selection, Step, flag},
};

use super::{
    PROFILE, edit_video, inferred_spans, label_with,
    model::{CONFIDENCE, FakeModel},
    options, video_entry, video_steps, with_video,
};
use crate::{Bench, quiet, subsets};

fn labelled() -> Bench {
    let bench = with_video(100);
    label_with(&bench, &mut FakeModel::new("1"));
    bench
}

fn inferred_files(bench: &Bench) -> usize {
    fs::read_dir(bench.out().join("inferred")).map_or(0, Iterator::count)
}

#[test]
fn corrections_need_no_model_and_another_model_replaces_the_answers_except_in_a_subset() {
    let bench = labelled();
    edit_video(&bench, 40..=40, Edit { mode: Some(Mode::Gui), ..Edit::default() });
    edit_video(&bench, 70..=79, Edit { exclude: Some(true), ..Edit::default() });
    let steps = video_steps(&bench.corpus());
    assert_eq!((&steps[40].buttons[..], steps[40].wheel), (&["left".to_owned()][..], -1.0));
    assert_eq!(steps[40].input_confidence, Some(CONFIDENCE.gui));
    assert_eq!(inferred_spans(&steps), [(0, 69), (80, 98)]);

    freeze_subset(&bench.out(), "first", Selection::default(), &quiet()).unwrap();
    let frozen = subsets::read(&bench, "first");
    assert_eq!(frozen.iter().filter(|(step, _)| step.input_confidence.is_some()).count(), 89);
    label_with(&bench, &mut FakeModel { knows_gui: false, ..FakeModel::new("2") });
    let step = &video_steps(&bench.corpus())[40];
    assert!(step.has_flag(flag::MISSING_INPUT) && step.buttons.is_empty());
    assert_eq!(inferred_files(&bench), 1);
    undo_labels(&bench.out(), &quiet()).unwrap();
    assert!(subsets::read(&bench, "first") == frozen);
    assert_eq!((inferred_files(&bench), &*bench.faults()), (0, ""));
}

#[test]
fn an_erasure_takes_every_answer_that_saw_it_and_forgetting_takes_the_rest() {
    let bench = labelled();
    let before = video_steps(&bench.corpus());
    let shard = LabelOptions { shard: "1/1".parse().ok(), ..options(&bench) };
    label(&shard, &mut FakeModel::new("2"), &quiet()).unwrap();
    let waiting = || {
        let paths = bench.corpus_files().into_keys().map(|path| path.display().to_string());
        paths.filter(|path| path.contains(".labelling") && path.ends_with(".parquet")).count()
    };
    assert_eq!(waiting(), 1);
    let warnings = edit_video(&bench, 40..=49, Edit { erase: true, ..Edit::default() });
    assert!(warnings.contains("run `playtrace label` again"), "{warnings}");
    let steps = video_steps(&bench.corpus());
    assert_eq!(inferred_spans(&steps), [(0, 36), (3, 48)]);
    assert_eq!((inferred_files(&bench), waiting()), (1, 0));
    assert!((43..89).all(|row| steps[row].mouse_dx == before[row + 10].mouse_dx));

    assert_eq!(label_with(&bench, &mut FakeModel::new("1")).steps, 88);
    label(&shard, &mut FakeModel::new("2"), &quiet()).unwrap();
    forget_recording(&[bench.out()], &video_entry(&bench.corpus()).id, &quiet()).unwrap();
    assert_eq!((inferred_files(&bench), waiting(), &*bench.faults()), (0, 0, ""));
}

#[test]
fn a_mask_or_another_size_discards_the_answers_and_says_so() {
    let bench = labelled();
    let mask = "masks = [{ left = 0.5, top = 0.5, right = 1, bottom = 1 }]\n".to_owned() + PROFILE;
    let masking = bench.with_profile(&mask, bench.no_inputs());
    for change in [masking, Options { size: Some(Size::new(48, 48)), ..bench.options("in") }] {
        let (_, warnings) = bench.attempt(&change);
        assert!(warnings.contains("stream.mkv has lost its inferred input"), "{warnings}");
        let corpus = bench.corpus();
        assert!(inferred_spans(&corpus.steps).is_empty() && inferred_files(&bench) == 0);
        assert!(video_entry(&corpus).pad_slots.is_empty());
        assert_eq!(label_with(&bench, &mut FakeModel::new("1")).steps, 99);
    }
}

#[test]
fn a_lost_manifest_or_table_of_answers_is_restored() {
    let bench = labelled();
    let corpus = bench.corpus();
    let files = bench.corpus_files();
    fs::remove_file(bench.out().join(&video_entry(&corpus).inferred_file().unwrap().path)).unwrap();
    assert!(bench.faults().contains("is missing"));
    assert_eq!(label_with(&bench, &mut FakeModel::new("1")).steps, 99);
    assert!(bench.corpus_files() == files);

    for name in ["corpus.json", "corpus.backup.json"] {
        fs::remove_file(bench.out().join(name)).unwrap();
    }
    assert_eq!(rebuild(&bench.out(), &quiet()).unwrap().failed, []);
    let rebuilt = bench.curate_with(&bench.with_profile(PROFILE, bench.no_inputs()));
    rebuilt.steps.iter().zip(&corpus.steps).for_each(|(new, old)| assert_eq!(new, old));
    assert_eq!(bench.faults(), "");
    assert_eq!(video_entry(&rebuilt).inferred_input, video_entry(&corpus).inferred_input);
}

#[test]
fn a_stored_table_of_answers_still_fills_the_steps() {
    let bench = Bench::new();
    bench.copy_fixture("v6/corpus", "corpus");
    let input = |steps: &[Step]| -> Vec<_> {
        steps.iter().map(|own| (own.keys.clone(), own.mouse_dx, own.input_confidence)).collect()
    };
    let stored = bench.corpus().steps;
    assert!(stored[..10].iter().all(|step| step.has_flag(flag::INFERRED_INPUT)));
    edit_video(&bench, 0..=0, Edit { note: Some("new".into()), ..Edit::default() });
    let steps = bench.corpus().steps;
    assert!(steps[0].note.is_some() && input(&steps[..10]) == input(&stored[..10]));
}
