//! The protocol between the studio and a world model: one line of JSON each way, on the standard
//! streams of `playtrace dream RUN`. It is private to those two, and may change.

use serde::{Deserialize, Serialize};

use crate::{Rate, Size, protocol::policy::Input};

pub const COMMAND: &str = "dream";

#[derive(Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "lowercase")]
pub enum Question {
    About,
    /// Asks for the frames of a held-out clip.
    Clip {
        index: usize,
    },
    /// Asks for the tokens of these frames.
    See {
        frames: Vec<Frame>,
    },
    Next(Next),
}

#[derive(Serialize, Deserialize)]
pub struct About {
    pub model: String,
    pub step: u64,
    /// A hash of the tokenizer. Tokens from another tokenizer mean nothing to this model.
    pub tokenizer: String,
    pub size: Size,
    pub context: usize,
    pub rate: Rate,
    /// The number of steps between two frames.
    pub stride: usize,
    pub temperature: f64,
    pub keys: Vec<String>,
    pub axes: Vec<String>,
    /// The mouse counts in one frame of a typical turn, or 0 if the mouse does not turn the camera.
    pub turn: f32,
    pub clips: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    #[serde(default, with = "in_base64")]
    pub rgb: Vec<u8>,
    #[serde(default)]
    pub tokens: Vec<i64>,
    /// The input that led to this frame, with all the motion since the frame before.
    pub input: Input,
}

#[derive(Serialize, Deserialize)]
pub struct Next {
    pub frames: Vec<Frame>,
    /// Without an input, the model chooses one.
    pub input: Option<Input>,
    pub temperature: f64,
    pub seed: u64,
}

pub(super) mod in_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(Error::custom)
    }
}
