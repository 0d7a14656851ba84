//! The detector of typing, on simulated players and typists.

mod players;
mod script;
mod typists;

use playtrace_schemas::Rate;

use players::{GENRES, Player, play};
use script::Script;
use typists::{TYPISTS, Text, Typist};

const RATE: Rate = Rate::hz(20);

#[test]
fn little_play_is_taken_for_typing() {
    // A short recording is harder, as it shows little of the player's habits.
    for (seconds, seeds, max) in [(600.0, 1000..1004, 0.005), (30.0, 2000..2040, 0.015)] {
        let shares = GENRES.map(|(genre, player)| {
            let taken: f64 =
                seeds.clone().map(|seed| play(player, seconds, seed).seconds_detected(RATE)).sum();
            (genre, taken / seconds / seeds.clone().count() as f64)
        });
        println!("taken in recordings of {seconds} s: {shares:.4?}");
        let mean = shares.iter().map(|(_, share)| share).sum::<f64>() / shares.len() as f64;
        assert!(mean < max, "{shares:?}");
    }
}

#[test]
fn text_of_any_kind_is_found_whole_in_any_genre() {
    for text in Text::ALL {
        let cases = TYPISTS.iter().flat_map(|typist| GENRES.map(|(_, player)| (typist, player)));
        let is_missed = |((typist, player), seed): ((&Typist, Player), u64)| {
            let mut typed = Script::new(seed);
            let in_box = typist.fill_box(&mut typed, text);
            let spans = play(player, 120.0, seed).interrupted(60.0, &typed).detect(RATE);
            let in_box = 60.0 + in_box.start..60.0 + in_box.end;
            !spans.iter().any(|span| span.start <= in_box.start && in_box.end <= span.end)
        };
        let missed = cases.cycle().zip(3000..3320).filter(|&case| is_missed(case)).count();
        println!("{text:?}: missed {missed} of 320");
        // The first digits are also a game's hotbar.
        let max = if matches!(text, Text::Pin) { 32 } else { 6 };
        assert!(missed <= max, "{text:?}: {missed}");
    }
}
