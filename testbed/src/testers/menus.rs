//! A tester who plays in many ways, and goes in and out of menus in many ways, in any game.

use std::ops::Range;

use anyhow::Result;
use rand::{RngExt, seq::SliceRandom};

use crate::system::controls::Controls;

pub type Action = fn(&mut Controls) -> Result<()>;

/// What a tester knows of one game.
pub struct Repertoire {
    pub counts_per_degree: f64,
    /// What the tester does besides walking, turning and standing.
    pub activities: &'static [Action],
    /// These two turn to a view with little in it, such as a wall or the sky, and back from it.
    pub face_blank: Action,
    pub face_world: Action,
    pub visits: &'static [Visit],
}

/// One way to open a menu, use it and close it.
#[derive(Clone, Copy)]
pub struct Visit {
    pub opening_key: &'static str,
    /// What the tester does inside the menu, which must end by closing it.
    pub inside: Action,
    /// Whether the tester aims at something. It is blind, so the mouse must be still at first.
    pub aims: bool,
}

impl Visit {
    pub const fn new(opening_key: &'static str, inside: Action) -> Self {
        Self { opening_key, inside, aims: false }
    }

    pub const fn aiming(self) -> Self {
        Self { aims: true, ..self }
    }
}

/// What the tester is doing as a menu opens.
#[derive(Clone, Copy)]
enum Approach {
    JustStopped,
    Idle,
    Walking,
    Turning,
    FacingBlank,
    /// The tester has not played since the last menu.
    Reopening,
}

const APPROACHES: [Approach; 8] = {
    use Approach::*;
    [JustStopped, JustStopped, Idle, Walking, Turning, Turning, FacingBlank, Reopening]
};
const IDLE_SECONDS: Range<f64> = 1.5..4.0;

/// Plays, with `count` visits to menus. It starts and ends in the world.
pub fn visit_menus(
    controls: Controls,
    repertoire: &'static Repertoire,
    count: usize,
) -> Result<()> {
    let mut tester = Tester { controls, repertoire, pitch: 0.0 };
    let visits = tester.shuffled(repertoire.visits, count);
    let approaches = tester.shuffled(&APPROACHES, count);
    tester.turn()?;
    for (visit, approach) in visits.into_iter().zip(approaches) {
        tester.visit(visit, approach)?;
    }
    tester.roam()
}

/// Closes the menu almost at once.
pub fn glance(controls: &mut Controls, closing_key: &str) -> Result<()> {
    controls.pause(0.3..0.5);
    controls.tap(closing_key)
}

pub fn leave_untouched(controls: &mut Controls, closing_key: &str) -> Result<()> {
    controls.pause(1.0..3.0);
    controls.tap(closing_key)
}

struct Tester<'a> {
    controls: Controls<'a>,
    repertoire: &'static Repertoire,
    /// The degrees below the horizon are tracked, so that the hand's wobble never adds up.
    pitch: f64,
}

impl Tester<'_> {
    /// Draws as from shuffled decks, so that even a short film has most of the kinds.
    fn shuffled<T: Copy>(&mut self, kinds: &[T], count: usize) -> Vec<T> {
        let decks = std::iter::repeat_with(|| {
            let mut deck = kinds.to_vec();
            deck.shuffle(&mut self.controls.random);
            deck
        });
        decks.flatten().take(count).collect()
    }

    fn visit(&mut self, visit: Visit, approach: Approach) -> Result<()> {
        if !matches!(approach, Approach::Reopening) {
            self.roam()?;
        }
        self.open(visit, approach)?;
        (visit.inside)(&mut self.controls)?;
        // Some play on at once, and some first take their bearings.
        let bearings = self.controls.choose(&[0.1, 0.3, 1.2]);
        self.controls.pause(0.05..bearings);
        if matches!(approach, Approach::FacingBlank) {
            (self.repertoire.face_world)(&mut self.controls)?;
        }
        Ok(())
    }

    fn open(&mut self, visit: Visit, approach: Approach) -> Result<()> {
        let controls = &mut self.controls;
        let key = visit.opening_key;
        match approach {
            Approach::Walking => {
                return controls.holding("KeyW", |controls| {
                    controls.pause(0.4..1.0);
                    controls.tap(key)?;
                    controls.pause(0.0..0.3);
                    Ok(())
                });
            }
            Approach::Turning if !visit.aims => {
                let turn = controls.signed_random(20.0..90.0) * self.repertoire.counts_per_degree;
                return controls.glide_and_tap(Some(key), [turn, 0.0], 0.5..0.9);
            }
            Approach::JustStopped | Approach::Turning => controls.pause(0.1..0.4),
            Approach::Idle => controls.pause(IDLE_SECONDS),
            Approach::Reopening => controls.pause(0.4..1.2),
            Approach::FacingBlank => {
                (self.repertoire.face_blank)(controls)?;
                controls.pause(0.2..1.0);
            }
        }
        controls.tap(key)
    }

    fn roam(&mut self) -> Result<()> {
        for _ in 0..self.controls.random.random_range(1..5) {
            match self.controls.random.random_range(0..16) {
                0..4 => self.turn()?,
                4..9 => self.walk()?,
                9..11 => self.controls.pause(IDLE_SECONDS),
                11 => self.stare()?,
                _ => self.controls.choose(self.repertoire.activities)(&mut self.controls)?,
            }
        }
        Ok(())
    }

    /// Turns at any speed, from careful aiming to a flick.
    fn turn(&mut self) -> Result<()> {
        match self.controls.random.random_range(0..4) {
            0 => self.look(1.0..6.0, 0.5..1.2),
            1 => self.look(15.0..60.0, 1.0..2.0),
            2 => self.look(40.0..120.0, 0.5..1.0),
            _ => self.look(60.0..180.0, 0.15..0.35),
        }
    }

    fn walk(&mut self) -> Result<()> {
        let key = self.controls.choose(&["KeyW", "KeyW", "KeyW", "KeyW", "KeyA", "KeyD", "KeyS"]);
        if self.controls.random.random_bool(0.3) {
            return self.controls.hold(key, 0.5..2.0);
        }
        self.controls.input.key(key, true)?;
        self.look(5.0..70.0, 0.8..1.8)?;
        self.controls.input.key(key, false)
    }

    fn stare(&mut self) -> Result<()> {
        (self.repertoire.face_blank)(&mut self.controls)?;
        self.look(3.0..25.0, 0.5..1.2)?;
        self.controls.pause(0.5..2.0);
        (self.repertoire.face_world)(&mut self.controls)
    }

    fn look(&mut self, degrees: Range<f64>, seconds: Range<f64>) -> Result<()> {
        let yaw = self.controls.signed_random(degrees);
        let wobble = self.controls.signed_random(0.0..0.2) * yaw;
        let pitch = (self.pitch + wobble).clamp(-10.0, 15.0);
        let turn = [yaw, pitch - std::mem::replace(&mut self.pitch, pitch)];
        self.controls
            .glide(turn.map(|degrees| degrees * self.repertoire.counts_per_degree), seconds)
    }
}
