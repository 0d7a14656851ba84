//! Which of a data set's cameras gives the pictures.

use std::path::Path;

use anyhow::{Result, bail};

use super::{
    INFO,
    info::{Feature, Info},
    listing::filled,
};
use crate::sources::{discover::Remarks, name_list};

/// A camera is named by its whole key, or by what follows the key's last dot.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CameraChoice {
    /// Every data set must have it.
    pub required: Option<String>,
    /// Otherwise the first of these that a data set has is used.
    pub preferred: Vec<String>,
}

impl CameraChoice {
    /// Each once, the most wanted first.
    pub fn names(&self) -> Vec<String> {
        let others = self.preferred.iter().filter(|name| Some(*name) != self.required.as_ref());
        self.required.iter().chain(others).cloned().collect()
    }

    /// Returns the camera's key, or `None` if the data set has no video.
    pub(super) fn choose(
        &self,
        folder: &Path,
        info: &Info,
        remarks: &mut Remarks,
    ) -> Result<Option<String>> {
        let of_type = |dtype: &'static str| {
            info.features.iter().filter(move |(_, feature)| feature.dtype == dtype)
        };
        let mut videos: Vec<(&String, &Feature)> = of_type("video").collect();
        videos.sort_by_cached_key(|&(key, feature)| {
            (!is_colour(key, feature), !is_downloaded(folder, info, key), key)
        });
        let keys = || videos.iter().map(|&(key, _)| key);
        let find = |name: &String| {
            let ends_so = || keys().find(|key| key.rsplit('.').next() == Some(name));
            keys().find(|key| *key == name).or_else(ends_so)
        };
        if let Some(name) = self.required.as_ref().filter(|name| find(name).is_none()) {
            bail!(
                "its {INFO} has no video camera {name:?}; give --camera one of those that it has: {}",
                name_list(keys())
            );
        }
        let named = self.names().iter().find_map(find);
        let chosen = named.or(keys().next());
        let images = || of_type("image").map(|(key, _)| key);
        if images().next().is_some() {
            let text =
                format!("cameras that are stored as images are not read: {}", name_list(images()));
            if chosen.is_some() { remarks.note(text) } else { remarks.warn(text) }
        }
        let Some(chosen) = chosen else { return Ok(None) };
        if videos.len() > 1 {
            let others = name_list(keys().filter(|key| *key != chosen));
            remarks
                .note(format!("the pictures are from {chosen}; --camera chooses among {others}"));
        }
        if named.is_none() && !is_colour(chosen, &info.features[chosen]) {
            remarks.warn(format!("it has no colour video, so the pictures are from {chosen}"));
        }
        Ok(Some(chosen.clone()))
    }
}

/// People often fetch the videos of only one camera. Its first video tells.
fn is_downloaded(folder: &Path, info: &Info, key: &str) -> bool {
    let first = |field: &str| Some(if field == "video_key" { key.into() } else { "0".into() });
    let video = info.video_path.as_ref().and_then(|template| filled(template, first));
    video.is_some_and(|video| super::file_in(folder, &video).is_ok_and(|path| path.is_file()))
}

fn is_colour(key: &str, feature: &Feature) -> bool {
    const OTHER_KINDS: [&str; 6] = ["depth", "mask", "seg", "segmentation", "infrared", "ir"];
    let key = key.to_lowercase();
    let mut words = key.split(|letter: char| !letter.is_alphabetic());
    let pixel_format = feature.video_fact("pix_fmt").and_then(|format| format.as_str());
    !(words.any(|word| OTHER_KINDS.contains(&word))
        || feature.video_fact("is_depth_map").is_some_and(|is_depth| is_depth == true)
        || pixel_format.is_some_and(|format| format.starts_with("gray"))
        || feature.shape.contains(&1)
        || feature.shape.len() == 2)
}
