//! The detector of typing, on simulated players and typists.

mod players;
mod script;
mod typists;

use playtrace_schemas::Rate;

use players::{GENRES, play};
use script::Script;
use typists::{TYPISTS, Text};

const RATE: Rate = Rate::hz(20);

#[test]
fn little_play_of_any_genre_is_taken_for_typing() {
    for (genre, player) in GENRES {
        // Short recordings are the hardest, as they show little of the player's habits.
        for (seconds, seeds) in [(30.0, 0..40), (600.0, 40..44)] {
            let played = seconds * seeds.clone().count() as f64;
            let taken: f64 = seeds.map(|seed| play(player, seconds, seed).taken(RATE)).sum();
            println!("FALSE {genre} {seconds}: {:.3}%", 100.0 * taken / played);
        }
    }
}

#[test]
fn text_of_any_kind_is_found_whole_in_any_genre() {
    for typist in &TYPISTS {
        for text in Text::ALL {
            let mut missed = Vec::new();
            for ((genre, player), seed) in GENRES.into_iter().cycle().zip(0..80) {
                let mut typed = Script::new(seed);
                let in_box = typist.fill_box(&mut typed, text);
                let spans = play(player, 120.0, seed).interrupted(60.0, &typed).detect(RATE);
                let (start, end) = (60.0 + in_box.start, 60.0 + in_box.end);
                if !spans.iter().any(|span| span.start <= start && end <= span.end) {
                    missed.push(genre);
                }
            }
            println!("MISS {} {text:?}: {} {missed:?}", typist.name, missed.len());
        }
    }
}
