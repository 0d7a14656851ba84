//! Stories are words 100 ms apart. `+KeyW` and `-KeyW` press and release, `Enter` does both, `~` is
//! motion, `show` and `hide` are the cursor's, `[` and `]` gain and lose focus, and `3s` waits.

use std::sync::Arc;

use super::*;
use crate::{CursorImage, Size, profile::Profile};

const TICK_NS: i64 = 100 * MILLISECOND_NS;

fn events(word: &str) -> Vec<EventKind> {
    let key = |code: &str, down| EventKind::Key { code: code.into(), down };
    let arrow = CursorImage { size: Size::new(1, 1), hotspot: [0, 0], rgba: vec![255; 4] };
    match word {
        "~" => vec![EventKind::Motion { dx: 1.0, dy: 0.0 }],
        "show" => vec![EventKind::Cursor(Some(Arc::new(arrow)))],
        "hide" => vec![EventKind::Cursor(None)],
        "[" | "]" => vec![EventKind::Focus(word == "[")],
        "pause" => vec![EventKind::Pause(Pause::Chat)],
        "resume" => vec![EventKind::Resume],
        _ if word.starts_with(['+', '-']) => vec![key(&word[1..], word.starts_with('+'))],
        _ => vec![key(word, true), key(word, false)],
    }
}

/// What a picture gets at the end of the story.
fn outcome(game: &str, story: &str) -> &'static str {
    let mut tracker = ChatTracker::new(&Profile::built_in(game).unwrap().chats);
    let mut now_ns = 0;
    for word in story.split_whitespace() {
        let seconds: Option<i64> = word.strip_suffix('s').and_then(|number| number.parse().ok());
        if seconds.is_none() {
            events(word).into_iter().for_each(|what| tracker.observe(&Event::at(now_ns, what)));
        }
        for _ in 0..seconds.map_or(1, |seconds| seconds * SECOND_NS / TICK_NS) {
            now_ns += TICK_NS;
            tracker.advance(now_ns);
        }
    }
    match (tracker.is_hiding(), tracker.masks().next()) {
        (true, _) => "hidden",
        (false, Some(_)) => "masked",
        (false, None) => "kept",
    }
}

#[track_caller]
fn assert_outcomes(game: &str, cases: &[(&str, &str)]) {
    for (story, expected) in cases {
        assert_eq!(outcome(game, story), *expected, "{story}");
    }
}

#[test]
fn a_message_is_masked_for_as_long_as_the_game_shows_it_and_only_if_it_was_sent() {
    assert_outcomes(
        "minetest",
        &[
            ("hide KeyT show KeyP 90s", "hidden"),
            ("hide KeyT show KeyP Enter hide 60s", "masked"),
            ("hide KeyT show KeyP Enter hide 65s", "kept"),
            ("hide KeyT show KeyP Escape hide 1s", "kept"),
            ("hide F10 show KeyP F10 hide 1s", "kept"),
            ("hide F10 show KeyP Enter 90s F10 hide 1s", "masked"),
            ("KeyT KeyP Enter 60s", "masked"),
            ("KeyT KeyP Enter 65s", "kept"),
        ],
    );
}

#[test]
fn a_message_does_not_age_in_a_menu_or_in_the_background() {
    let sent = "hide KeyT show KeyP Enter hide 1s";
    assert_eq!(outcome("minetest", &format!("{sent} Escape show 90s hide 50s")), "masked");
    assert_eq!(outcome("minetest", &format!("{sent} ] 90s [ 50s")), "masked");
}

#[test]
fn a_slow_game_is_waited_for_but_not_without_limit() {
    assert_outcomes(
        "minetest",
        &[
            ("hide KeyT show Escape 3s", "hidden"),
            ("hide KeyT show Escape 3s hide", "hidden"),
            ("hide KeyT show Escape 3s hide 1s", "kept"),
            ("hide KeyT KeyP Escape show 3s", "hidden"),
            ("hide KeyT show Escape 6s", "kept"),
        ],
    );
}

#[test]
fn mouse_look_ends_a_chat_that_never_opened() {
    assert_outcomes(
        "minetest",
        &[
            ("show KeyT KeyI hide ~", "hidden"),
            ("show KeyT KeyI hide 2s ~", "kept"),
            ("show KeyT KeyI hide 2s ~ KeyI show", "kept"),
            ("hide 9s KeyT ~", "hidden"),
            ("hide KeyT 2s ~", "kept"),
            ("hide KeyT 2s ~ 3s show", "hidden"),
            ("hide KeyT show 9s ~", "hidden"),
            ("hide KeyT show ] hide 9s ~ [ ~", "hidden"),
            ("KeyT 9s ~", "hidden"),
        ],
    );
}

#[test]
fn walking_ends_a_chat_that_never_opened_and_typing_does_not() {
    let walk = "+KeyW 3s -KeyW ";
    assert_eq!(outcome("doom", &format!("hide KeyT {}", walk.repeat(3))), "hidden");
    assert_eq!(outcome("doom", &format!("hide KeyT {}", walk.repeat(4))), "kept");
    let typing = "+ShiftLeft +KeyA -KeyA ~ 1s -ShiftLeft +Backspace 2s -Backspace ".repeat(100);
    assert_eq!(outcome("doom", &format!("hide KeyT {typing}")), "hidden");
    assert_eq!(outcome("minetest", &format!("hide KeyT show {}", walk.repeat(9))), "hidden");
}

#[test]
fn a_key_that_opens_chat_on_another_layout_counts_only_if_the_cursor_appears() {
    assert_outcomes(
        "minetest",
        &[
            ("hide +ShiftLeft Digit7 show KeyP", "hidden"),
            ("hide +ShiftLeft Digit7 show KeyP Enter hide 1s", "masked"),
            ("hide Digit7", "kept"),
            ("hide Digit7 2s KeyI show", "kept"),
        ],
    );
}

#[test]
fn a_chat_that_the_recorder_left_out_ends_where_the_recording_resumes() {
    assert_eq!(outcome("minetest", "hide KeyT pause 9s resume hide"), "masked");
}
