//! A data set's `meta/` folder.

use std::{collections::BTreeMap, io::Write, path::Path, sync::Arc};

use anyhow::{Context, Result};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use playtrace_schemas::document::write_atomically;
use serde_json::{Map, Value, json};

use super::{
    Export, Layout, Version,
    files::{CHUNK, COUNTERS, Written, table_at},
    native,
    plan::Plan,
    stats::ByFeature,
};

const EPISODES_AT_A_TIME: usize = 1024;

pub fn write(
    export: &Export,
    plan: &Plan,
    layout: &dyn Layout,
    episodes: &[Written],
) -> Result<()> {
    let (folder, camera) = (export.out.join("meta"), layout.camera());
    fs_err::create_dir_all(&folder)?;
    let tasks: BTreeMap<usize, &str> =
        episodes.iter().map(|it| (it.task_index, &*it.source.task)).collect();
    let mut info = info(export, plan, layout, episodes, tasks.len());
    info.extend(layout.schema().map(|(name, schema)| (name.into(), schema)));
    if export.version == Version::V2 {
        let listed = tasks.iter().map(|(index, task)| json!({"task_index": index, "task": task}));
        write_lines(&folder.join("tasks.jsonl"), listed)?;
        let numbered = || episodes.iter().enumerate();
        write_lines(&folder.join("episodes.jsonl"), numbered().map(|it| listing(it).into()))?;
        let stats = |(index, it): (usize, &Written)| json!({"episode_index": index, "stats": stats(&it.stats, camera)});
        write_lines(&folder.join("episodes_stats.jsonl"), numbered().map(stats))?;
        info.extend(object(json!({
            "codebase_version": "v2.1",
            "total_videos": episodes.len(),
            "total_chunks": episodes.len().div_ceil(CHUNK),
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
        info.extend(object(json!({
            "codebase_version": "v3.0",
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
            "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        })));
    }
    write_json(&folder.join("info.json"), &info.into())
}

fn info(
    export: &Export,
    plan: &Plan,
    layout: &dyn Layout,
    episodes: &[Written],
    tasks: usize,
) -> Map<String, Value> {
    let (height, width, fps) = (plan.size.height, plan.size.width, plan.rate);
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
        let (dtype, names) = (if feature.is_bool { "bool" } else { "float32" }, feature.names);
        features.insert(
            feature.name.into(),
            json!({"dtype": dtype, "shape": [names.len()], "names": names}),
        );
    }
    let whole = (!export.gamewam).then_some((native::STEP, "string"));
    for (name, dtype) in
        COUNTERS.map(|it| (it, "int64")).into_iter().chain([("timestamp", "float32")]).chain(whole)
    {
        features.insert(name.into(), json!({"dtype": dtype, "shape": [1], "names": null}));
    }
    let (mut splits, mut first) = (Map::new(), 0);
    for alike in episodes.chunk_by(|one, other| one.source.split == other.source.split) {
        splits.insert(
            alike[0].source.split.name().into(),
            format!("{first}:{}", first + alike.len()).into(),
        );
        first += alike.len();
    }
    let game = episodes.first().map(|episode| &episode.source.game);
    object(json!({
        "robot_type": game.filter(|game| episodes.iter().all(|it| it.source.game == **game)),
        "fps": fps,
        "total_episodes": episodes.len(),
        "total_frames": episodes.last().map_or(0, |last| last.rows.end),
        "total_tasks": tasks,
        "chunks_size": CHUNK,
        "splits": splits,
        "features": features,
    }))
}

fn listing(
    (index, Written { source, first_step, rows, .. }): (usize, &Written),
) -> Map<String, Value> {
    object(json!({
        "episode_index": index,
        "tasks": [source.task],
        "length": rows.len(),
        "playtrace/episode_id": source.episode_id,
        "playtrace/first_step": first_step,
        "playtrace/game": source.game,
        "playtrace/tester": source.tester,
    }))
}

fn stats(all: &ByFeature, camera: &str) -> BTreeMap<&'static str, BTreeMap<&'static str, Value>> {
    all.iter().map(|(&name, stats)| (name, stats.to_json(name == camera))).collect()
}

fn write_episodes(folder: &Path, episodes: &[Written], camera: &str, plan: &Plan) -> Result<()> {
    let row = |(index, episode): (usize, &Written)| {
        let mut row = listing((index, episode));
        for (files, number) in [
            ("data", episode.file),
            (&format!("videos/{camera}"), episode.file),
            ("meta/episodes", 0),
        ] {
            row.insert(format!("{files}/chunk_index"), (number / CHUNK).into());
            row.insert(format!("{files}/file_index"), (number % CHUNK).into());
        }
        for (end, at, frame) in [
            ("from", episode.rows.start, episode.first_frame),
            ("to", episode.rows.end, episode.first_frame + episode.rows.len()),
        ] {
            // From the count of frames, as summed durations drift beyond LeRobot's tolerance.
            let seconds = frame as f64 / plan.rate.per_second() as f64;
            row.insert(format!("videos/{camera}/{end}_timestamp"), seconds.into());
            row.insert(format!("dataset_{end}_index"), at.into());
        }
        for (feature, stats) in stats(&episode.stats, camera) {
            row.extend(
                stats.into_iter().map(|(name, values)| (format!("stats/{feature}/{name}"), values)),
            );
        }
        row
    };
    let field = |(name, value): (&String, &Value)| Arc::new(Field::new(name, type_of(value), true));
    let fields: Vec<FieldRef> = row((0, &episodes[0])).iter().map(field).collect();
    fs_err::create_dir_all(folder)?;
    let path = folder.join("file-000.parquet");
    let mut table =
        table_at(&path, &RecordBatch::new_empty(Arc::new(Schema::new(fields.clone()))))?;
    for some in Vec::from_iter(episodes.iter().enumerate()).chunks(EPISODES_AT_A_TIME) {
        let rows: Vec<_> = some.iter().copied().map(row).collect();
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
    let indices: ArrayRef =
        Arc::new(Int64Array::from_iter_values(tasks.keys().map(|&it| it as i64)));
    let texts: ArrayRef = Arc::new(StringArray::from_iter_values(tasks.values()));
    let batch = RecordBatch::try_from_iter([("task_index", indices), ("task", texts)])?;
    // LeRobot takes a task's text from the pandas index.
    let column = |name, pandas, numpy| json!({"name": name, "field_name": name, "pandas_type": pandas, "numpy_type": numpy, "metadata": null});
    let columns = [column("task_index", "int64", "int64"), column("task", "unicode", "object")];
    let pandas = json!({"index_columns": ["task"], "column_indexes": [], "columns": columns});
    let metadata = std::collections::HashMap::from([("pandas".to_string(), pandas.to_string())]);
    let batch = batch
        .clone()
        .with_schema(Arc::new(Schema::clone(&batch.schema()).with_metadata(metadata)))?;
    let mut table = table_at(path, &batch)?;
    table
        .write(&batch)
        .and_then(|()| table.close())
        .map(drop)
        .with_context(|| format!("cannot write {}", path.display()))
}

fn write_lines(path: &Path, mut lines: impl Iterator<Item = Value>) -> Result<()> {
    let mut file = std::io::BufWriter::new(fs_err::File::create(path)?);
    lines.try_for_each(|line| writeln!(file, "{line}"))?;
    Ok(file.flush()?)
}

/// In ASCII, as LeRobot opens it in the system's own encoding.
fn write_json(path: &Path, value: &Value) -> Result<()> {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x80) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let text: String = format!("{value:#}\n").encode_utf16().map(escaped).collect();
    write_atomically(path, |partial| Ok(fs_err::write(partial, text)?))
}

pub fn object(value: Value) -> Map<String, Value> {
    match value {
        Value::Object(fields) => fields,
        _ => unreachable!("it was written as one"),
    }
}
