//! A tester who plays in many ways, and goes in and out of menus in many ways, in any game.

use std::ops::Range;

use anyhow::Result;
use rand::{RngExt, seq::SliceRandom};

use super::Hands;

pub type Act = fn(&mut Hands) -> Result<()>;

/// What a tester knows of one game.
pub struct Habits {
    pub counts_per_degree: f64,
    /// What it does besides walking, turning and standing.
    pub pastimes: &'static [Act],
    /// Turns to a view with little in it, such as a wall or the sky, and back from it.
    pub face_blank: Act,
    pub face_world: Act,
    pub visits: &'static [Visit],
}

/// One stay in a menu.
#[derive(Clone, Copy)]
pub struct Visit {
    pub opening_key: &'static str,
    /// Ends with the menu closed.
    pub stay: Act,
    /// It aims blind, so the mouse must be still as the menu opens.
    pub aims: bool,
}

impl Visit {
    pub const fn new(opening_key: &'static str, stay: Act) -> Self {
        Self { opening_key, stay, aims: false }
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
    /// With no play since the last menu.
    Reopening,
}

const APPROACHES: [Approach; 8] = {
    use Approach::*;
    [JustStopped, JustStopped, Idle, Walking, Turning, Turning, FacingBlank, Reopening]
};
const IDLE_SECONDS: Range<f64> = 1.5..4.0;

/// Plays, with `count` visits to menus. It starts and ends in the world.
pub fn visit_menus(hands: Hands, habits: &'static Habits, count: usize) -> Result<()> {
    let mut tester = Tester { hands, habits, pitch: 0.0 };
    let visits = tester.deal(habits.visits, count);
    let approaches = tester.deal(&APPROACHES, count);
    tester.turn()?;
    for (visit, approach) in visits.into_iter().zip(approaches) {
        tester.visit(visit, approach)?;
    }
    tester.roam()
}

/// A stay that is over almost at once.
pub fn glance(hands: &mut Hands, closing_key: &str) -> Result<()> {
    hands.pause(0.3..0.5);
    hands.tap(closing_key)
}

pub fn leave_untouched(hands: &mut Hands, closing_key: &str) -> Result<()> {
    hands.pause(1.0..3.0);
    hands.tap(closing_key)
}

struct Tester<'a> {
    hands: Hands<'a>,
    habits: &'static Habits,
    /// Degrees below the horizon, so that the hand's wobble never adds up.
    pitch: f64,
}

impl Tester<'_> {
    /// As from shuffled decks, so that even a short film has most kinds.
    fn deal<T: Copy>(&mut self, kinds: &[T], count: usize) -> Vec<T> {
        let decks = std::iter::repeat_with(|| {
            let mut deck = kinds.to_vec();
            deck.shuffle(&mut self.hands.random);
            deck
        });
        decks.flatten().take(count).collect()
    }

    fn visit(&mut self, visit: Visit, approach: Approach) -> Result<()> {
        if !matches!(approach, Approach::Reopening) {
            self.roam()?;
        }
        self.open(visit, approach)?;
        (visit.stay)(&mut self.hands)?;
        // Some play on at once, and some first take their bearings.
        let bearings = self.hands.any(&[0.1, 0.3, 1.2]);
        self.hands.pause(0.05..bearings);
        if matches!(approach, Approach::FacingBlank) {
            (self.habits.face_world)(&mut self.hands)?;
        }
        Ok(())
    }

    fn open(&mut self, visit: Visit, approach: Approach) -> Result<()> {
        let (hands, key) = (&mut self.hands, visit.opening_key);
        match approach {
            Approach::Walking => {
                return hands.holding("KeyW", |hands| {
                    hands.pause(0.4..1.0);
                    hands.tap(key)?;
                    hands.pause(0.0..0.3);
                    Ok(())
                });
            }
            Approach::Turning if !visit.aims => {
                let turn = hands.either_way(20.0..90.0) * self.habits.counts_per_degree;
                return hands.glide_tapping(Some(key), [turn, 0.0], 0.5..0.9);
            }
            Approach::JustStopped | Approach::Turning => hands.pause(0.1..0.4),
            Approach::Idle => hands.pause(IDLE_SECONDS),
            Approach::Reopening => hands.pause(0.4..1.2),
            Approach::FacingBlank => {
                (self.habits.face_blank)(hands)?;
                hands.pause(0.2..1.0);
            }
        }
        hands.tap(key)
    }

    fn roam(&mut self) -> Result<()> {
        for _ in 0..self.hands.random.random_range(1..5) {
            match self.hands.random.random_range(0..16) {
                0..4 => self.turn()?,
                4..9 => self.walk()?,
                9..11 => self.hands.pause(IDLE_SECONDS),
                11 => self.stare()?,
                _ => self.hands.any(self.habits.pastimes)(&mut self.hands)?,
            }
        }
        Ok(())
    }

    /// Anything from careful aiming to a flick.
    fn turn(&mut self) -> Result<()> {
        match self.hands.random.random_range(0..4) {
            0 => self.look(1.0..6.0, 0.5..1.2),
            1 => self.look(15.0..60.0, 1.0..2.0),
            2 => self.look(40.0..120.0, 0.5..1.0),
            _ => self.look(60.0..180.0, 0.15..0.35),
        }
    }

    fn walk(&mut self) -> Result<()> {
        let key = self.hands.any(&["KeyW", "KeyW", "KeyW", "KeyW", "KeyA", "KeyD", "KeyS"]);
        if self.hands.random.random_bool(0.3) {
            return self.hands.hold(key, 0.5..2.0);
        }
        self.hands.input.key(key, true)?;
        self.look(5.0..70.0, 0.8..1.8)?;
        self.hands.input.key(key, false)
    }

    fn stare(&mut self) -> Result<()> {
        (self.habits.face_blank)(&mut self.hands)?;
        self.look(3.0..25.0, 0.5..1.2)?;
        self.hands.pause(0.5..2.0);
        (self.habits.face_world)(&mut self.hands)
    }

    fn look(&mut self, degrees: Range<f64>, seconds: Range<f64>) -> Result<()> {
        let yaw = self.hands.either_way(degrees);
        let wobble = self.hands.either_way(0.0..0.2) * yaw;
        let pitch = (self.pitch + wobble).clamp(-10.0, 15.0);
        let turn = [yaw, pitch - std::mem::replace(&mut self.pitch, pitch)];
        self.hands.glide(turn.map(|degrees| degrees * self.habits.counts_per_degree), seconds)
    }
}
