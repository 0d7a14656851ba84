//! Reads LeRobot data sets, v2.1 and v3. Each episode is a recording of its own.
//!
//! [`episodes`] reads what the data set says of itself. Nothing is found by its position: an
//! episode's rows by `episode_index`, a row's frame by `timestamp`, and its task by `task_index`.
//!
//! The `Debug` text of an `Episode`, the `Vectors` and the `Layout` is part of each input's stored
//! fingerprint. Renaming a type or a field within them makes `curate` encode every episode again.

mod episode;
pub mod gamewam;
mod info;
mod layout;
mod listing;
pub mod raw;
mod rows;
mod tables;
mod timing;
mod vectors;

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::{Result, bail, ensure};

use super::support::{id_from, name_list};
use crate::{diagnostics::Diagnostics, timeline::Input};
use episode::{DataSet, EpisodeInput};
pub use episode::{LEROBOT, TASK_EVENT};
pub use info::INFO;
use info::{Feature, Info, file_in, fill_template};
use layout::Layout;
use listing::Listing;
use rows::RowIndex;
use timing::NOTICEABLE_DRIFT;
use vectors::Vectors;

/// Opens the data set in `folder`, and returns an input for each of its episodes.
pub fn episodes(
    folder: &Path,
    cameras: &CameraChoice,
    remarks: &mut Diagnostics,
) -> Result<Vec<Arc<dyn Input>>> {
    let info = Info::read(folder)?;
    let rate = info.rate()?;
    if info.fps.fract() != 0.0 {
        let drift = rate.per_second() as f64 / info.fps - 1.0;
        let text = format!("it has {} rows a second, and each is a step at {rate} Hz", info.fps);
        if drift.abs() > NOTICEABLE_DRIFT {
            remarks.warn(format!("{text}, so its speed is off by {:.0}%", 100.0 * drift.abs()));
        } else {
            remarks.note(text);
        }
    }
    let camera = cameras.choose(folder, &info, remarks)?;
    let vectors = Vectors::find(&info, remarks)?;
    let layout = Layout::detect(&info, &vectors, remarks);
    let Listing { episodes, tasks, details, is_torn } =
        Listing::read(folder, &info, camera.as_deref(), remarks)?;
    ensure!(
        !episodes.is_empty() || remarks.has_failures(),
        "its meta folder lists no episodes; fetch it again"
    );
    let with_several_tasks = episodes.iter().filter(|episode| episode.tasks.len() > 1).count();
    if with_several_tasks > 0 {
        remarks.note(format!(
            "several tasks are listed for {with_several_tasks} of its episodes; each row has the task of \
             its task_index, and an episode is split where that changes"
        ));
    }
    let mut video_ends_ns = HashMap::<String, i64>::new();
    for episode in &episodes {
        let Some((video, to_ns)) = episode.video.as_ref().zip(episode.to_ns) else { continue };
        let end_ns = video_ends_ns.entry(video.clone()).or_default();
        *end_ns = to_ns.max(*end_ns);
    }
    let meaning = format!("{} {vectors:?} {layout:?}", info.kind());
    let set = Arc::new(DataSet {
        folder: folder.into(),
        row_index: RowIndex::scan(folder, &info, &episodes, remarks)?,
        layout_digest: id_from("layout", meaning.as_bytes()),
        torn_after: episodes.last().map(|episode| episode.index).filter(|_| is_torn),
        task_indices: tasks.iter().map(|(&index, task)| (task.clone(), index)).collect(),
        info,
        vectors,
        layout,
        tasks,
        details,
        video_ends_ns,
        videos: Mutex::default(),
    });
    let input = |episode| Arc::new(EpisodeInput { set: set.clone(), episode }) as Arc<dyn Input>;
    Ok(episodes.into_iter().map(input).collect())
}

/// Chooses the camera that gives the pictures. A name is a feature's key, or its last dotted part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CameraChoice {
    /// Every data set must have this camera.
    pub required: Option<String>,
    /// Otherwise the first of these that a data set has is used.
    pub preferred: Vec<String>,
}

impl CameraChoice {
    /// Lists each name once, the most wanted first.
    pub fn names(&self) -> Vec<String> {
        let others = self.preferred.iter().filter(|name| Some(*name) != self.required.as_ref());
        self.required.iter().chain(others).cloned().collect()
    }

    /// Returns the camera's key, or `None` if the data set has no video.
    fn choose(
        &self,
        folder: &Path,
        info: &Info,
        remarks: &mut Diagnostics,
    ) -> Result<Option<String>> {
        let with_dtype = |dtype: &'static str| {
            info.features.iter().filter(move |(_, feature)| feature.dtype == dtype)
        };
        let mut videos: Vec<(&String, &Feature)> = with_dtype("video").collect();
        videos.sort_by_cached_key(|&(key, feature)| {
            (!is_colour(key, feature), !is_downloaded(folder, info, key), key)
        });
        let keys = || videos.iter().map(|&(key, _)| key);
        let find = |name: &String| {
            let by_last_part = || keys().find(|key| key.rsplit('.').next() == Some(name));
            keys().find(|key| *key == name).or_else(by_last_part)
        };
        if let Some(name) = self.required.as_ref().filter(|name| find(name).is_none()) {
            bail!(
                "its {INFO} has no video camera {name:?}; give --camera one of those that it has: {}",
                name_list(keys())
            );
        }
        let named = self.names().iter().find_map(find);
        let chosen = named.or(keys().next());
        let images = || with_dtype("image").map(|(key, _)| key);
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

/// People often fetch the videos of only one camera, so this looks for the camera's first video.
fn is_downloaded(folder: &Path, info: &Info, key: &str) -> bool {
    let first = |field: &str| Some(if field == "video_key" { key.into() } else { "0".into() });
    let video = info.video_path.as_ref().and_then(|template| fill_template(template, first));
    video.is_some_and(|video| file_in(folder, &video).is_ok_and(|path| path.is_file()))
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
