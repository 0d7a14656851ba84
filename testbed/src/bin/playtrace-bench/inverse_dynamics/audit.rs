//! Plants faults in the logs of Minetest recordings, and prints what `label`'s audit makes of them.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    document::Document,
    recording::{Event, EventKind, EventReader, Manifest},
};
use serde_json::Value;

use crate::{
    curator::planted::{copy_with_events, is_input},
    support::playtrace_executable,
};

const MOVEMENT_KEYS: [&str; 4] = ["KeyW", "KeyA", "KeyS", "KeyD"];

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// The mouse's counts are multiplied by these, across and down.
    Mouse([f64; 2]),
    /// These keys are logged in place of the [`MOVEMENT_KEYS`].
    Keys([&'static str; 4]),
    /// The log has the input of the next recording.
    OtherLog,
}

/// Each fault, with the kind of finding that counts as having found it.
const FAULTS: [(Fault, &str); 10] = [
    (Fault::Mouse([1.0, -1.0]), "inverted_axis"),
    (Fault::Mouse([-1.0, 1.0]), "inverted_axis"),
    (Fault::Mouse([2.0; 2]), "other_sensitivity"),
    (Fault::Mouse([1.5; 2]), "other_sensitivity"),
    (Fault::Mouse([0.6; 2]), "other_sensitivity"),
    (Fault::Keys(["ArrowUp", "ArrowLeft", "ArrowDown", "ArrowRight"]), "other_binding"),
    (Fault::Keys(["KeyE", "KeyS", "KeyD", "KeyF"]), "other_binding"),
    (Fault::Keys(["KeyW", "KeyD", "KeyS", "KeyA"]), "other_binding"),
    (Fault::OtherLog, "wrong_video"),
    (Fault::OtherLog, "wrong_video"),
];

pub fn measure(run: &Path, recordings: &[PathBuf]) -> Result<()> {
    ensure!(recordings.len() > 1, "give two recordings or more, so that logs can be swapped");
    let [mut checked, mut false_alarms] = [0; 2];
    for recording in recordings {
        let result = audit(recording, run)?;
        checked += usize::from(result["is_checked"] == true);
        false_alarms += usize::from(result["faults"][0].is_object());
        println!(
            "clean {}: checked {}, {}",
            recording.display(),
            result["is_checked"],
            result["faults"]
        );
    }
    let mut found = 0;
    for (index, (fault, kind)) in FAULTS.into_iter().enumerate() {
        let [recording, next] = [index, index + 1].map(|at| &recordings[at % recordings.len()]);
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join("recording");
        let other_input = input_moved_to(next, recording)?;
        copy_with_events(recording, &copy, |events| fault.plant(events, &other_input))?;
        let faults = audit(&copy, run)?["faults"].take();
        found +=
            usize::from(faults.as_array().into_iter().flatten().any(|own| own["kind"] == kind));
        println!("{fault:?} in {}: {faults}", recording.display());
    }
    println!(
        "found {found} of {}, with {false_alarms} false alarms in {checked} clean recordings checked",
        FAULTS.len()
    );
    Ok(())
}

impl Fault {
    fn plant(self, events: &mut Vec<Event>, other_input: &[Event]) {
        if let Self::OtherLog = self {
            let end_ns = events.iter().map(|event| event.t_ns).max().unwrap_or(0);
            events.retain(|event| !is_input(event));
            events.extend(other_input.iter().filter(|event| event.t_ns < end_ns).cloned());
        }
        for event in events {
            match (self, &mut event.kind) {
                (Self::Mouse([across, down]), EventKind::Motion { dx, dy }) => {
                    (*dx, *dy) = (*dx * across, *dy * down);
                }
                (Self::Keys(logged), EventKind::Key { code, .. }) => {
                    if let Some(index) = MOVEMENT_KEYS.iter().position(|key| key == code) {
                        *code = logged[index].into();
                    }
                }
                _ => {}
            }
        }
    }
}

/// Returns the input of one recording, on the clock of another.
fn input_moved_to(from: &Path, to: &Path) -> Result<Vec<Event>> {
    let shift_ns = Manifest::read(to)?.start_ns - Manifest::read(from)?.start_ns;
    let events = EventReader::open(from)?.collect::<Result<Vec<_>>>()?;
    let moved = |event: Event| Event::at(event.t_ns + shift_ns, event.kind);
    Ok(events.into_iter().filter(is_input).map(moved).collect())
}

fn audit(recording: &Path, run: &Path) -> Result<Value> {
    let playtrace = playtrace_executable()?;
    let corpus = tempfile::tempdir()?;
    playtrace_testbed::run(
        Command::new(&playtrace).arg("curate").arg(recording).arg("--out").arg(corpus.path()),
    )?;
    let mut label = Command::new(&playtrace);
    let output =
        label.args(["label", "--json"]).arg(corpus.path()).arg("--with").arg(run).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice::<Value>(&output.stdout)?["audit"][0].take())
}
