//! A run's metrics, scores and example pictures, read from the files that need no libtorch.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use playtrace_schemas::{
    checksum::sha256_of,
    document::Document,
    run::{self, Examples, Family, Header, Metrics},
    text,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dream::{DreamRequest, WorldModel};
use crate::folder::Folder;

const MAX_PLOT_POINTS: usize = 400;
const LASI_FILES: [&str; 2] = ["eval/lasi.json", "eval/lasi-env.json"];

pub struct Run {
    pub folder: Folder,
    pub model: WorldModel,
}

#[derive(Serialize)]
pub struct Results {
    name: String,
    header: HeaderWithConfig,
    metrics: Vec<Metrics>,
    scores: Option<Value>,
    world_scores: Option<Value>,
    idm_scores: Option<Value>,
    lasi: Option<Value>,
    examples: Option<Examples>,
    has_predictions: bool,
    /// This changes whenever `eval` writes its pictures again.
    pictures_version: String,
    /// A damaged file is reported here, and the rest of the page is still shown.
    faults: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct HeaderWithConfig {
    #[serde(flatten)]
    header: Header,
    config: Option<Value>,
}

impl Document for HeaderWithConfig {
    const FILE: &'static str = Header::FILE;
    const FORMAT: &'static str = Header::FORMAT;
    const VERSION: u32 = Header::VERSION;
    const CHECKSUM_SINCE: Option<u32> = Header::CHECKSUM_SINCE;
}

#[derive(Deserialize)]
#[serde(tag = "of", rename_all = "lowercase")]
pub enum PictureRequest {
    Predictions,
    Examples,
}

impl Run {
    pub fn results(&self) -> Result<Results> {
        let folder = &self.folder;
        folder.file(Header::FILE)?;
        let header = HeaderWithConfig::read(&folder.path)?;
        let exists = |name: &&str| folder.path.join(name).exists();
        let read_json = |name: &str| -> Result<Value> {
            let path = folder.file(name)?;
            let damaged = || format!("{} is damaged; run `playtrace eval` again", path.display());
            serde_json::from_str(&text::read(&path)?).with_context(damaged)
        };
        let metrics = folder.file(run::METRICS_FILE).and_then(|path| run::read_metrics(&path));
        let modified = |name: &&str| folder.stamp(name).ok().map(|(_, time)| time);
        let newest_lasi = LASI_FILES.into_iter().filter(exists).max_by_key(modified);
        let examples = || folder.file(Examples::FILE).and_then(|_| Examples::read(&folder.path));
        let pictures = [run::PREDICTIONS_FILE, run::EXAMPLE_FRAMES_FILE];
        let stamps = pictures.map(|name| folder.stamp(name).ok());
        let mut faults = Vec::new();
        let scores_file = Some(run::SCORES_FILE).filter(exists);
        let mut scores = ok_or_report(scores_file.map(read_json), &mut faults);
        let family = Family::from_name(&header.header.model);
        let is_world = family.is_none_or(Family::is_world_model);
        Ok(Results {
            name: folder.name.clone(),
            world_scores: scores.take_if(|_| is_world),
            idm_scores: scores.take_if(|_| family == Some(Family::Idm)),
            header,
            metrics: downsample(ok_or_report(Some(metrics), &mut faults).unwrap_or_default()),
            scores,
            lasi: ok_or_report(newest_lasi.map(read_json), &mut faults),
            examples: ok_or_report(exists(&Examples::FILE).then(examples), &mut faults),
            has_predictions: exists(&run::PREDICTIONS_FILE),
            pictures_version: sha256_of(format!("{stamps:?}").as_bytes())[..16].into(),
            faults,
        })
    }

    pub fn picture(&self, request: PictureRequest) -> Result<Vec<u8>> {
        let name = match request {
            PictureRequest::Predictions => run::PREDICTIONS_FILE,
            PictureRequest::Examples => run::EXAMPLE_FRAMES_FILE,
        };
        fs_err::read(self.folder.file(name)?).context("run `playtrace eval` again")
    }

    pub fn ask_model(&self, request: &DreamRequest) -> Result<Value> {
        self.model.ask(&self.folder, request)
    }
}

fn ok_or_report<T>(result: Option<Result<T>>, faults: &mut Vec<String>) -> Option<T> {
    result?.map_err(|fault| faults.push(format!("{fault:#}"))).ok()
}

/// Averages consecutive rows, so that at most [`MAX_PLOT_POINTS`] remain.
fn downsample(rows: Vec<Metrics>) -> Vec<Metrics> {
    let mean = |rows: &[Metrics]| {
        let mut sums = BTreeMap::<&String, (f64, f64)>::new();
        for (name, value) in rows.iter().flat_map(|row| &row.values) {
            let (sum, count) = sums.entry(name).or_default();
            *sum += value;
            *count += 1.0;
        }
        let values = sums.into_iter().map(|(name, (sum, count))| (name.clone(), sum / count));
        Metrics { step: rows[rows.len() - 1].step, values: values.collect() }
    };
    rows.chunks(rows.len().div_ceil(MAX_PLOT_POINTS).max(1)).map(mean).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_downsampled_to_means_and_keeps_its_last_step() {
        let row = |step: u64| Metrics { step, values: [("loss".into(), step as f64)].into() };
        let rows = downsample((1..=801).map(row).collect());
        assert_eq!(rows.len(), 267);
        assert_eq!((rows[0].step, rows[0].values["loss"]), (3, 2.0));
        assert_eq!(rows[266].step, 801);
    }
}
