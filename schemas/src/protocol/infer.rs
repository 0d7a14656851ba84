//! The protocol between `label` and an inverse dynamics model: lines of JSON, on the standard
//! streams of `playtrace infer RUN`. It is private to those two, and may change.

use serde::{Deserialize, Serialize};

use super::{dream::in_base64, policy::Input};
use crate::{PerMode, Rate, Size};

pub const COMMAND: &str = "infer";

/// The pictures of consecutive steps of one episode, as rows of RGB at [`About::size`].
#[derive(Serialize, Deserialize)]
pub struct Request {
    #[serde(with = "in_base64")]
    pub pictures: Vec<u8>,
}

/// The model begins with any notes and then `About`, and answers each request with `Steps`. If it
/// fails, it says why on stderr and ends.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reply {
    Note(String),
    About(About),
    /// For each picture, the input that followed it if the step is gameplay, and if it is GUI. A
    /// mode that the model has not learned is `None`.
    Steps(Vec<PerMode<Option<Inference>>>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct About {
    /// This text changes whenever the model's weights do.
    pub version: String,
    pub rate: Rate,
    pub size: Size,
    /// A step's answer depends on this many pictures before its own, and as many after it. Requests
    /// that overlap by so much therefore give the same answers as one long request.
    pub context: usize,
    /// The games that the model learned from, in lower case. An unnamed game is not listed.
    pub games: Vec<String>,
    /// Every key, button and wheel direction that the model knows.
    pub keys: Vec<String>,
    /// The gamepad's axes, in the order of [`Input::axes`].
    pub pad_axes: Vec<String>,
}

/// What the model makes of one step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inference {
    pub input: Input,
    /// The model's estimate of the chance that every key, and the direction of every axis, is right.
    pub confidence: f32,
    /// The chance that each of [`About::keys`] is down.
    pub key_chances: Vec<f32>,
    /// The chance that each axis moved in the direction that `input` gives, or rested if `input`
    /// says so. The mouse's two axes come first, and then [`About::pad_axes`].
    pub direction_chances: Vec<f32>,
}
