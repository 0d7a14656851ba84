//! Writes many short recordings, to time a corpus that has thousands.

use std::{ops::Range, path::Path};

use anyhow::Result;
use playtrace_testbed::{FakeGame, Phase::*};
use rayon::prelude::*;

const GAMES: u64 = 5;
const TESTERS: u64 = 40;

/// Each recording has a world of its own, and a visit to a menu in every ten seconds or less.
pub fn write_recordings(numbers: Range<u64>, seconds: usize, out: &Path) -> Result<()> {
    let script = [(Turn, 14), (Menu, 6)].map(|(phase, steps)| (phase, steps * seconds.min(10)));
    numbers.into_par_iter().try_for_each(|number| {
        let id = format!("made-up-{number:06}");
        let mut play = FakeGame::new(&id, number, &script.repeat(seconds.div_ceil(10)));
        play.manifest.game = format!("game {}", number % GAMES);
        play.manifest.tester = Some(format!("tester {}", number % TESTERS));
        play.write(&out.join(id))
    })
}
