//! Turns a decoded path into labels, each with the sources that support it.

use playtrace_schemas::Mode;

use super::{
    emissions::{Emissions, ModeSource, SOURCE_NAMES},
    observations::Observations,
    params::Params,
};
use crate::features::runs::runs;

/// A source is named in a span's labels if its emissions favour the span's mode by this much.
const MIN_SUPPORT: f32 = 1.0;

#[derive(Clone, Copy)]
pub struct CueLabel {
    pub mode: Mode,
    /// This set has a bit for each [`ModeSource`].
    sources: u8,
}

impl CueLabel {
    /// Returns whether the label follows a cursor that the game shows only in its menus.
    pub fn is_by_cursor(&self) -> bool {
        self.sources & ModeSource::Cursor.bit() != 0
    }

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
) -> Vec<Option<CueLabel>> {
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
            let logged = row.signals.cursor_visible.filter(|_| params.trusts_cursor);
            let agrees = |visible| logged.is_some() && visible == Some(mode == Mode::Gui);
            let is_blip = episode.is_cursor_blip[step];
            let sources = match (agrees(episode.cursor[step]), agrees(logged)) {
                (true, true) => Cursor.bit(),
                (true, false) if is_blip => Cursor.bit() | Debounce.bit(),
                (true, false) => Cursor.bit() | Picture.bit(),
                (false, _) if support != 0 => support,
                (false, _) if row.motion.is_some() => Picture.bit(),
                (false, _) => Cursor.bit(),
            };
            let has_evidence = row.motion.is_some() || row.signals.cursor_visible.is_some();
            let label = CueLabel { mode, sources };
            labels.push(has_evidence.then_some(label));
        }
    }
    labels
}
