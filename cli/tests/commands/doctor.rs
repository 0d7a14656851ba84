use serde_json::Value;

use crate::{Scene, assert_fails, playtrace};

#[test]
fn it_measures_sync_on_each_back_end() {
    for (scene, backend) in [(Scene::new(), "x11"), (Scene::managed(), "portable")] {
        let mut doctor =
            scene.command(&["doctor", "--duration", "2", "--backend", backend, "--json"]);
        let report: Value = serde_json::from_slice(&doctor.output().unwrap().stdout).unwrap();
        let checks = report["checks"].as_array().unwrap();
        let names: Vec<_> = checks.iter().map(|check| check["name"].as_str().unwrap()).collect();
        // The checks of a GPU follow, if there is one.
        assert_eq!(
            names[..8].join(" "),
            "encoder disk gamepads display permissions capture input sync"
        );
        assert!(checks.iter().all(|check| check["status"] != "failed"), "{report:#}");
        let [median, p99] =
            ["median_ms", "p99_ms"].map(|name| report["sync"][name].as_f64().unwrap());
        assert!(0.0 < median && median <= p99, "{report:#}");
        assert_eq!(report["programs"][0], "TestWindow");
    }
}

#[test]
fn with_no_display_it_fails_and_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let mut doctor = playtrace(folder.path(), &["doctor"]);
    assert_fails(&mut doctor, &["checks that failed: 1"]);
    assert!(String::from_utf8(doctor.output().unwrap().stdout).unwrap().contains("set DISPLAY"));
}

#[test]
fn asked_for_a_gpu_that_it_cannot_use_it_fails_and_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let mut doctor = playtrace(folder.path(), &["doctor", "--gpu"]);
    for (variable, reason) in
        [("CUDA_VISIBLE_DEVICES", "CUDA cannot be used"), ("LIBTORCH", "not libtorch 2.11")]
    {
        let output = doctor.env(variable, "none").output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        assert!(report.starts_with("device        FAILED") && report.contains(reason), "{report}");
        assert_eq!(output.status.code(), Some(1));
    }
}

/// OpenMP prints its settings as it is loaded.
#[test]
fn the_model_commands_spin_briefly_unless_the_user_says_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    for (setting, spins) in [
        (None, "'3000'"),
        (Some(("GOMP_SPINCOUNT", "7")), "'7'"),
        (Some(("OMP_WAIT_POLICY", "passive")), "'0'"),
    ] {
        let mut eval = playtrace(folder.path(), &["eval", "no-run"]);
        eval.env_remove("GOMP_SPINCOUNT").env_remove("OMP_WAIT_POLICY").envs(setting);
        let output = eval.env("OMP_DISPLAY_ENV", "verbose").output().unwrap();
        let settings = String::from_utf8(output.stderr).unwrap();
        assert!(settings.contains(&format!("GOMP_SPINCOUNT = {spins}")), "{settings}");
    }
}
