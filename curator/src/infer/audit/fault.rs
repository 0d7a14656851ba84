//! The ways in which a log can fail to explain its pictures.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An `axis` is `mouse_dx`, `mouse_dy` or the name of a gamepad's axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AuditFault {
    WrongVideo,
    InvertedAxis {
        axis: String,
    },
    /// The log has `factor` times the motion that the model expects for the same pictures.
    OtherSensitivity {
        axis: String,
        factor: f64,
    },
    /// The pictures show what the key `shown` does elsewhere, while the key `logged` is down.
    OtherBinding {
        shown: String,
        logged: String,
    },
    NotLogged {
        control: String,
    },
    Unrelated {
        control: String,
    },
}

impl fmt::Display for AuditFault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::WrongVideo => write!(
                formatter,
                "the input has nothing to do with the picture; check that the log belongs to this \
                 video, and that both begin together"
            ),
            Self::InvertedAxis { axis } => write!(
                formatter,
                "{axis} moves the picture the opposite way; check the game's setting that inverts it"
            ),
            Self::OtherSensitivity { axis, factor } => write!(
                formatter,
                "{axis} is {factor:.2} times what the picture suggests; check the sensitivity, the \
                 mouse's resolution and the field of view"
            ),
            Self::OtherBinding { shown, logged } => write!(
                formatter,
                "{logged} does what {shown} does in other recordings; check the game's bindings"
            ),
            Self::NotLogged { control } => write!(
                formatter,
                "the picture shows the effect of {control}, and the log has none; check that the \
                 tester's device was recorded, and whether they use other controls"
            ),
            Self::Unrelated { control } => write!(
                formatter,
                "the log of {control} does not match the picture; check what the tester bound it to"
            ),
        }
    }
}
