//! Writes TensorBoard's event files, which are protocol buffers in TensorFlow's record format.

use std::{
    io::Write,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use prost::encoding::{bytes, double, float, string, uint64};

/// These are the numbers of the fields that we use in `Event`, `Summary`, `Summary.Value` and `SessionLog`.
const WALL_TIME: u32 = 1;
const STEP: u32 = 2;
const FILE_VERSION: u32 = 3;
const SUMMARY: u32 = 5;
const SESSION_LOG: u32 = 7;
const VALUE: u32 = 1;
const TAG: u32 = 1;
const SIMPLE_VALUE: u32 = 2;
const STATUS: u32 = 1;
const STATUS_START: u64 = 1;

pub struct EventWriter(fs_err::File);

impl EventWriter {
    /// Begins a file in `folder`. TensorBoard drops what earlier files have from `first_step` on.
    pub fn create(folder: &Path, first_step: u64) -> Result<Self> {
        let name = format!("events.out.tfevents.{:.6}.playtrace", now());
        let mut events = Self(fs_err::File::create(folder.join(name))?);
        events.write(0, |event| string::encode(FILE_VERSION, &"brain.Event:2".into(), event))?;
        let start = message(|log| uint64::encode(STATUS, &STATUS_START, log));
        events.write(first_step, |event| bytes::encode(SESSION_LOG, &start, event))?;
        Ok(events)
    }

    pub fn add_scalars<'a>(
        &mut self,
        step: u64,
        scalars: impl Iterator<Item = (&'a str, f64)>,
    ) -> Result<()> {
        let mut summary = Vec::new();
        for (tag, scalar) in scalars {
            let value = message(|value| {
                string::encode(TAG, &tag.into(), value);
                float::encode(SIMPLE_VALUE, &(scalar as f32), value);
            });
            bytes::encode(VALUE, &value, &mut summary);
        }
        self.write(step, |event| bytes::encode(SUMMARY, &summary, event))
    }

    fn write(&mut self, step: u64, content: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let event = message(|event| {
            double::encode(WALL_TIME, &now(), event);
            uint64::encode(STEP, &step, event);
            content(event);
        });
        let length = (event.len() as u64).to_le_bytes();
        let record = [&length[..], &checksum(&length), &event, &checksum(&event)].concat();
        Ok(self.0.write_all(&record)?)
    }
}

fn message(fill: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    fill(&mut bytes);
    bytes
}

/// TensorFlow masks its CRC, so that a record can hold others.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
