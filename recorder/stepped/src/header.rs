//! What an engine says of its whole recording.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use playtrace_media::Encoder;
use playtrace_schemas::{Rate, corpus::Split, recording::Manifest};

pub struct Header {
    pub rate: Rate,
    pub game: String,
    pub tester: Option<String>,
    pub task: Option<String>,
    /// Degrees of camera turn for one count of the mouse.
    pub sensitivity: Option<f64>,
    /// The names of the values of the game's state.
    pub state: Vec<String>,
    /// The split that the recording must fall in. Its id decides that, and is otherwise left to chance.
    pub split: Option<Split>,
}

impl Header {
    pub(crate) fn manifest(self) -> Result<Manifest> {
        let Self { rate, game, tester, task, sensitivity, state, split } = self;
        ensure!(
            sensitivity.is_none_or(|degrees| degrees.is_finite() && degrees > 0.0),
            "sensitivity is degrees for one count; give a number above 0"
        );
        if let Some((_, name)) = (0..).zip(&state).find(|(at, name)| state[..*at].contains(name)) {
            anyhow::bail!("state has {name:?} twice; name each slot once");
        }
        let mut ids = std::iter::repeat_with(|| uuid::Uuid::new_v4().to_string());
        let id = ids.find(|id| split.is_none_or(|split| Split::from_id(id) == split));
        let id = id.expect("the ids never run out");
        Ok(Manifest {
            id,
            game,
            game_build: None,
            tester,
            task,
            consent_version: None,
            keyboard_layout: None,
            sensitivity,
            devices: Vec::new(),
            backend: "engine".into(),
            capture: None,
            raw_motion: true,
            mouse_batch_ms: None,
            encoder: Encoder::Software.name().into(),
            fps: rate,
            size: None,
            start_ns: 0,
            start_unix_ns: SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as i64,
            recorder_version: env!("CARGO_PKG_VERSION").into(),
            stepped: true,
            state_slots: state,
            chats: Vec::new(),
            masks: Vec::new(),
            played_by_model: false,
            audio: false,
        })
    }
}
