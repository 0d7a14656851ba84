//! A tester who steers by how far off it is, and whose hand sometimes errs, so that its
//! recordings show how to recover.

use std::{ops::Range, time::Duration};

use anyhow::Result;
use playtrace_schemas::recording::Button;
use rand::RngExt;

use super::{
    Hands,
    minetest::{COUNTS_PER_DEGREE, FIRST_SLOT, SLOT_PITCH},
};
use crate::errands::{Errand, Status};

const BEAT: Duration = Duration::from_millis(25);
const MAX_BEATS: usize = 400;
/// The share of the way that is left that one beat covers.
const TURNING_GAIN: f64 = 0.09;
const POINTING_GAIN: f64 = 0.17;
const FASTEST_POINTING: f64 = 9.0;
const SLIP_CHANCE: f64 = 0.02;
const MAX_SLIP: f64 = 8.0;

/// It walks only while the pillar is within this many degrees, and stops this many nodes away.
const WALKING_BEARING: f64 = 14.0;
const STOPPING_DISTANCE: f64 = 3.2;
const DIGGING_DISTANCE: f64 = 4.0;

/// In pixels. A reach ends up to `scatter` away from its `aim`.
struct Slots {
    first: [f64; 2],
    count: [f64; 2],
    aim: [f64; 2],
    scatter: [f64; 2],
}

const ITEMS: Slots = Slots {
    first: FIRST_SLOT,
    count: [8.0, 1.0],
    aim: [30.0, FIRST_SLOT[1]],
    scatter: [50.0, 18.0],
};
const GRID: Slots =
    Slots { first: [-45.0, -91.0], count: [3.0, 3.0], aim: [-19.0, -65.0], scatter: [20.0, 20.0] };
const SURELY_ON_A_SLOT: f64 = 7.0;
const NEAR_PIXELS: f64 = 3.0;

/// It begins after some seconds of `hesitation`.
pub fn run_errand(
    hands: Hands,
    errand: Errand,
    hesitation: Range<f64>,
    status: &dyn Fn() -> Result<Status>,
) -> Result<()> {
    let mut tester = Tester { hands, slip: Vec::new(), pointer: [0.0; 2] };
    tester.hands.pause(hesitation);
    match errand {
        Errand::Dig => tester.dig(status)?,
        Errand::Craft => tester.craft()?,
    }
    // The last steps of a recording are never the start of a plan.
    tester.hands.pause(0.9..1.0);
    Ok(())
}

struct Tester<'a> {
    hands: Hands<'a>,
    slip: Vec<[f64; 2]>,
    /// The sum of its motion.
    pointer: [f64; 2],
}

impl Tester<'_> {
    fn dig(&mut self, status: &dyn Fn() -> Result<Status>) -> Result<()> {
        let mut held = [false; 2];
        for _ in 0..MAX_BEATS {
            let now = status()?;
            if now.has_done(Errand::Dig) {
                break;
            }
            let is_ahead = now.bearing.abs() < WALKING_BEARING;
            let wanted = [now.distance > STOPPING_DISTANCE, now.distance < DIGGING_DISTANCE];
            self.hold(&mut held, wanted.map(|wanted| wanted && is_ahead))?;
            let turn = [now.bearing, -now.pitch].map(|off| off * COUNTS_PER_DEGREE * TURNING_GAIN);
            self.turn(turn)?;
        }
        self.hold(&mut held, [false; 2])
    }

    /// The forward key, and the left button.
    fn hold(&mut self, held: &mut [bool; 2], wanted: [bool; 2]) -> Result<()> {
        if held[0] != wanted[0] {
            self.hands.input.key("KeyW", wanted[0])?;
        }
        if held[1] != wanted[1] {
            self.hands.input.button(Button::Left, wanted[1])?;
        }
        *held = wanted;
        Ok(())
    }

    fn craft(&mut self) -> Result<()> {
        self.hands.hold("KeyI", 0.13..0.18)?;
        self.hands.pause(0.2..0.3);
        for slots in [ITEMS, GRID] {
            self.reach_for(slots)?;
            self.hands.hold_button(0.13..0.18)?;
            self.hands.pause(0.15..0.25);
        }
        Ok(())
    }

    /// Reaches roughly, and corrects only if it has come to rest between or beside the slots.
    fn reach_for(&mut self, Slots { first, count, aim, scatter }: Slots) -> Result<()> {
        let rough = [0, 1]
            .map(|axis| aim[axis] + self.hands.random.random_range(-1.0..1.0) * scatter[axis]);
        self.point_at(rough)?;
        let nearest = [0, 1].map(|axis| {
            let place = ((self.pointer[axis] - first[axis]) / SLOT_PITCH[axis]).round();
            first[axis] + place.clamp(0.0, count[axis] - 1.0) * SLOT_PITCH[axis]
        });
        if [0, 1].iter().any(|&axis| (self.pointer[axis] - nearest[axis]).abs() > SURELY_ON_A_SLOT)
        {
            self.hands.pause(0.1..0.35);
            self.point_at(nearest)?;
        }
        self.hands.pause(0.1..0.35);
        Ok(())
    }

    fn point_at(&mut self, place: [f64; 2]) -> Result<()> {
        loop {
            let off = [0, 1].map(|axis| place[axis] - self.pointer[axis]);
            let distance = off[0].hypot(off[1]);
            if distance < NEAR_PIXELS {
                return Ok(());
            }
            let speed = (distance * POINTING_GAIN).clamp(1.0, FASTEST_POINTING);
            self.send(off.map(|off| off * speed / distance.max(1.0)))?;
        }
    }

    /// Moves by `counts`, unless the hand slips.
    fn turn(&mut self, counts: [f64; 2]) -> Result<()> {
        let random = &mut self.hands.random;
        if self.slip.is_empty() && random.random_bool(SLIP_CHANCE) {
            let way = [(); 2].map(|()| random.random_range(-MAX_SLIP..MAX_SLIP));
            self.slip = vec![way; random.random_range(3..7)];
        }
        let counts = self.slip.pop().unwrap_or(counts);
        self.send(counts)
    }

    /// Takes one beat.
    fn send(&mut self, counts: [f64; 2]) -> Result<()> {
        let [dx, dy] = counts.map(f64::round);
        self.pointer = [self.pointer[0] + dx, self.pointer[1] + dy];
        if [dx, dy] != [0.0; 2] {
            self.hands.input.motion(dx as i16, dy as i16)?;
        }
        std::thread::sleep(BEAT);
        Ok(())
    }
}
