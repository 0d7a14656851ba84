//! Each filter chooses the steps that it names, and its negation chooses the others.

use playtrace_curator::{Edit, Options};
use playtrace_schemas::{
    Mode, SECOND_NS, Size,
    corpus::{Selection, flag},
};
use playtrace_storage::Corpus;
use playtrace_testbed::{FakeGame, Phase::*};
use serde_json::{Value, json};

use crate::{Bench, corrections::edit};

/// Returns the chosen steps as text, such as `a 0..40 60..100`.
fn chosen(bench: &Bench, selection: Value) -> anyhow::Result<String> {
    let selection: Selection = serde_json::from_value(selection)?;
    let manifest = Corpus::open(&bench.out())?.select(&selection)?.manifest;
    let words = manifest.recordings.iter().flat_map(|entry| {
        [entry.id.clone()].into_iter().chain(entry.selected_rows().map(|rows| format!("{rows:?}")))
    });
    Ok(words.collect::<Vec<_>>().join(" "))
}

#[test]
fn every_filter_and_its_negation_divide_the_corpus_between_them() {
    let mut plays = [("a", 1), ("b", 2)].map(|(id, seed)| FakeGame::new(id, seed, &[(Turn, 60)]));
    let other = &mut plays[1].manifest;
    other.game = "Other Game".into();
    other.game_build = Some("1.2".into());
    other.tester = Some("Zoë".into());
    other.start_unix_ns = 1_773_446_400 * SECOND_NS;
    let bench = Bench::playing(&plays.each_ref());
    bench.curate_with(&Options { size: Some(Size::new(64, 64)), ..bench.options("in") });
    edit(&bench, 10..=11, Edit { mode: Some(Mode::Gui), ..Edit::default() });
    edit(&bench, 20..=29, Edit { task: Some("dig, then climb".into()), ..Edit::default() });
    edit(&bench, 40..=44, Edit { exclude: Some(true), ..Edit::default() });

    let cases = [
        ("games", "other game", "b 0..60", "a 0..60"),
        ("builds", "1.2", "b 0..60", "a 0..60"),
        ("testers", "Zoë", "b 0..60", "a 0..60"),
        ("dates", "2026-03-14", "b 0..60", "a 0..60"),
        ("dates", "..2026-02", "a 0..60", "b 0..60"),
        ("modes", "gui", "a 10..12", "a 0..10 12..60 b 0..60"),
        ("tasks", "dig, then climb", "a 20..30", "a 0..20 30..60 b 0..60"),
        ("flags", flag::EXCLUDED, "a 40..45", "a 0..40 45..60 b 0..60"),
    ];
    for (filter, value, with, without) in cases {
        assert_eq!(chosen(&bench, json!({filter: [value]})).unwrap(), with, "{filter}");
        let negation = format!("skip_{filter}");
        assert_eq!(chosen(&bench, json!({negation: [value]})).unwrap(), without, "{filter}");
    }

    let from =
        bench.write("spans é.csv", "\u{feff}episode_id,step,steps\r\na-0000,8,6\r\nb,50,99\r\n");
    let both = json!({"from": from, "skip_modes": ["gui"]});
    assert_eq!(chosen(&bench, both).unwrap(), "a 8..10 12..14 b 50..60");

    let error = |selection| format!("{:#}", chosen(&bench, selection).unwrap_err());
    assert!(error(json!({"skip_testers": ["Zoe"]})).contains(r#"choose from: "Zoë", "script""#));
    assert!(error(json!({"tasks": ["dig"]})).contains("there is no task"));
    assert!(error(json!({"testers": ["Zoë"], "games": ["shades"]})).contains("no step passes"));
}
