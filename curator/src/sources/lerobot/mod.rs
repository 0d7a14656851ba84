//! LeRobot data sets, v2.1 and v3. Each episode is a recording of its own.
//!
//! [`episodes`] reads what the data set says of itself. Nothing is found by its position: an
//! episode's rows by `episode_index`, a row's frame by `timestamp`, and its task by `task_index`.

mod authors;
mod cameras;
mod cursor;
mod episode;
mod info;
mod layout;
mod listing;
mod pairing;
mod row_index;
mod rows;
mod tables;
mod timing;
mod vectors;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use playtrace_media::Video;

use super::{
    discover::Remarks,
    id_from,
    paths::{ensure_downloaded, inside},
};
use crate::timeline::Input;
pub use authors::{MINECRAFT, VIZDOOM, VIZDOOM_DEGREES};
pub use cameras::CameraChoice;
pub use cursor::{DEGREES_PER_PIXEL, MINECRAFT_PICTURE};
use episode::EpisodeInput;
use info::Info;
use layout::Layout;
use listing::Listing;
use row_index::RowIndex;
use vectors::Vectors;

pub const LEROBOT: &str = "lerobot";
pub const INFO: &str = "meta/info.json";
/// Starts the mark of an event that the source knows only by its task.
pub const TASK_EVENT: &str = "task:";
const VIDEOS_KEPT_OPEN: usize = 4;
/// Time that runs fast or slow by more than this share is warned of.
const NOTICEABLE_DRIFT: f64 = 0.02;
/// Eleven days. A later time is no time within an episode or a video.
const LATEST_SECOND: f64 = 1e6;

pub fn episodes(
    folder: &Path,
    cameras: &CameraChoice,
    remarks: &mut Remarks,
) -> Result<Vec<Arc<dyn Input>>> {
    let info = Info::read(folder)?;
    let rate = info.rate()?;
    if info.fps.fract() != 0.0 {
        let drift = rate.per_second() as f64 / info.fps - 1.0;
        let text = format!("it has {} rows a second, and each is a step at {rate} Hz", info.fps);
        match drift.abs() > NOTICEABLE_DRIFT {
            true => {
                remarks.warn(format!("{text}, so its speed is off by {:.0}%", 100.0 * drift.abs()))
            }
            false => remarks.note(text),
        }
    }
    let camera = cameras.choose(folder, &info, remarks)?;
    let vectors = Vectors::find(&info, remarks)?;
    let layout = Layout::of(&info, &vectors, remarks);
    let Listing { episodes, tasks, is_torn } =
        Listing::read(folder, &info, camera.as_deref(), remarks)?;
    ensure!(
        !episodes.is_empty() || remarks.has_failures(),
        "its meta folder lists no episodes; fetch it again"
    );
    let with_several_tasks = episodes.iter().filter(|episode| episode.tasks.len() > 1).count();
    if with_several_tasks > 0 {
        remarks.note(format!(
            "episodes that list several tasks: {with_several_tasks}; each row has the task of its \
             task_index, and an episode is split where that changes"
        ));
    }
    let mut video_ends_ns = HashMap::<String, i64>::new();
    for (video, to_ns) in episodes.iter().filter_map(|it| it.video.as_ref().zip(it.to_ns)) {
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
        video_ends_ns,
        videos: Mutex::default(),
    });
    let input = |episode| Arc::new(EpisodeInput { set: set.clone(), episode }) as Arc<dyn Input>;
    Ok(episodes.into_iter().map(input).collect())
}

/// What a data set's episodes share.
struct DataSet {
    folder: PathBuf,
    info: Info,
    vectors: Vectors,
    layout: Layout,
    layout_digest: String,
    /// By `task_index`.
    tasks: BTreeMap<u64, String>,
    task_indices: HashMap<String, u64>,
    row_index: RowIndex,
    /// For each video that episodes share, where the last of them ends.
    video_ends_ns: HashMap<String, i64>,
    /// The last episode in a list that is cut off.
    torn_after: Option<u64>,
    /// In v3 a file holds many episodes, and its frames are listed only once.
    videos: Mutex<VecDeque<(PathBuf, Arc<Video>)>>,
}

impl DataSet {
    fn video(&self, path: &Path) -> Result<Arc<Video>> {
        let videos = || self.videos.lock().expect("nothing panics while holding it");
        if let Some((_, video)) = videos().iter().find(|(open, _)| open == path) {
            return Ok(video.clone());
        }
        ensure_downloaded(path)?;
        let video = Video::open(path).context("its video cannot be read; fetch it again")?;
        let mut videos = videos();
        videos.truncate(VIDEOS_KEPT_OPEN - 1);
        videos.push_front((path.into(), video.clone()));
        Ok(video)
    }
}

/// The file that the data set in `folder` calls `name`.
fn file_in(folder: &Path, name: &str) -> Result<PathBuf> {
    inside(folder, &folder.join(INFO), name)
}
