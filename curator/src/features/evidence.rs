//! The `evidence` table: each step as its source gave it, with what the system and the pixels
//! said of it. Labels are made from this alone.

use arrow_schema::{
    DataType::{Binary, Boolean, Float32, Int64, Struct, UInt64},
    Field,
};
use playtrace_schemas::corpus::{Step, Table, optional, required};
use serde::{Deserialize, Serialize};

use crate::{
    features::{descriptor::FrameDescriptor, motion::MotionFeatures},
    timeline::Signals,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The step has no `episode_id`. An episode starts wherever its `step` is 0.
    pub step: Step,
    pub signals: Signals,
    /// This is `None` for a step with no picture.
    #[serde(rename = "sight")]
    pub motion: Option<MotionFeatures>,
    /// A descriptor is stored only now and then, and stands for the pictures until the next.
    #[serde(rename = "look")]
    pub descriptor: Option<FrameDescriptor>,
    /// Copies of a step have signatures that differ in few bits.
    pub signature: u64,
}

impl Table for Evidence {
    fn fields() -> Vec<Field> {
        let signals = vec![
            optional("cursor_visible", Boolean),
            required("cursor_since_ns", Int64),
            optional("confined", Boolean),
            optional("pointer_x", Float32),
            optional("pointer_y", Float32),
            optional("window_width", Int64),
            optional("window_height", Int64),
            optional("motion_scale", Float32),
        ];
        let measures = ["shift_x", "shift_y", "change", "changed", "novel", "detail", "lighting"];
        let mut motion = measures.map(|name| required(name, Float32)).to_vec();
        motion.extend(["slid", "black"].map(|name| required(name, Boolean)));
        vec![
            required("step", Struct(Step::fields().into())),
            required("signals", Struct(signals.into())),
            optional("sight", Struct(motion.into())),
            optional("look", Binary),
            required("signature", UInt64),
        ]
    }
}
