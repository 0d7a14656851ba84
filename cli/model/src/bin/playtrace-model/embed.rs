//! The hidden `embed` command, through which `search` compares words with pictures.

use std::io::{self, Write};

use anyhow::Result;
use playtrace_schemas::protocol::embed::{About, Reply, Request};
use playtrace_trainer::{ChosenDevice, DeviceRequest, Siglip};
use playtrace_util::progress::Progress;

pub fn run(model: &str) -> Result<()> {
    let device = ChosenDevice::choose(DeviceRequest::Auto, 0)?;
    let mut model = Siglip::open(model, &device, &NotesAsReplies)?;
    send(&Reply::About(About { version: model.version.clone(), side: model.side()? }))?;
    for line in io::stdin().lines() {
        send(&Reply::Embedding(match serde_json::from_str(&line?)? {
            Request::Text(text) => model.embed_text(&text)?,
            Request::Picture(rgb) => model.embed_picture(&rgb)?,
        }))?;
    }
    Ok(())
}

fn send(reply: &Reply) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(reply)?)?)
}

struct NotesAsReplies;

impl Progress for NotesAsReplies {
    fn note(&self, message: &str) {
        // If the search has gone, the next reply fails too, and ends the process.
        let _ = send(&Reply::Note(message.into()));
    }

    fn warn(&self, message: &str) {
        self.note(message);
    }
}
