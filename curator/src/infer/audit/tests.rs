use playtrace_schemas::{Rate, protocol::policy::Input};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::*;

const KEYS: [&str; 2] = ["KeyA", "KeyW"];

/// A minute of play in which each control changes every half second.
fn play(seed: u64) -> Vec<Step> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut stretch = || {
        let [mouse_dx, mouse_dy] = [(); 2].map(|()| f64::from(random.random_range(-2..=2) * 7));
        let keys = KEYS.into_iter().filter(|_| random.random_bool(0.3)).map(String::from).collect();
        vec![Step { keys, mouse_dx, mouse_dy, mode: Some(Mode::Gameplay), ..Step::default() }; 10]
    };
    (0..120).flat_map(|_| stretch()).collect()
}

/// Audits `log` with a model that sees `play(1)` a step late, and is so `sure` of it.
fn audit(log: Vec<Step>, sure: f32) -> AuditResult {
    let about = About {
        version: String::new(),
        rate: Rate::hz(20),
        size: playtrace_schemas::Size::new(16, 16),
        context: 0,
        games: Vec::new(),
        keys: KEYS.map(String::from).into(),
        pad_axes: Vec::new(),
    };
    let mut audit = Audit::new(&about, &[]);
    for (logged, shown) in log[1..].iter().zip(play(1)) {
        let chance = |key: &String| if shown.keys.contains(key) { sure } else { 1.0 - sure };
        let inference = Inference {
            key_chances: about.keys.iter().map(chance).collect(),
            direction_chances: vec![sure; 2],
            confidence: sure,
            input: Input {
                mouse: [shown.mouse_dx as f32, shown.mouse_dy as f32],
                held: shown.keys,
                axes: Vec::new(),
            },
        };
        audit.push(logged, &PerMode { gameplay: Some(inference), gui: None });
    }
    audit.finish()
}

fn faults_after(change: fn(&mut Step)) -> Vec<AuditFault> {
    let mut log = play(1);
    log.iter_mut().for_each(change);
    let result = audit(log, 0.95);
    assert!(result.is_checked);
    result.faults
}

#[test]
fn each_fault_is_named_and_a_true_log_has_none() {
    use AuditFault::*;
    assert_eq!(faults_after(|_| ()), []);
    assert_eq!(audit(play(2), 0.95).faults, [WrongVideo]);
    let inverted = faults_after(|step| step.mouse_dy *= -1.0);
    assert_eq!(inverted, [InvertedAxis { axis: "mouse_dy".into() }]);
    let doubled = faults_after(|step| step.mouse_dx *= 2.0);
    assert!(matches!(doubled[..], [OtherSensitivity { factor: 1.9..2.1, .. }]), "{doubled:?}");
    let rebound = faults_after(|step| {
        step.keys.iter_mut().for_each(|key| *key = key.replace("KeyW", "ArrowUp"))
    });
    assert_eq!(rebound, [OtherBinding { shown: "KeyW".into(), logged: "ArrowUp".into() }]);
    let no_keys =
        faults_after(|step| (step.keys, step.buttons) = (Vec::new(), vec!["left".into()]));
    assert_eq!(no_keys, KEYS.map(|key| NotLogged { control: key.into() }));
    let crossed = faults_after(|step| step.mouse_dy = step.mouse_dx);
    assert_eq!(crossed, [Unrelated { control: "mouse_dy".into() }]);
}

#[test]
fn an_unsure_model_an_unknown_device_and_steps_with_no_log_decide_nothing() {
    let unchecked = AuditResult { is_checked: false, faults: Vec::new() };
    assert_eq!(audit(play(2), 0.7), unchecked);
    let mut with_pad = play(2);
    with_pad.iter_mut().for_each(|step| step.pad_axes = Some(vec![0.8]));
    assert_eq!(audit(with_pad, 0.95), unchecked);
    let mut inferred = play(2);
    inferred.iter_mut().for_each(|step| step.flags.push(flag::INFERRED_INPUT.into()));
    assert_eq!(audit(inferred, 0.95), unchecked);
}
