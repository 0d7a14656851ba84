//! Inferred modes, on a made-up game. Real games are in the command's own tests.

use playtrace_schemas::{
    MILLISECOND_NS, Mode,
    recording::{self, Event, EventKind, EventReader, EventWriter},
};
use playtrace_testbed::{Corpus, FakeGame, Phase::*};

use crate::{Bench, spans};

fn visits() -> FakeGame {
    let script = [
        (Turn, 60),
        (Menu, 30),
        (Turn, 30),
        (Stand, 40),
        (Menu, 12),
        (Stand, 30),
        (Turn, 20),
        (Menu, 50),
    ];
    FakeGame::new("a", 1, &script)
}

fn sources(corpus: &Corpus, mode: Mode) -> Vec<String> {
    let of_mode = corpus.steps.iter().filter(|step| step.mode == Some(mode));
    let mut sources: Vec<String> = of_mode.map(|step| step.mode_source.clone().unwrap()).collect();
    sources.dedup();
    sources
}

/// Curates a play with more events, each at its milliseconds from the start, and checks its modes.
#[track_caller]
fn assert_modes(play: &FakeGame, more: &[(i64, bool)], kind: fn(bool) -> EventKind) -> Corpus {
    let bench = Bench::playing(&[play]);
    let mut events: Vec<Event> =
        EventReader::open(&bench.path("in/a")).unwrap().map(Result::unwrap).collect();
    let t_ns = |ms: i64| play.manifest.start_ns + ms * MILLISECOND_NS;
    events.extend(more.iter().map(|&(ms, value)| Event::at(t_ns(ms), kind(value))));
    events.sort_by_key(|event| event.t_ns);
    let path = recording::event_file(&bench.path("in/a"), 0);
    std::fs::remove_file(&path).unwrap();
    let mut log = EventWriter::create(&path).unwrap();
    events.iter().for_each(|event| log.push(event));
    log.finish().unwrap();
    let corpus = bench.curate();
    assert_eq!(corpus.column(|step| step.mode), play.modes());
    corpus
}

fn spans_from(corpus: &Corpus, source: &str) -> Vec<(u32, u32)> {
    spans(&corpus.steps, |step| step.mode_source.as_deref() == Some(source))
}

fn cursor(is_visible: bool) -> EventKind {
    EventKind::Cursor(is_visible.then(|| playtrace_media::arrow_cursor().into()))
}

#[test]
fn menus_are_found_with_no_signal_whether_a_usual_key_an_odd_one_or_a_pad_opens_them() {
    for menu_key in ["Escape", "KeyK", "start", "north"] {
        let play = FakeGame { menu_key, ..visits() };
        let corpus = Bench::playing(&[&play]).curate();
        assert_eq!(corpus.column(|step| step.mode), play.modes(), "{menu_key}");
        assert!(sources(&corpus, Mode::Gui).iter().all(|source| source.contains("motion")));
    }
}

#[test]
fn input_that_is_out_of_sync_moves_no_boundary() {
    for (lag_ms, shows_cursor) in [(300, false), (-300, false), (300, true), (-300, true)] {
        let play = FakeGame { lag_ms: [lag_ms; 2], shows_cursor, ..visits() };
        let corpus = Bench::playing(&[&play]).curate();
        assert_eq!(corpus.column(|step| step.mode), play.modes(), "{lag_ms}");
    }
}

#[test]
fn the_boundary_goes_where_the_picture_follows_the_cursor() {
    let play =
        FakeGame::new("a", 1, &[(Turn, 40), (Notice, 20), (Stand, 20), (Notice, 20), (Turn, 20)]);
    // The second panel comes after the game has stalled for 400 ms.
    let changes = [(1880, true), (2920, false), (3600, true), (4990, false)];
    let corpus = assert_modes(&play, &changes, cursor);
    assert_eq!(spans_from(&corpus, "cursor+picture"), [(38, 39), (59, 59), (72, 79)]);
}

#[test]
fn blips_of_the_cursor_are_ignored_either_way() {
    let play = FakeGame { shows_cursor: true, ..visits() };
    let blips = [(1000, true), (1080, false), (3500, false), (3560, true)];
    let corpus = assert_modes(&play, &blips, cursor);
    assert_eq!(spans_from(&corpus, "cursor+debounce"), [(20, 21), (70, 71)]);
}

#[test]
fn a_cursor_that_never_hides_does_not_make_play_a_menu() {
    assert_modes(&visits(), &[(1, true)], cursor);
}

#[test]
fn confinement_tells_a_panel_that_no_input_gives_away() {
    let play = FakeGame::new("a", 1, &[(Turn, 40), (Notice, 60), (Turn, 40)]);
    let corpus =
        assert_modes(&play, &[(1, true), (1960, false), (4960, true)], EventKind::Confined);
    assert!(sources(&corpus, Mode::Gui)[0].contains("confinement"));
}

#[test]
fn a_game_at_five_frames_a_second_is_not_one_long_menu() {
    let play =
        FakeGame { frame_steps: 4, ..FakeGame::new("a", 1, &[(Turn, 80), (Menu, 40), (Turn, 80)]) };
    assert_eq!(Bench::playing(&[&play]).curate().column(|step| step.mode), play.modes());
}

#[test]
fn with_a_fixed_camera_a_hidden_cursor_is_gameplay_however_the_mouse_moves() {
    for script in [&[(Freeze, 100)][..], &[(Freeze, 60), (Menu, 20), (Freeze, 60), (Menu, 20)]] {
        let play = FakeGame { shows_cursor: true, ..FakeGame::new("a", 1, script) };
        assert_eq!(Bench::playing(&[&play]).curate().column(|step| step.mode), play.modes());
    }
}

#[test]
fn a_game_with_no_menu_has_no_gui_however_long_its_camera_rests() {
    let play =
        FakeGame::new("a", 1, &[(Stand, 90), (Turn, 20), (Stand, 200), (Turn, 10), (Stand, 90)]);
    assert_eq!(Bench::playing(&[&play]).curate().column(|step| step.mode), play.modes());
}

#[test]
fn a_recording_of_nothing_but_a_menu_shows_the_screen_that_other_recordings_have() {
    let only_menu = FakeGame::new("b", 2, &[(Menu, 100)]);
    let corpus = Bench::playing(&[&visits(), &only_menu]).curate();
    assert_eq!(corpus.column(|step| step.mode), [visits().modes(), only_menu.modes()].concat());
    assert_eq!(corpus.steps.last().unwrap().screen, corpus.steps[70].screen);
    assert_ne!(corpus.steps[70].screen, corpus.steps[10].screen);
}

#[test]
fn a_cursor_that_comes_and_goes_with_no_panel_opens_no_menu() {
    let play = FakeGame::new("a", 1, &[(Turn, 40), (Stand, 160), (Turn, 40)]);
    let flashes = [3000, 5000, 7000].map(|ms| [(ms, true), (ms + 900, false)]);
    assert_modes(&play, flashes.as_flattened(), cursor);
}
