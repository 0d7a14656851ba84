//! Writes a data set's `meta/` folder: its description, its lists and its statistics.

use std::{
    collections::{BTreeMap, HashMap},
    io::Write,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use playtrace_schemas::document::write_atomically;
use serde_json::{Map, Value, json};

use super::{
    layout::Layout,
    plan::{LeRobotVersion, Plan},
    stats::ByFeature,
    writer::{FILES_PER_CHUNK, INDEX_COLUMNS, WrittenEpisode, create_table},
};
use crate::sources::lerobot::raw::{STEP_COLUMN, json_object};

type Object = Map<String, Value>;

const EPISODES_AT_A_TIME: usize = 1024;

pub fn write(plan: &Plan, layout: &dyn Layout, episodes: &[WrittenEpisode]) -> Result<()> {
    let folder = plan.export.out.join("meta");
    let camera = layout.camera();
    fs_err::create_dir_all(&folder)?;
    let tasks = episodes.iter().flat_map(|episode| &episode.tasks);
    let tasks: BTreeMap<usize, &str> = tasks.map(|(index, task)| (*index, &**task)).collect();
    let mut info = info(plan, layout, episodes, tasks.len());
    info.extend(layout.schema().map(|(name, schema)| (name.into(), schema)));
    if plan.export.version == LeRobotVersion::V2 {
        let listed = tasks.iter().map(|(index, task)| json!({"task_index": index, "task": task}));
        write_lines(&folder.join("tasks.jsonl"), listed)?;
        let listed =
            episodes.iter().enumerate().map(|(index, episode)| listing(index, episode).into());
        write_lines(&folder.join("episodes.jsonl"), listed)?;
        let stats = episodes.iter().enumerate().map(|(index, episode)| {
    json!({"episode_index": index, "stats": stats(&episode.stats, camera)})
});
        write_lines(&folder.join("episodes_stats.jsonl"), stats)?;
        info.extend(json_object(json!({
            "codebase_version": "v2.1",
            "total_videos": episodes.len(),
            "total_chunks": episodes.len().div_ceil(FILES_PER_CHUNK),
            "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
            "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        })));
    } else {
        write_tasks(&folder.join("tasks.parquet"), &tasks)?;
        write_episodes(&folder.join("episodes/chunk-000"), episodes, camera, plan)?;
        let mut whole = ByFeature::new();
        for (name, stats) in episodes.iter().flat_map(|episode| &episode.stats) {
            whole.entry(name).or_default().add(stats);
        }
        write_json(&folder.join("stats.json"), &json!(stats(&whole, camera)))?;
        info.extend(json_object(json!({
            "codebase_version": "v3.0",
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
            "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        })));
    }
    write_json(&folder.join("info.json"), &info.into())
}

fn info(plan: &Plan, layout: &dyn Layout, episodes: &[WrittenEpisode], tasks: usize) -> Object {
    let Plan { export, rate: fps, size, .. } = *plan;
    let height = size.height;
    let width = size.width;
    let (shape, names) = match export.gamewam {
        true => ([3, height, width], ["channels", "height", "width"]),
        false => ([height, width, 3], ["height", "width", "channels"]),
    };
    let video = json!({"dtype": "video", "shape": shape, "names": names, "info": {
        "video.height": height, "video.width": width, "video.codec": "h264", "video.pix_fmt": "yuv420p",
        "video.fps": fps, "video.channels": 3, "video.is_depth_map": false, "has_audio": false,
    }});
    let mut features = Map::from_iter([(layout.camera().into(), video)]);
    for feature in layout.features() {
        let dtype = if feature.is_bool { "bool" } else { "float32" };
        let declared =
            json!({"dtype": dtype, "shape": [feature.names.len()], "names": feature.names});
        features.insert(feature.name.into(), declared);
    }
    let indices = INDEX_COLUMNS.into_iter().map(|name| (name, "int64"));
    let step_column = (!export.gamewam).then_some((STEP_COLUMN, "string"));
    for (name, dtype) in indices.chain([("timestamp", "float32")]).chain(step_column) {
        features.insert(name.into(), json!({"dtype": dtype, "shape": [1], "names": null}));
    }
    let mut splits = Map::new();
    let mut first = 0;
    for alike in episodes.chunk_by(|one, other| one.source.split == other.source.split) {
        let range = format!("{first}:{}", first + alike.len());
        splits.insert(alike[0].source.split.name().into(), range.into());
        first += alike.len();
    }
    let game = episodes.first().map(|episode| &episode.source.game);
    json_object(json!({
        "robot_type": game.filter(|game| episodes.iter().all(|other| other.source.game == **game)),
        "fps": fps,
        "total_episodes": episodes.len(),
        "total_frames": episodes.last().map_or(0, |last| last.rows.end),
        "total_tasks": tasks,
        "chunks_size": FILES_PER_CHUNK,
        "splits": splits,
        "features": features,
    }))
}

fn listing(index: usize, episode: &WrittenEpisode) -> Object {
    let WrittenEpisode { source, first_step, tasks, rows, .. } = episode;
    json_object(json!({
        "episode_index": index,
        "tasks": Vec::from_iter(tasks.iter().map(|(_, task)| task)),
        "length": rows.len(),
        "playtrace/episode_id": source.episode_id,
        "playtrace/first_step": first_step,
        "playtrace/game": source.game,
        "playtrace/tester": source.tester,
        "playtrace/build": source.build.as_deref().unwrap_or_default(),
        "playtrace/date": source.date.as_deref().unwrap_or_default(),
    }))
}

fn stats(all: &ByFeature, camera: &str) -> BTreeMap<&'static str, BTreeMap<&'static str, Value>> {
    all.iter().map(|(&name, stats)| (name, stats.to_json(name == camera))).collect()
}

/// Returns an episode's row in v3's table of episodes.
fn episode_row(index: usize, episode: &WrittenEpisode, camera: &str, plan: &Plan) -> Object {
    let mut row = listing(index, episode);
    let videos = format!("videos/{camera}");
    for (files, number) in [("data", episode.file), (&videos, episode.file), ("meta/episodes", 0)] {
        row.insert(format!("{files}/chunk_index"), (number / FILES_PER_CHUNK).into());
        row.insert(format!("{files}/file_index"), (number % FILES_PER_CHUNK).into());
    }
    for (end, offset) in [("from", 0), ("to", episode.rows.len())] {
        // Times come from the count of frames, as summed durations drift beyond LeRobot's tolerance.
        let seconds = (episode.first_frame + offset) as f64 / plan.rate.per_second() as f64;
        row.insert(format!("{videos}/{end}_timestamp"), seconds.into());
        row.insert(format!("dataset_{end}_index"), (episode.rows.start + offset).into());
    }
    for (feature, stats) in stats(&episode.stats, camera) {
        row.extend(
            stats.into_iter().map(|(name, value)| (format!("stats/{feature}/{name}"), value)),
        );
    }
    row
}

fn write_episodes(
    folder: &Path,
    episodes: &[WrittenEpisode],
    camera: &str,
    plan: &Plan,
) -> Result<()> {
    let row = |index: usize| episode_row(index, &episodes[index], camera, plan);
    let field = |(name, value): (&String, &Value)| Arc::new(Field::new(name, type_of(value), true));
    let fields: Vec<FieldRef> = row(0).iter().map(field).collect();
    fs_err::create_dir_all(folder)?;
    let path = folder.join("file-000.parquet");
    let mut table = create_table(&path, Arc::new(Schema::new(fields.clone())))?;
    for first in (0..episodes.len()).step_by(EPISODES_AT_A_TIME) {
        let rows: Vec<_> = (first..episodes.len()).take(EPISODES_AT_A_TIME).map(row).collect();
        table.write(&serde_arrow::to_record_batch(&fields, &rows)?)?;
    }
    table.close().map(drop).with_context(|| format!("cannot write {}", path.display()))
}

fn type_of(value: &Value) -> DataType {
    match value {
        Value::Array(items) => DataType::new_list(type_of(&items[0]), true),
        Value::Number(number) if number.is_f64() => DataType::Float64,
        Value::Number(_) => DataType::Int64,
        _ => DataType::Utf8,
    }
}

fn write_tasks(path: &Path, tasks: &BTreeMap<usize, &str>) -> Result<()> {
    let indices = Int64Array::from_iter_values(tasks.keys().map(|&index| index as i64));
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values(tasks.values()));
    let batch =
        RecordBatch::try_from_iter([("task_index", Arc::new(indices) as _), ("task", texts)])?;
    // LeRobot takes a task's text from the pandas index.
    let column = |name, pandas, numpy| json!({"name": name, "field_name": name, "pandas_type": pandas, "numpy_type": numpy, "metadata": null});
    let columns = [column("task_index", "int64", "int64"), column("task", "unicode", "object")];
    let pandas = json!({"index_columns": ["task"], "column_indexes": [], "columns": columns});
    let metadata = HashMap::from([("pandas".to_string(), pandas.to_string())]);
    let schema = Arc::new(Schema::clone(&batch.schema()).with_metadata(metadata));
    let batch = batch.with_schema(schema.clone())?;
    let mut table = create_table(path, schema)?;
    let closed = table.write(&batch).and_then(|()| table.close());
    closed.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

fn write_lines(path: &Path, mut lines: impl Iterator<Item = Value>) -> Result<()> {
    let mut file = std::io::BufWriter::new(fs_err::File::create(path)?);
    lines.try_for_each(|line| writeln!(file, "{line}"))?;
    Ok(file.flush()?)
}

/// Writes ASCII, because LeRobot opens the file in the system's own encoding.
fn write_json(path: &Path, value: &Value) -> Result<()> {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x80) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let text: String = format!("{value:#}\n").encode_utf16().map(escaped).collect();
    write_atomically(path, |partial| Ok(fs_err::write(partial, text)?))
}
