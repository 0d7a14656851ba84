//! Exports a copy of a run that can be shared, as it holds no frame and no input of any player.

use std::path::Path;

use anyhow::{Result, ensure};
use playtrace_schemas::{
    document::Document,
    run::{AUTOENCODER_FILE, Family, Header, MODEL_FILE, TASKS_FILE, paths, tensor_file},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::output::Output;

const FILES: [&str; 4] = [MODEL_FILE, AUTOENCODER_FILE, TASKS_FILE, Header::FILE];
/// These are the places where `run.json` may name an encoder's folder.
const ENCODERS: [&str; 5] = [
    "/config/autoencoder/encoder",
    "/config/autoencoder/pretrained",
    "/text/encoder",
    "/config/text/encoder",
    "/config/tokenizer/encoder",
];

#[derive(Debug, Serialize)]
pub struct RunExportReport {
    pub files: Vec<&'static str>,
    pub bytes: u64,
}

/// The content of `run.json`. The fields that the trainer owns pass through unread.
#[derive(Serialize, Deserialize)]
struct Manifest {
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Document for Manifest {
    const FILE: &'static str = Header::FILE;
    const FORMAT: &'static str = Header::FORMAT;
    const VERSION: u32 = Header::VERSION;
    const CHECKSUM_SINCE: Option<u32> = Header::CHECKSUM_SINCE;
}

/// Writes only what `play`, `label` and `train --init` need.
pub fn export_run(run: &Path, out: &Path) -> Result<RunExportReport> {
    let manifest = for_sharing(Manifest::read(run)?, run, out)?;
    ensure!(
        run.join(MODEL_FILE).exists(),
        "{} has no checkpoint yet, and nothing was exported; let it train first",
        run.display()
    );
    let output = Output::begin(out, &FILES)?;
    let is_part_of_run = |name: &&str| match *name {
        TASKS_FILE => run.join(name).exists(),
        AUTOENCODER_FILE => !matches!(Family::from_run(run), Ok(Family::Idm)),
        _ => true,
    };
    let files: Vec<&str> = FILES.into_iter().filter(is_part_of_run).collect();
    let mut bytes = 0;
    for &name in &files {
        match name {
            Header::FILE => manifest.write(out)?,
            _ => tensor_file::copy_for_inference(&run.join(name), &out.join(name))?,
        }
        bytes += fs_err::metadata(out.join(name))?.len();
    }
    output.finish()?;
    Ok(RunExportReport { files, bytes })
}

/// Leaves out where the corpora, any file of spans and any parent run lie.
fn for_sharing(Manifest { mut fields }: Manifest, run: &Path, out: &Path) -> Result<Manifest> {
    fields.retain(|name, _| !["format", "version", "checksum"].contains(&name.as_str()));
    fields.insert("corpora".into(), Value::Array(Vec::new()));
    fields.insert("init".into(), Value::Null);
    let mut fields = Value::Object(fields);
    if let Some(Value::Object(data)) = fields.pointer_mut("/config/data") {
        data.retain(|name, _| name != "from");
    }
    for pointer in ENCODERS {
        if let Some(Value::String(name)) = fields.pointer_mut(pointer) {
            *name = paths::stored(&paths::loaded(name, run)?, out)?;
        }
    }
    Ok(serde_json::from_value(fields)?)
}
