//! Checking a run, and handing it to someone else.

use playtrace_curator::{export_run, verify};

use super::*;

fn failures(lab: &Lab, run: &str) -> Vec<String> {
    let verified = verify(&lab.path(run), &Collected::default()).unwrap();
    verified.failed.into_iter().map(|failure| failure.cause).collect()
}

#[test]
fn a_run_names_no_absolute_path_and_moves_with_its_corpus() {
    let lab = Lab::new();
    let mut train = lab.command("train --config miniature.toml --steps 2");
    train.arg(lab.path("corpus")).arg("--out").arg(lab.path("run"));
    let printed = succeeds(&mut train).0;
    assert!(printed.contains("of real frames and keys"), "{printed}");
    succeeds(lab.command("eval").arg(lab.path("run")).arg("--corpus").arg(lab.path("corpus")));

    let scratch = lab.0.path().file_name().unwrap().as_encoded_bytes();
    for (path, bytes) in snapshot(&lab.path("run")).unwrap() {
        assert!(!bytes.windows(scratch.len()).any(|word| word == scratch), "{path:?}");
    }
    fs::create_dir(lab.path("moved")).unwrap();
    for name in ["run", "corpus"] {
        fs::rename(lab.path(name), lab.path("moved").join(name)).unwrap();
    }
    lab.run("train --out moved/run --resume --steps 3");
}

#[test]
fn an_exported_run_holds_no_play_and_plays_and_is_fine_tuned_as_its_original() {
    let lab = Lab::new();
    lab.run(&format!("{TRAIN} --out run --steps 20"));
    lab.run("eval run");
    export_run(&lab.path("run"), &lab.path("shared")).unwrap();
    let names: Vec<PathBuf> = snapshot(&lab.path("shared")).unwrap().into_keys().collect();
    assert_eq!(names, ["autoencoder.safetensors", "model.safetensors", "run.json"].map(Path::new));
    assert_eq!(failures(&lab, "shared"), [""; 0]);
    assert_eq!(lab.simulate("shared"), lab.simulate("run"));
    for parent in ["run", "shared"] {
        lab.run(&format!("train corpus --out from-{parent} --init {parent} --steps 2"));
    }
    lab.assert_same_model("from-shared", "from-run");
    lab.assert_refuses("train corpus --out shared --resume --steps 30", "--init");
}

#[test]
fn one_wrong_byte_in_a_run_is_found() {
    let lab = Lab::new();
    lab.run(&format!("{TRAIN} --out run --steps 2"));
    assert_eq!(failures(&lab, "run"), [""; 0]);
    let mut weights = lab.read("run/model.safetensors");
    *weights.last_mut().unwrap() ^= 1;
    lab.write("run/model.safetensors", weights);
    let manifest = fs::read_to_string(lab.path("run/run.json")).unwrap();
    lab.write("run/run.json", manifest.replace("\"seed\": 0", "\"seed\": 1"));
    let failures = failures(&lab, "run");
    assert!(failures[0].contains("run.json"), "{failures:?}");
    assert!(failures[1].contains("model.safetensors"), "{failures:?}");
    lab.assert_refuses("eval run", "checksum");
}
