//! The hidden `infer` command, through which `label` asks an inverse dynamics model about pictures.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use playtrace_cli::model_args::Device;
use playtrace_model_cli::choose_device;
use playtrace_schemas::protocol::infer::{Reply, Request};
use playtrace_trainer::idm::Idm;
use playtrace_util::progress::Collected;

pub fn run(run: &Path, device: Device) -> Result<()> {
    let notes = Collected::default();
    let model = Idm::open(run, &choose_device(device, 0, &notes)?)?;
    notes.messages().lines().try_for_each(|note| send(&Reply::Note(note.into())))?;
    send(&Reply::About(model.about()?))?;
    for line in io::stdin().lines() {
        let Request { pictures } = serde_json::from_str(&line?)?;
        send(&Reply::Steps(model.infer(&pictures)?))?;
    }
    Ok(())
}

fn send(reply: &Reply) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(reply)?)?)
}
