//! The curator's gameplay and GUI labels against what the games themselves drew.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use playtrace_desktop::clock;
use playtrace_testbed::{Film, Game, Score};

use crate::playtrace_executable;

/// Neighbouring seeds, so that Doom is played both with monsters and without.
const FILMS_PER_GAME: u64 = 2;
const TRANSITIONS_PER_FILM: usize = 24;
/// No profile has this name, so none helps.
const UNKNOWN_GAME: &str = "unknown";

/// Runs a benchmark on the films in `folders`, or with none on fresh ones.
pub fn with_films(folders: &[PathBuf], benchmark: fn(&[Film]) -> Result<()>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    benchmark(&match folders {
        [] => shoot_fresh(&playtrace_executable()?, scratch.path())?,
        _ => folders.iter().map(|folder| Film::open(folder)).collect::<Result<_>>()?,
    })
}

pub fn run(films: &[Film]) -> Result<()> {
    let playtrace = playtrace_executable()?;
    for (heading, game) in [("as an unknown game", Some(UNKNOWN_GAME)), ("as recorded", None)] {
        println!("{heading}:");
        let mut total = Score::default();
        for film in films {
            let score = film.score(&playtrace, game)?;
            println!("  {:16} {score}", film.name());
            total += score;
        }
        println!("  {:16} {total}", "all");
    }
    Ok(())
}

/// Seeds come from the clock, so that no labeller can have been tuned on them.
fn shoot_fresh(playtrace: &Path, scratch: &Path) -> Result<Vec<Film>> {
    let first_seed = clock::now_ns() as u64 / 1000 % 100_000;
    let mut films = Vec::new();
    for &game in Game::value_variants() {
        for seed in first_seed..first_seed + FILMS_PER_GAME {
            let name = format!("{}-{seed}", game.name());
            eprintln!("filming {name}");
            let folder = scratch.join(name);
            films.push(Film::shoot(playtrace, game, seed, TRANSITIONS_PER_FILM, &folder)?);
        }
    }
    Ok(films)
}
