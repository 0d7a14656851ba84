//! A training run, from the files that need no libtorch.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use playtrace_schemas::{
    corpus::sha256_of,
    document::Document,
    run::{self, Examples, Family, Header, Metrics},
    text,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::places::{Kind, Place};

const MAX_POINTS: usize = 400;
const LASI_FILES: [&str; 2] = ["eval/lasi.json", "eval/lasi-env.json"];

#[derive(Serialize)]
pub struct Described {
    name: String,
    header: Configured,
    metrics: Vec<Metrics>,
    scores: Option<Value>,
    world_scores: Option<Value>,
    lasi: Option<Value>,
    examples: Option<Examples>,
    has_predictions: bool,
    /// It changes whenever `eval` writes its pictures again.
    pictures_version: String,
    /// A damaged file costs only its own part of the page.
    faults: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Configured {
    #[serde(flatten)]
    header: Header,
    config: Option<Value>,
}

impl Document for Configured {
    const FILE: &'static str = Header::FILE;
    const FORMAT: &'static str = Header::FORMAT;
    const VERSION: u32 = Header::VERSION;
    const CHECKSUM_SINCE: Option<u32> = Header::CHECKSUM_SINCE;
}

pub fn describe(place: &Place) -> Result<Described> {
    place.expect(Kind::Run)?;
    place.file(Header::FILE)?;
    let mut faults = Vec::new();
    let has = |name: &str| place.folder.join(name).exists();
    let result = |name: &str| -> Result<Value> {
        let path = place.file(name)?;
        serde_json::from_str(&text::read(&path)?)
            .with_context(|| format!("{} is damaged; run `playtrace eval` again", path.display()))
    };
    let metrics = place.file(run::METRICS_FILE).and_then(|path| run::read_metrics(&path));
    let newest_lasi = LASI_FILES.into_iter().filter(|name| has(name));
    let newest_lasi = newest_lasi.max_by_key(|name| place.stamp(name).ok().map(|(_, time)| time));
    let examples = || place.file(Examples::FILE).and_then(|_| Examples::read(&place.folder));
    let stamps = [run::PREDICTIONS_FILE, run::EXAMPLE_FRAMES_FILE].map(|it| place.stamp(it).ok());
    let header = Configured::read(&place.folder)?;
    let mut scores = noting(&mut faults, has(run::SCORES_FILE).then(|| result(run::SCORES_FILE)));
    Ok(Described {
        name: place.name.clone(),
        world_scores: scores.take_if(|_| header.header.model != Family::Wam.name()),
        header,
        metrics: thinned(noting(&mut faults, Some(metrics)).unwrap_or_default()),
        scores,
        lasi: noting(&mut faults, newest_lasi.map(result)),
        examples: noting(&mut faults, has(Examples::FILE).then(examples)),
        has_predictions: has(run::PREDICTIONS_FILE),
        pictures_version: sha256_of(format!("{stamps:?}").as_bytes())[..16].into(),
        faults,
    })
}

fn noting<T>(faults: &mut Vec<String>, read: Option<Result<T>>) -> Option<T> {
    read?.map_err(|fault| faults.push(format!("{fault:#}"))).ok()
}

/// The means of so many rows each that a plot can show them.
fn thinned(rows: Vec<Metrics>) -> Vec<Metrics> {
    let mean = |rows: &[Metrics]| {
        let mut sums = BTreeMap::<&String, (f64, f64)>::new();
        for (name, value) in rows.iter().flat_map(|row| &row.values) {
            let (sum, count) = sums.entry(name).or_default();
            (*sum, *count) = (*sum + value, *count + 1.0);
        }
        let values = sums.into_iter().map(|(name, (sum, count))| (name.clone(), sum / count));
        Metrics { step: rows[rows.len() - 1].step, values: values.collect() }
    };
    rows.chunks(rows.len().div_ceil(MAX_POINTS).max(1)).map(mean).collect()
}

#[derive(Deserialize)]
pub struct Asked {
    of: Picture,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Picture {
    Predictions,
    Examples,
}

pub fn picture(place: &Place, Asked { of }: Asked) -> Result<Vec<u8>> {
    place.expect(Kind::Run)?;
    let name = match of {
        Picture::Predictions => run::PREDICTIONS_FILE,
        Picture::Examples => run::EXAMPLE_FRAMES_FILE,
    };
    fs_err::read(place.file(name)?).context("run `playtrace eval` again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_is_thinned_to_means_and_keeps_its_last_step() {
        let row = |step: u64| Metrics { step, values: [("loss".into(), step as f64)].into() };
        let rows = thinned((1..=801).map(row).collect());
        assert_eq!(rows.len(), 267);
        assert_eq!((rows[0].step, rows[0].values["loss"]), (3, 2.0));
        assert_eq!(rows[266].step, 801);
    }
}
