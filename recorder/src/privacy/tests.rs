//! Tests the privacy filter with stories, whose words are events 100 ms apart. `[` and `]` gain and
//! lose focus, `+KeyW` and `-KeyW` press and release, `~` is motion, `c` hides the cursor, `P`
//! connects a pad, and `>` tilts its stick.

use playtrace_schemas::{
    SECOND_NS,
    profile::{Chat, ChatTracker},
    recording::{Event, EventKind, Pause},
};

use super::filter::PrivacyFilter;

fn words() -> [(&'static str, EventKind); 8] {
    [
        ("[", EventKind::Focus(true)),
        ("]", EventKind::Focus(false)),
        ("~", EventKind::Motion { dx: 1.0, dy: 0.0 }),
        ("c", EventKind::Cursor(None)),
        ("P", EventKind::Pad(Some("pad".into()))),
        (">", EventKind::PadAxis { slot: 0, value: 1.0 }),
        ("||", EventKind::Pause(Pause::Hotkey)),
        ("chat", EventKind::Pause(Pause::Chat)),
    ]
}

pub fn parse(story: &str) -> Vec<Event> {
    let kind = |word: &str| match words().into_iter().find(|(known, _)| *known == word) {
        Some((_, kind)) => kind,
        None => EventKind::Key { code: word[1..].into(), down: word.starts_with('+') },
    };
    let event = |(word, tick): (&str, i64)| Event::at(tick * SECOND_NS / 10, kind(word));
    story.split(' ').zip(0..).map(event).collect()
}

pub fn spell(event: &Event) -> String {
    match (&event.kind, words().into_iter().find(|(_, kind)| *kind == event.kind)) {
        (_, Some((word, _))) => word.into(),
        (EventKind::Key { code, down }, _) => format!("{}{code}", if *down { '+' } else { '-' }),
        (other, _) => format!("{other:?}"),
    }
}

fn run_story(privacy: &mut PrivacyFilter, story: &str) -> String {
    let mut stored = Vec::new();
    for event in parse(story) {
        match event.kind {
            EventKind::Pause(_) => drop(privacy.toggle_pause(event.t_ns, &mut stored)),
            _ => privacy.pass(event, &mut stored),
        }
    }
    stored.iter().map(spell).collect::<Vec<_>>().join(" ")
}

fn stored(story: &str) -> String {
    let key = |name: &str| vec![name.parse().unwrap()];
    let chat = |open, close| Chat { open: key(open), close: key(close), ..Chat::default() };
    let chats = ChatTracker::new(&[chat("T", "Enter"), chat("F10", "F10")]);
    run_story(&mut PrivacyFilter::new(true, chats), story)
}

#[test]
fn nothing_from_outside_is_stored_not_even_a_late_release() {
    assert_eq!(stored("[ +KeyW ] -KeyW ~ +KeyP [ -KeyP"), "[ +KeyW -KeyW ] [");
}

#[test]
fn a_key_held_through_a_brief_absence_is_held_again_and_through_a_long_one_is_not() {
    assert_eq!(stored("[ +KeyW ] [ -KeyW"), "[ +KeyW -KeyW ] [ +KeyW -KeyW");
    assert_eq!(stored(&format!("[ +KeyW ]{} [", " ~".repeat(40))), "[ +KeyW -KeyW ] [");
}

#[test]
fn closing_one_chat_does_not_expose_another() {
    let story = "[ +KeyT -KeyT +F10 -F10 +Enter -Enter ~ ~ ~ ~ +KeyP -KeyP +F10 -F10 ~ ~ ~";
    assert_eq!(stored(story), "[ +KeyT -KeyT chat Resume ~");
}

#[test]
fn repeats_are_not_presses() {
    assert_eq!(stored("[ +KeyW +KeyW -KeyW -KeyW"), "[ +KeyW -KeyW");
}

#[test]
fn with_no_window_to_tie_input_to_none_is_stored() {
    let mut privacy = PrivacyFilter::new(false, ChatTracker::default());
    assert_eq!(run_story(&mut privacy, "[ +KeyP ~ P"), "[");
}

#[test]
fn a_pause_stores_nothing_and_its_end_restates_what_holds() {
    let story = "[ +KeyW || -KeyW +KeyP -KeyP ~ c ] [ c +KeyD ||";
    assert_eq!(stored(story), "[ +KeyW -KeyW || Resume c +KeyD");
}

#[test]
fn chat_stores_the_key_that_opens_it_and_nothing_more_until_it_has_faded() {
    let story = "[ +KeyT -KeyT +KeyP ] [ +KeyS +Enter +KeyW ~ ~ ~ -KeyP -Enter";
    assert_eq!(stored(story), "[ +KeyT -KeyT chat Resume +KeyW ~");
}

#[test]
fn chat_opened_during_a_pause_outlasts_it_and_pausing_twice_ends_a_stuck_one() {
    assert_eq!(stored("[ || +KeyT -KeyT || +KeyP"), "[ ||");
    assert_eq!(stored("[ +KeyT -KeyT || +KeyP -KeyP || ~"), "[ +KeyT -KeyT chat Resume ~");
}

#[test]
fn a_pad_is_followed_outside_the_game_but_stored_only_inside() {
    assert_eq!(stored("P > > [ ] ["), "[ P > ] [ P >");
}

#[test]
fn rewinding_counts_only_time_that_was_recorded() {
    let mut privacy = PrivacyFilter::new(true, ChatTracker::default());
    run_story(&mut privacy, "[ ~ ~ ~ ] ~ ~ ~ [ ||");
    assert_eq!(privacy.rewind(60 * SECOND_NS, SECOND_NS / 5), SECOND_NS * 3 / 10);
    assert_eq!(privacy.rewind(60 * SECOND_NS, SECOND_NS / 5), SECOND_NS / 10);
    assert_eq!(privacy.rewind(60 * SECOND_NS, SECOND_NS / 5), i64::MIN);
}
