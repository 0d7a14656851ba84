//! A made-up game with a world to turn in, for tests that must know the truth to the step.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use playtrace_media::{Encoder, Picture, VideoWriter, arrow_cursor};
use playtrace_schemas::{
    MILLISECOND_NS, Mode, Size,
    recording::{self, Event, EventKind, EventWriter, FrameStatus, Manifest, PAD_BUTTONS},
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::recording_manifest;

const SIDE: usize = 112;
const SIZE: Size = Size::new(SIDE as u32, SIDE as u32);
const WORLD_WIDTH: usize = 4096;
const CELL: usize = 8;
const FASTEST_COUNTS: f64 = 40.0;
const PIXELS_PER_COUNT: f64 = 0.2;
const RIGHT_STICK_X: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Act {
    Turn,
    Stand,
    /// A panel that the menu key opens and closes, and in which the player moves the pointer.
    Menu,
    /// A panel that comes and goes by itself, while the player does nothing.
    Notice,
    /// The player turns, and the picture does not.
    Freeze,
    Black,
    Load,
}

#[derive(Clone)]
pub struct Panorama {
    pub manifest: Manifest,
    pub seed: u64,
    /// Each act, and its length in steps of 50 ms.
    pub script: Vec<(Act, usize)>,
    /// With a button of a pad, the right stick does the turning.
    pub menu_key: &'static str,
    pub shows_cursor: bool,
    /// The world is drawn anew once in so many steps.
    pub frame_steps: usize,
    /// How much earlier than it should be all else is logged than the frames: at the start and end.
    pub lag_ms: [i64; 2],
    /// More keys that are tapped, each with its step. The game ignores them.
    pub taps: Vec<(usize, String)>,
}

impl Panorama {
    pub fn new(id: &str, seed: u64, script: &[(Act, usize)]) -> Self {
        let (manifest, script) = (recording_manifest(id), script.into());
        Self {
            manifest,
            seed,
            script,
            menu_key: "Escape",
            shows_cursor: false,
            frame_steps: 1,
            lag_ms: [0; 2],
            taps: Vec::new(),
        }
    }

    /// Taps the keys named in `codes`, which spaces separate, one in every fourth step.
    pub fn typing(mut self, first_step: usize, codes: &str) -> Self {
        self.taps.extend((first_step..).step_by(4).zip(codes.split(' ').map(String::from)));
        self
    }

    pub fn acts(&self) -> Vec<Act> {
        self.script.iter().flat_map(|&(act, steps)| vec![act; steps]).collect()
    }

    pub fn modes(&self) -> Vec<Option<Mode>> {
        self.acts()
            .iter()
            .map(|act| Some(Mode::gui_if(matches!(act, Act::Menu | Act::Notice))))
            .collect()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let (manifest, acts, mut random) =
            (&self.manifest, self.acts(), StdRng::seed_from_u64(self.seed));
        recording::create(folder, manifest)?;
        let mut video = VideoWriter::for_recording(
            &recording::video_segment(folder, 0),
            SIZE,
            manifest.fps,
            Encoder::Software,
        )?;
        let world: Vec<f64> = (0..WORLD_WIDTH / CELL * (SIDE / CELL + 1))
            .map(|_| random.random_range(30.0..200.0))
            .collect();
        let at = |step: usize| manifest.start_ns + manifest.fps.start_ns(step as i64);
        let opening = [
            EventKind::Focus(true),
            EventKind::Geometry { x: 0, y: 0, size: SIZE },
            EventKind::Cursor(None),
        ];
        let mut events = Vec::from(opening.map(|what| Event::at(at(0), what)));
        let (mut heading, mut drawn_heading, mut counts) = (0.0, 0.0, 0.0_f64);
        for (step, &act) in acts.iter().enumerate() {
            drawn_heading = if step % self.frame_steps == 0 { heading } else { drawn_heading };
            video.write(
                &picture(&world, drawn_heading, act),
                manifest.video_ms(at(step)),
                false,
            )?;
            events.push(Event::at(at(step), EventKind::Frame(FrameStatus::Kept)));
            let next = acts.get(step + 1).copied().unwrap_or(act);
            let drawn = random.random_range(-FASTEST_COUNTS..FASTEST_COUNTS);
            counts = if matches!(act, Act::Turn | Act::Menu | Act::Freeze) {
                (0.6 * counts + drawn).clamp(-FASTEST_COUNTS, FASTEST_COUNTS).round()
            } else {
                0.0
            };
            heading += if act == Act::Turn && next != Act::Freeze {
                counts * PIXELS_PER_COUNT
            } else {
                0.0
            };
            let lag_ms = self.lag_ms[0]
                + (self.lag_ms[1] - self.lag_ms[0]) * step as i64 / acts.len() as i64;
            let toggle = ((act == Act::Menu) != (next == Act::Menu)).then_some(next == Act::Menu);
            let input = self.input(counts, toggle).into_iter();
            let input = input.map(|(after_ms, what)| {
                Event::at(at(step) + (after_ms - lag_ms) * MILLISECOND_NS, what)
            });
            events.extend(input.filter(|event| (at(0)..at(acts.len())).contains(&event.t_ns)));
        }
        for (step, code) in &self.taps {
            events.extend([(10, true), (40, false)].map(|(after_ms, down)| {
                let key = EventKind::Key { code: code.clone(), down };
                Event::at(at(*step) + after_ms * MILLISECOND_NS, key)
            }));
        }
        events.push(Event::at(at(acts.len()), EventKind::Stop));
        events.sort_by_key(|event| event.t_ns);
        let mut log = EventWriter::create(&recording::event_file(folder, 0))?;
        events.iter().for_each(|event| log.push(event));
        video.finish().and(log.finish())
    }

    /// Each with its milliseconds into the step. A `toggle` says whether the menu opens.
    fn input(&self, counts: f64, toggle: Option<bool>) -> Vec<(i64, EventKind)> {
        let (code, has_pad) = (String::from(self.menu_key), PAD_BUTTONS.contains(&self.menu_key));
        let mut input = match has_pad {
            true => {
                vec![(
                    0,
                    EventKind::PadAxis { slot: RIGHT_STICK_X, value: counts / FASTEST_COUNTS },
                )]
            }
            false => (0..5)
                .map(|fifth| (5 + 10 * fifth, EventKind::Motion { dx: counts / 5.0, dy: 0.0 }))
                .collect(),
        };
        if let Some(opens) = toggle {
            let press = |down| {
                if has_pad {
                    EventKind::PadButton { code: code.clone(), down }
                } else {
                    EventKind::Key { code: code.clone(), down }
                }
            };
            input.extend([(10, press(true)), (40, press(false))]);
            input.extend(
                self.shows_cursor
                    .then(|| (15, EventKind::Cursor(opens.then(|| Arc::new(arrow_cursor()))))),
            );
        }
        input
    }
}

fn picture(world: &[f64], heading: f64, act: Act) -> Picture {
    let columns = WORLD_WIDTH / CELL;
    let scenery = |x: usize, y: usize| {
        let (across, down) = (
            (x as f64 + heading).rem_euclid(WORLD_WIDTH as f64) / CELL as f64,
            y as f64 / CELL as f64,
        );
        let corner = |right: usize, below: usize| {
            world[(down as usize + below) * columns + (across as usize + right) % columns]
        };
        let row = |below| corner(0, below) + (corner(1, below) - corner(0, below)) * across.fract();
        (row(0) + (row(1) - row(0)) * down.fract()) as u8
    };
    let pixel = |index: usize| {
        let (x, y) = (index % SIDE, index / SIDE);
        let in_panel = (28..84).contains(&x) && (32..80).contains(&y);
        let ink = if y % 12 < 3 && x % 5 < 3 { 20 } else { 235 };
        match act {
            Act::Menu if in_panel => [ink, ink, ink],
            Act::Notice if in_panel => [ink, ink / 2, 0],
            Act::Black => [0; 3],
            Act::Load => [40, 40, if (54..58).contains(&y) { 255 } else { 120 }],
            _ => [scenery(x, y); 3],
        }
    };
    Picture::from_rgb(&(0..SIDE * SIDE).flat_map(pixel).collect::<Vec<_>>(), SIZE)
}
