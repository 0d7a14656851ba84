//! Reads an MCAP's messages in the order written. Its summary, which a crash loses, is not needed.

use std::{
    collections::HashMap,
    io::{BufReader, Read},
    path::Path,
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};
use mcap::{
    McapError,
    records::{Record, op},
    sans_io::linear_reader::{LinearReadEvent, LinearReader, LinearReaderOptions},
};
use playtrace_schemas::limits::CHUNK_BYTES;
use serde::de::DeserializeOwned;

/// The latest time that is believed. It is in the year 2100, and far from overflowing.
pub const MAX_TIME_NS: i64 = 4_100_000_000_000_000_000;
const DAMAGED: &str = "it is damaged, or is not an OWAMcap file; fetch it again";

/// Topics have kept their names in every version, while schemas have not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Screen,
    Keyboard,
    KeyboardState,
    Mouse,
    MouseState,
    RawMouse,
    /// This topic is never parsed, because a window's title can be private.
    Window,
    Other,
}

impl Topic {
    fn from_name(name: &str) -> Self {
        match name {
            "screen" => Self::Screen,
            "keyboard" => Self::Keyboard,
            "keyboard/state" => Self::KeyboardState,
            "mouse" => Self::Mouse,
            "mouse/state" => Self::MouseState,
            "mouse/raw" => Self::RawMouse,
            "window" => Self::Window,
            _ => Self::Other,
        }
    }
}

pub struct Message {
    pub topic: Topic,
    pub topic_name: Rc<str>,
    pub log_ns: i64,
    pub json: Vec<u8>,
}

impl Message {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.json).with_context(|| {
            let Self { topic_name, log_ns, .. } = self;
            format!(
                "its {topic_name} message at {log_ns} is in no known OWAMcap schema; fetch it again"
            )
        })
    }
}

pub struct Messages {
    file: BufReader<fs_err::File>,
    reader: LinearReader,
    topics: HashMap<u16, Rc<str>>,
    pub is_cut_off: bool,
}

impl Messages {
    pub fn open(path: &Path) -> Result<Self> {
        let options = LinearReaderOptions::default()
            .with_validate_chunk_crcs(true)
            .with_record_length_limit(CHUNK_BYTES as usize);
        let file = BufReader::new(fs_err::File::open(path)?);
        let reader = LinearReader::new_with_options(options);
        Ok(Self { file, reader, topics: HashMap::new(), is_cut_off: false })
    }

    pub fn next(&mut self) -> Result<Option<Message>> {
        loop {
            match self.reader.next_event() {
                None | Some(Ok(LinearReadEvent::Record { opcode: op::DATA_END, .. })) => {
                    return Ok(None);
                }
                Some(Ok(LinearReadEvent::ReadRequest(wanted))) => {
                    let length = self.file.read(self.reader.insert(wanted.min(1 << 20)))?;
                    self.reader.notify_read(length);
                }
                Some(Ok(LinearReadEvent::Record {
                    opcode: opcode @ (op::CHANNEL | op::MESSAGE),
                    data,
                })) => match mcap::parse_record(opcode, data).context(DAMAGED)? {
                    Record::Channel(channel) => {
                        self.topics.insert(channel.id, channel.topic.into());
                    }
                    Record::Message { header, data } => {
                        let name = self.topics.get(&header.channel_id).context(DAMAGED)?;
                        ensure!(header.log_time < MAX_TIME_NS as u64, DAMAGED);
                        return Ok(Some(Message {
                            topic: Topic::from_name(name),
                            topic_name: name.clone(),
                            log_ns: header.log_time as i64,
                            json: data.into(),
                        }));
                    }
                    _ => {}
                },
                Some(Ok(_)) => {}
                Some(Err(McapError::UnexpectedEof)) => {
                    self.is_cut_off = true;
                    return Ok(None);
                }
                Some(Err(McapError::UnsupportedCompression(name))) => {
                    bail!(
                        "it is compressed with {name}; recompress it with zstd, as ocap writes it"
                    )
                }
                Some(Err(McapError::RecordTooLarge { .. } | McapError::ChunkTooLarge(_))) => {
                    bail!("a record says that it is over {} MiB: {DAMAGED}", CHUNK_BYTES >> 20)
                }
                Some(Err(cause)) => return Err(cause).context(DAMAGED),
            }
        }
    }
}
