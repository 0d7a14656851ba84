//! Arguments that several commands share.

use std::{ops::RangeInclusive, path::PathBuf};

use anyhow::{Context, Result};
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use playtrace_recorder::{Backend, Encoder, Settings};

#[derive(Args)]
pub struct MachineArgs {
    /// The team's settings and games [default: playtrace.toml, here or beside playtrace]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The capture back end: x11, windows or portable [default: the best for this system]
    #[arg(long, value_name = "NAME")]
    backend: Option<Backend>,
    /// The video encoder: nvenc, amf, qsv, vaapi, videotoolbox or software [default: the first that works]
    #[arg(long, value_name = "NAME")]
    encoder: Option<Encoder>,
}

impl MachineArgs {
    pub fn settings(&self, needs_config: bool) -> Result<Settings> {
        if needs_config && self.config.is_none() {
            default_config()?;
        }
        let mut settings = Settings::load(self.config.as_deref())?;
        settings.backend = self.backend.or(settings.backend);
        settings.encoder = self.encoder.or(settings.encoder);
        Ok(settings)
    }
}

pub fn default_config() -> Result<PathBuf> {
    Settings::find_file()?.with_context(|| {
        let name = Settings::FILE;
        format!("there is no {name} here or beside playtrace; give your team's with --config FILE")
    })
}

/// Returns a parser that accepts the names in `choices`, and gives the value beside the name.
pub fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    let value =
        |given: String| choices.iter().find(|(name, _)| *name == given).expect("clap checked it").1;
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).map(value)
}

pub fn parse_steps(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("give a step, or the first and the last, as in 120-180"),
    }
}
