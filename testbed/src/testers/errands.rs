//! A tester who runs errands by proportional control. Its hand sometimes slips, so that its
//! recordings show how to recover.

use std::{ops::Range, path::Path, process::Stdio, time::Duration};

use anyhow::Result;
use playtrace_schemas::recording::Button;
use rand::RngExt;

use super::minetest::{COUNTS_PER_DEGREE, FIRST_SLOT, SLOT_PITCH};
use crate::{
    games::arena::{Arena, DISTANCES, Errand},
    system::{controls::Controls, process::start_recorder},
};

const TICK: Duration = Duration::from_millis(25);
const MAX_TICKS: usize = 400;
/// Each tick covers this share of the remaining way.
const TURNING_GAIN: f64 = 0.09;
const POINTING_GAIN: f64 = 0.17;
const FASTEST_POINTING: f64 = 9.0;
const SLIP_CHANCE: f64 = 0.02;
const MAX_SLIP: f64 = 8.0;

/// The tester walks only while the pillar is within this many degrees. Distances are in nodes.
const WALKING_BEARING: f64 = 14.0;
const STOPPING_DISTANCE: f64 = 3.2;
const DIGGING_DISTANCE: f64 = 4.0;
const CLOSE_DISTANCES: Range<f64> = 2.2..5.0;

/// A block of inventory slots, in pixels. A reach ends up to `scatter` away from its `aim`.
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

/// Records the tester at one errand, and returns whether it got the errand done.
///
/// Every second seed begins where a model gets stuck, and a good tester never is: close beside the
/// pillar, or still standing before it when the inventory should be open.
pub fn record_errand(
    arena: &mut Arena,
    playtrace: &Path,
    errand: Errand,
    seed: u64,
    out: &Path,
) -> Result<bool> {
    let (distances, hesitation) = match (seed % 2, errand) {
        (1, Errand::Dig) => (CLOSE_DISTANCES, 0.1..0.4),
        (1, Errand::Craft) => (DISTANCES, 0.4..1.3),
        _ => (DISTANCES, 0.1..0.4),
    };
    arena.set_scene_within(distances, seed)?;
    let task = errand.wordings()[seed as usize % errand.wordings().len()];
    let mut record = arena.command(playtrace);
    record.args(["record", "--window", "Minetest", "--tester", "script", "--task", task]);
    let _recorder = start_recorder(record.stdout(Stdio::null()).stderr(Stdio::null()), out)?;
    let mut input = arena.game.display.connect()?.injector()?;
    let controls = Controls::new(&mut *input, seed);
    let mut tester = Tester { controls, slip: Vec::new(), pointer: [0.0; 2] };
    tester.controls.pause(hesitation);
    match errand {
        Errand::Dig => tester.dig(arena)?,
        Errand::Craft => tester.craft()?,
    }
    // The last steps of a recording are never the start of a plan.
    tester.controls.pause(0.9..1.0);
    Ok(arena.status()?.has_done(errand))
}

struct Tester<'a> {
    controls: Controls<'a>,
    slip: Vec<[f64; 2]>,
    /// The pointer's position, which is the sum of all the motion so far.
    pointer: [f64; 2],
}

impl Tester<'_> {
    fn dig(&mut self, arena: &Arena) -> Result<()> {
        let mut held = [false; 2];
        for _ in 0..MAX_TICKS {
            let now = arena.status()?;
            if now.has_done(Errand::Dig) {
                break;
            }
            let is_ahead = now.bearing.abs() < WALKING_BEARING;
            let wanted = [now.distance > STOPPING_DISTANCE, now.distance < DIGGING_DISTANCE];
            self.hold(&mut held, wanted.map(|wanted| wanted && is_ahead))?;
            let turn =
                [now.bearing, -now.pitch].map(|error| error * COUNTS_PER_DEGREE * TURNING_GAIN);
            self.turn(turn)?;
        }
        self.hold(&mut held, [false; 2])
    }

    /// Presses or releases the forward key and the left button, which are the arrays' elements.
    fn hold(&mut self, held: &mut [bool; 2], wanted: [bool; 2]) -> Result<()> {
        if held[0] != wanted[0] {
            self.controls.input.key("KeyW", wanted[0])?;
        }
        if held[1] != wanted[1] {
            self.controls.input.button(Button::Left, wanted[1])?;
        }
        *held = wanted;
        Ok(())
    }

    fn craft(&mut self) -> Result<()> {
        self.controls.hold("KeyI", 0.13..0.18)?;
        self.controls.pause(0.2..0.3);
        for slots in [ITEMS, GRID] {
            self.reach_for(slots)?;
            self.controls.hold_button(0.13..0.18)?;
            self.controls.pause(0.15..0.25);
        }
        Ok(())
    }

    /// Reaches roughly, and corrects only if it has come to rest between or beside the slots.
    fn reach_for(&mut self, Slots { first, count, aim, scatter }: Slots) -> Result<()> {
        let rough = [0, 1]
            .map(|axis| aim[axis] + self.controls.random.random_range(-1.0..1.0) * scatter[axis]);
        self.point_at(rough)?;
        let nearest = [0, 1].map(|axis| {
            let slot = ((self.pointer[axis] - first[axis]) / SLOT_PITCH[axis]).round();
            first[axis] + slot.clamp(0.0, count[axis] - 1.0) * SLOT_PITCH[axis]
        });
        let misses = |axis: usize| (self.pointer[axis] - nearest[axis]).abs() > SURELY_ON_A_SLOT;
        if misses(0) || misses(1) {
            self.controls.pause(0.1..0.35);
            self.point_at(nearest)?;
        }
        self.controls.pause(0.1..0.35);
        Ok(())
    }

    fn point_at(&mut self, target: [f64; 2]) -> Result<()> {
        loop {
            let error = [0, 1].map(|axis| target[axis] - self.pointer[axis]);
            let distance = error[0].hypot(error[1]);
            if distance < NEAR_PIXELS {
                return Ok(());
            }
            let speed = (distance * POINTING_GAIN).clamp(1.0, FASTEST_POINTING);
            self.send(error.map(|error| error * speed / distance.max(1.0)))?;
        }
    }

    /// Moves by `counts`, unless the hand slips.
    fn turn(&mut self, counts: [f64; 2]) -> Result<()> {
        let random = &mut self.controls.random;
        if self.slip.is_empty() && random.random_bool(SLIP_CHANCE) {
            let way = [(); 2].map(|()| random.random_range(-MAX_SLIP..MAX_SLIP));
            self.slip = vec![way; random.random_range(3..7)];
        }
        let counts = self.slip.pop().unwrap_or(counts);
        self.send(counts)
    }

    /// Moves the mouse, and waits for one tick.
    fn send(&mut self, counts: [f64; 2]) -> Result<()> {
        let [dx, dy] = counts.map(f64::round);
        self.pointer = [self.pointer[0] + dx, self.pointer[1] + dy];
        if [dx, dy] != [0.0; 2] {
            self.controls.input.motion(dx as i16, dy as i16)?;
        }
        std::thread::sleep(TICK);
        Ok(())
    }
}
