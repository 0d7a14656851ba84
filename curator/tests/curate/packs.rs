//! A glob over a table's folder gives each row once, whether or not small recordings are packed.

use std::{collections::BTreeSet, fs};

use playtrace_curator::{Edit, Options, forget_recording, freeze_subset, rebuild};
use playtrace_schemas::{
    Mode, Size,
    corpus::{Episode, Selection, Step, Table, read_table},
};
use playtrace_testbed::{FakeGame, Phase::*};

use crate::{Bench, corrections::edit, quiet, subsets};

/// This is the fewest small recordings that are packed.
const RECORDINGS: u64 = 64;

fn glob<T: Table>(bench: &Bench, folder: &str) -> Vec<T> {
    let mut rows = Vec::new();
    for file in fs::read_dir(bench.out().join(folder)).unwrap() {
        let push = |row| {
            rows.push(row);
            Ok(())
        };
        read_table(&file.unwrap().path(), push).unwrap();
    }
    rows
}

/// Returns the number of files that a glob over the steps opens.
#[track_caller]
fn assert_globs_are_right(bench: &Bench) -> usize {
    let mut steps = glob::<Step>(bench, "steps");
    steps.sort_by(|a, b| (&a.episode_id, a.step).cmp(&(&b.episode_id, b.step)));
    let mut episodes = glob::<Episode>(bench, "episodes");
    episodes.sort_by(|a, b| a.episode_id.cmp(&b.episode_id));
    let corpus = bench.corpus();
    assert!(steps == corpus.steps && episodes == corpus.episodes);
    assert_eq!(bench.faults(), "");
    fs::read_dir(bench.path("corpus/steps")).unwrap().count()
}

#[test]
fn globs_stay_right_as_recordings_are_packed_changed_mended_and_unpacked() {
    let id = |number| if number == 0 { "a".into() } else { format!("r{number:02}") };
    let play = |number| FakeGame::new(&id(number), number, &[(Turn, 6)]);
    let plays: Vec<_> = (0..RECORDINGS - 1).map(play).collect();
    let bench = Bench::playing(&Vec::from_iter(&plays));
    bench.curate_with(&Options { size: Some(Size::new(32, 32)), ..bench.options("in") });
    assert_eq!(assert_globs_are_right(&bench), plays.len());
    let spans = serde_json::json!({"spans": [{"episode_id": "a", "start": 0, "steps": 3}]});
    let spans: Selection = serde_json::from_value(spans).unwrap();
    freeze_subset(&bench.out(), "early", spans, &quiet()).unwrap();
    let frozen = subsets::read(&bench, "early");

    for number in [RECORDINGS - 1, RECORDINGS] {
        play(number).write(&bench.path("in").join(id(number))).unwrap();
        bench.curate();
        assert_eq!(assert_globs_are_right(&bench), 1);
    }
    edit(&bench, 0..=1, Edit { mode: Some(Mode::Gui), ..Edit::default() });
    assert_globs_are_right(&bench);
    assert!(subsets::read(&bench, "early") == frozen);
    edit(&bench, 4..=4, Edit { erase: true, ..Edit::default() });
    assert_globs_are_right(&bench);

    bench.write(&format!("corpus/{}", bench.corpus().manifest.packs[0].steps.path), "damage");
    assert!(bench.faults().contains("packed-recordings"));
    bench.curate_with(&bench.no_inputs());
    assert_globs_are_right(&bench);

    let sound = bench.corpus().steps;
    for name in ["corpus/corpus.json", "corpus/corpus.backup.json"] {
        fs::remove_file(bench.path(name)).unwrap();
    }
    assert!(rebuild(&bench.out(), &quiet()).unwrap().failed.is_empty());
    assert!(assert_globs_are_right(&bench) == 1 && bench.corpus().steps == sound);

    for (id, files) in [("r01", 1), ("r02", plays.len())] {
        forget_recording(&[bench.out()], id, &quiet()).unwrap();
        assert_eq!(assert_globs_are_right(&bench), files);
    }
    let episodes: BTreeSet<_> =
        bench.corpus().column(|step| step.episode_id.clone()).into_iter().collect();
    assert!(!episodes.contains("r01-0000") && episodes.contains("r03-0000"));
}
