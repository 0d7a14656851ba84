//! Turns a decoded path into labels, each with a confidence and the sources that support it.

use playtrace_schemas::Mode;

use super::{
    emissions::{Emissions, ModeSource, SOURCE_NAMES},
    observations::Observations,
    params::Params,
};
use crate::features::{runs::runs, statistics::sigmoid};

/// A margin this wide is more than one press of a menu key can give.
const CONFIDENT_MARGIN: f32 = 7.5;
/// A source is named in a span's labels if its emissions favour the span's mode by this much.
const MIN_SUPPORT: f32 = 1.0;

// These confidences rank steps for review. They are not calibrated probabilities.
const CURSOR_AGREES: f32 = 0.95;
const CURSOR_OUTSIDE: f32 = 0.6;
const AWAITING_PICTURE: f32 = 0.8;
const CURSOR_BLIP: f32 = 0.7;
const MAX_WITHOUT_CURSOR: f32 = 0.9;

#[derive(Clone, Copy)]
pub struct ModeLabel {
    pub mode: Mode,
    pub confidence: f32,
    /// This set has a bit for each [`ModeSource`].
    sources: u8,
    /// The picture was plainly moving in gameplay, or the cursor plainly showing in a GUI.
    pub is_evident: bool,
    pub is_confident: bool,
}

impl ModeLabel {
    /// Returns the value of the `mode_source` column, such as `keys+motion`.
    pub fn source(&self) -> String {
        let bits = (0..SOURCE_NAMES.len()).filter(|bit| self.sources >> bit & 1 == 1);
        bits.map(|bit| SOURCE_NAMES[bit]).collect::<Vec<_>>().join("+")
    }
}

pub fn label_episode(
    episode: &Observations,
    params: &Params,
    margins: &[f32],
    emissions: &Emissions,
) -> Vec<Option<ModeLabel>> {
    use ModeSource::{Cursor, Debounce, Keys, Picture};
    let is_gui = |step: usize| margins[step] > 0.0;
    let is_toggled = |step| episode.causes.get(step).is_some_and(|&keys| params.toggles(keys));
    let mut labels = Vec::with_capacity(margins.len());
    for span in runs(episode.steps(), is_gui) {
        let mode = Mode::gui_if(is_gui(span.start));
        let mut support = emissions.sources_favouring(mode, span.clone(), MIN_SUPPORT);
        if is_toggled(span.start) || is_toggled(span.end) {
            support |= Keys.bit();
        }
        for step in span {
            let row = &episode.rows[step];
            let margin = margins[step].abs();
            let logged = row.signals.cursor_visible.filter(|_| params.trusts_cursor);
            let agrees = |visible| logged.is_some() && visible == Some(mode == Mode::Gui);
            let is_blip = episode.is_cursor_blip[step];
            let (confidence, sources) = match (agrees(episode.cursor[step]), agrees(logged)) {
                (true, true) if row.cursor_is_outside => (CURSOR_OUTSIDE, Cursor.bit()),
                (true, true) => (CURSOR_AGREES, Cursor.bit()),
                (true, false) if is_blip => (CURSOR_BLIP, Cursor.bit() | Debounce.bit()),
                (true, false) => (AWAITING_PICTURE, Cursor.bit() | Picture.bit()),
                (false, _) => {
                    let fallback = if row.motion.is_some() { Picture } else { Cursor };
                    let sources = if support == 0 { fallback.bit() } else { support };
                    let confidence = (sigmoid(margin / 3.0) * 100.0).round() / 100.0;
                    (confidence.min(MAX_WITHOUT_CURSOR), sources)
                }
            };
            let by_cursor = confidence == CURSOR_AGREES;
            let is_evident = if mode == Mode::Gui { by_cursor } else { episode.is_moving[step] };
            let is_confident = is_evident || by_cursor || margin >= CONFIDENT_MARGIN;
            let has_evidence = row.motion.is_some() || row.signals.cursor_visible.is_some();
            let label = ModeLabel { mode, confidence, sources, is_evident, is_confident };
            labels.push(has_evidence.then_some(label));
        }
    }
    labels
}
