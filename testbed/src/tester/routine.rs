//! A steady Minetest tester: it walks, looks round, digs and sorts its inventory, in that order.

use std::time::{Duration, Instant};

use anyhow::Result;
use playtrace_desktop::Injector;
use rand::RngExt;

use super::{
    Hands,
    minetest::{COUNTS_PER_DEGREE, dig, move_an_item},
};

/// Plays whole rounds until `duration` has passed.
pub fn play(input: &mut dyn Injector, duration: Duration, seed: u64) -> Result<()> {
    let mut hands = Hands::new(input, seed);
    let started = Instant::now();
    let round = [walk, look_round, walk, dig, sort_inventory];
    for activity in round.iter().cycle().take_while(|_| started.elapsed() < duration) {
        activity(&mut hands)?;
    }
    Ok(())
}

fn walk(hands: &mut Hands) -> Result<()> {
    hands.holding("KeyW", |hands| {
        for _ in 0..2 {
            let turn = hands.random.random_range(-20.0..20.0) * COUNTS_PER_DEGREE;
            hands.glide([turn, 0.0], 0.7..1.2)?;
            if hands.random.random_bool(0.2) {
                hands.tap("Space")?;
            }
        }
        Ok(())
    })
}

fn look_round(hands: &mut Hands) -> Result<()> {
    let turn = hands.either_way(40.0..100.0) * COUNTS_PER_DEGREE;
    hands.glide([turn, 0.0], 0.9..1.4)
}

fn sort_inventory(hands: &mut Hands) -> Result<()> {
    hands.pause(0.1..0.2);
    hands.tap("KeyI")?;
    hands.pause(0.3..0.5);
    move_an_item(hands)?;
    hands.tap("KeyI")?;
    hands.pause(0.3..0.4);
    Ok(())
}
