//! What the studio and a world model say to each other: a line of JSON each way, on the standard
//! streams of `playtrace dream RUN`. It is theirs alone, and may change.

use serde::{Deserialize, Serialize};

use crate::{Rate, protocol::policy::Input};

pub const COMMAND: &str = "dream";

#[derive(Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "lowercase")]
pub enum Question {
    About,
    /// The frames of a held-out clip.
    Clip {
        index: usize,
    },
    /// These frames, with their tokens.
    See {
        frames: Vec<Frame>,
    },
    Next(Next),
}

#[derive(Serialize, Deserialize)]
pub struct About {
    pub model: String,
    pub step: u64,
    /// A hash. Another's tokens mean nothing to it.
    pub tokenizer: String,
    pub side: u32,
    pub context: usize,
    pub rate: Rate,
    /// The steps of a frame.
    pub stride: usize,
    pub temperature: f64,
    pub keys: Vec<String>,
    pub axes: Vec<String>,
    /// The mouse's counts in a frame of a middling turn, or 0 if it is not the mouse that turns.
    pub turn: f32,
    pub clips: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    #[serde(default, with = "in_base64")]
    pub rgb: Vec<u8>,
    #[serde(default)]
    pub tokens: Vec<i64>,
    /// What led to it from the frame before, with all the motion between the two.
    pub input: Input,
}

#[derive(Serialize, Deserialize)]
pub struct Next {
    pub frames: Vec<Frame>,
    /// With none, the model chooses.
    pub input: Option<Input>,
    pub temperature: f64,
    pub seed: u64,
}

mod in_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(Error::custom)
    }
}
