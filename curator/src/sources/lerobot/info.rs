//! Reads `meta/info.json`: a data set's version, rate, features and the templates of its paths.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use indexmap::IndexMap;
use playtrace_schemas::{Rate, text};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::sources::support::paths::resolve_inside;

pub const INFO: &str = "meta/info.json";
/// A time beyond this, eleven days, cannot lie within an episode or a video.
pub const MAX_SECONDS: f64 = 1e6;
const MAX_ELEMENTS: usize = 4096;

/// Resolves a `name` that the data set in `folder` mentions.
pub fn file_in(folder: &Path, name: &str) -> Result<PathBuf> {
    resolve_inside(folder, &folder.join(INFO), name)
}

/// Fills in fields such as `{video_key}` and `{episode_index:06d}`.
pub fn fill_template(template: &str, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut parts = template.split('{');
    let mut path = parts.next()?.to_owned();
    for part in parts {
        let (field, rest) = part.split_once('}')?;
        let (name, format) = field.split_once(':').unwrap_or((field, ""));
        let width = usize::from(format.trim_end_matches('d').parse::<u8>().unwrap_or(0));
        path += &format!("{:0>width$}{rest}", value_of(name)?);
    }
    Some(path)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    V2,
    V3,
}

impl Version {
    pub fn tasks_file(self) -> &'static str {
        match self {
            Self::V2 => "meta/tasks.jsonl",
            Self::V3 => "meta/tasks.parquet",
        }
    }
}

#[derive(Deserialize)]
pub struct Info {
    codebase_version: String,
    pub robot_type: Option<String>,
    pub fps: f64,
    pub chunks_size: Option<u64>,
    pub data_path: String,
    pub video_path: Option<String>,
    /// The features keep the order of the file.
    pub features: IndexMap<String, Feature>,
    /// Only the GameWAM authors' Minecraft sets have this schema.
    #[serde(default)]
    pub minecraft_state_schema: Value,
}

impl Info {
    pub fn read(folder: &Path) -> Result<Self> {
        serde_json::from_str(&text::read(&folder.join(INFO))?)
            .with_context(|| format!("its {INFO} is damaged, or is not LeRobot's; fetch it again"))
    }

    pub fn version(&self) -> Result<Version> {
        match self.codebase_version.trim_start_matches('v').split('.').next() {
            Some("2") => Ok(Version::V2),
            Some("3") => Ok(Version::V3),
            _ => bail!(
                "its {INFO} says that it is LeRobot {}; convert it to v2.1 or v3.0",
                self.codebase_version
            ),
        }
    }

    /// Returns the whole rate that is nearest to the declared one.
    pub fn rate(&self) -> Result<Rate> {
        Rate::try_from(self.fps.round() as i64).map_err(|_| {
            anyhow!("its {INFO} has an fps of {}; convert it to a rate from 1 to 240", self.fps)
        })
    }

    /// Describes the data set for each episode's id, so the text must never change.
    pub fn kind(&self) -> String {
        let robot_type = self.robot_type.as_deref().unwrap_or_default();
        format!("{} {robot_type} {}", self.codebase_version, self.fps)
    }
}

#[derive(Deserialize)]
pub struct Feature {
    pub dtype: String,
    #[serde(default)]
    pub shape: Vec<usize>,
    names: Option<Names>,
    #[serde(default)]
    info: Value,
    /// Version 2.0 has a video's `info` under this name.
    #[serde(default)]
    video_info: Value,
}

/// The forms in which writers give the names of a feature's elements.
#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    One(String),
    List(Vec<Names>),
    /// Each name's index in the vector.
    Indexed(IndexMap<String, usize>),
    /// Groups of names, each under a heading such as `motors`.
    Headed(IndexMap<String, Names>),
    Other(IgnoredAny),
}

pub struct ElementName<'a> {
    pub heading: Option<&'a str>,
    pub name: &'a str,
}

impl Names {
    fn flattened<'a>(&'a self, heading: Option<&'a str>) -> Vec<ElementName<'a>> {
        match self {
            Self::One(name) => vec![ElementName { heading, name }],
            Self::List(groups) => {
                groups.iter().flat_map(|group| group.flattened(heading)).collect()
            }
            Self::Indexed(indices) => {
                let mut in_order = Vec::from_iter(indices);
                in_order.sort_by_key(|(_, index)| **index);
                in_order.into_iter().map(|(name, _)| ElementName { heading, name }).collect()
            }
            Self::Headed(groups) => {
                groups.iter().flat_map(|(heading, group)| group.flattened(Some(heading))).collect()
            }
            Self::Other(_) => Vec::new(),
        }
    }
}

impl Feature {
    pub fn is_numeric(&self) -> bool {
        ["float", "int", "uint", "bool"].iter().any(|kind| self.dtype.starts_with(kind))
    }

    /// Counts the numbers in one row of the feature.
    pub fn elements(&self) -> usize {
        match self.shape[..] {
            [] => self.names().len().max(1),
            _ => self.shape.iter().copied().fold(1, usize::saturating_mul).min(MAX_ELEMENTS),
        }
    }

    /// Lists the declared names, which may be more or fewer than the elements.
    pub fn names(&self) -> Vec<ElementName<'_>> {
        self.names.as_ref().map(|names| names.flattened(None)).unwrap_or_default()
    }

    /// Looks up a fact about a camera, such as `pix_fmt`, wherever a release has put it.
    pub fn video_fact(&self, name: &str) -> Option<&Value> {
        let keys = [name.to_owned(), format!("video.{name}")];
        let tables = [&self.info, &self.video_info];
        tables.into_iter().find_map(|facts| keys.iter().find_map(|key| facts.get(key)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_flattened_in_the_order_of_the_file() {
        let forms = [
            r#"["z", "y", "x"]"#,
            r#"[["z", "y", "x"]]"#,
            r#"[["z"], ["y", "x"]]"#,
            r#"{"motors": ["z", "y", "x"]}"#,
            r#"{"mouse": ["z", "y"], "keys": {"left hand": ["x"]}}"#,
            r#"{"x": 2, "z": 0, "y": 1}"#,
        ];
        for names in forms {
            let json = format!(r#"{{"dtype": "float32", "shape": [3], "names": {names}}}"#);
            let feature: Feature = serde_json::from_str(&json).unwrap();
            let flattened = Vec::from_iter(feature.names().iter().map(|element| element.name));
            assert_eq!(flattened, ["z", "y", "x"], "{names}");
        }
    }
}
