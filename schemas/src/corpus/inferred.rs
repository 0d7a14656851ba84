//! What `corpus.json` says of the work that `label` did on a recording.

use serde::{Deserialize, Serialize};

use super::{Entry, LiveFile};
use crate::recording::PAD_AXES;

/// The input that a model inferred for a recording's steps that have no log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InferredInput {
    /// The model's answers, from which the tables are filled. A subset's entry has no such file,
    /// since its tables are never filled again.
    pub file: Option<LiveFile>,
    pub model: InputModel,
    /// A hash of the model and of the footage that it saw.
    pub digest: String,
    /// The number of steps that have the inferred input in the tables.
    pub steps: u64,
    /// The mean `input_confidence` of those steps, or 0 if there are none.
    pub mean_confidence: f64,
    /// Whether the entry's `pad_slots` came from the model, because the source has no gamepad.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_pad_slots: bool,
}

/// An inverse dynamics model, as far as a corpus must know it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputModel {
    /// This text changes whenever the model's weights do.
    pub version: String,
    /// The name of the run's folder, without the path to it.
    pub run: String,
    /// Each answer depends on this many pictures on either side of its step.
    pub context: u32,
    /// Whether the model knows any axis or button of a gamepad.
    pub has_pad: bool,
    /// The names of the gamepad's axes in the model's answers.
    pub pad_axes: Vec<String>,
}

/// Whether a recording's logged input explains its pictures, in a model's view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputAudit {
    /// A hash of the model, and of the footage and the log that it compared.
    pub digest: String,
    /// The findings, in a layout that is internal to the curator.
    pub result: serde_json::Value,
}

impl Entry {
    /// Replaces or removes the inferred input, along with any gamepad slots that it needs. The
    /// entry's tables must then be made again.
    pub fn set_inferred_input(&mut self, mut inferred: Option<InferredInput>) {
        if self.inferred_input.as_ref().is_some_and(|old| old.adds_pad_slots) {
            self.pad_slots.clear();
        }
        if let Some(InferredInput { model, adds_pad_slots, .. }) = &mut inferred {
            *adds_pad_slots = model.has_pad && self.pad_slots.is_empty();
            // A model knows only the axes that moved, and logged recordings have them all.
            let is_standard = model.pad_axes.iter().all(|axis| PAD_AXES.contains(&axis.as_str()));
            match (*adds_pad_slots, is_standard) {
                (true, true) => self.pad_slots = PAD_AXES.map(String::from).into(),
                (true, false) => self.pad_slots.clone_from(&model.pad_axes),
                (false, _) => {}
            }
        }
        self.inferred_input = inferred;
    }

    pub fn inferred_file(&self) -> Option<&LiveFile> {
        self.inferred_input.as_ref()?.file.as_ref()
    }
}
