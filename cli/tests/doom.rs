//! A real game as the judge. It has this test executable, and so the machine, to itself.

use std::path::Path;

use playtrace_testbed::{Film, Game};

#[test]
fn dooms_menus_are_labelled_with_no_sign_from_the_system() {
    let playtrace = Path::new(env!("CARGO_BIN_EXE_playtrace"));
    let folder = tempfile::tempdir().unwrap();
    let film = Film::record(playtrace, Game::Doom, 1, 8, folder.path()).unwrap();
    let score = film.score(playtrace, Some("unknown")).unwrap();
    println!("{score}");
    assert!(score.f1() >= 0.95);
}
