//! Chooses the family whose work is profiled.

use anyhow::Result;
use playtrace_schemas::run::Family;

use super::{wam, world};
use crate::profile::Profile;

/// Returns the profiles of a family's `preset`, each with the name of its work.
pub fn profile(family: Family, preset: &str) -> Result<Vec<(&'static str, Profile)>> {
    match family {
        Family::Wam => wam::profile::profile(preset),
        Family::Idm => anyhow::bail!("the inverse dynamics model has no profile of launches"),
        Family::Wham | Family::Whamm => world::profile::profile(family, preset),
    }
}
