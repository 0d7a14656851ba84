//! The validation loss, and `eval` of several runs.

use super::*;

#[test]
fn the_validation_loss_falls_and_is_the_same_for_the_same_weights() {
    let lab = Lab::new();
    lab.train("corpus --out run --steps 200", PLAIN);
    let losses = |run| {
        let rows = lab.metrics(run);
        Vec::from_iter(rows.iter().filter_map(|row| row.values.get("validation_loss").copied()))
    };
    let learned = losses("run");
    assert!(learned.len() == 11 && learned[10] < 0.7 * learned[0], "{learned:?}");

    let frozen = MINIATURE.replace("learning_rate = 0.008", "learning_rate = 1e-12");
    lab.write("frozen.toml", format!("{PLAIN}\n{frozen}"));
    lab.run("train corpus --out frozen --steps 20 --init run --config frozen.toml");
    let unchanged = losses("frozen");
    assert!(unchanged.iter().all(|loss| (loss - unchanged[0]).abs() < 1e-6), "{unchanged:?}");
}

#[test]
fn runs_are_compared_on_windows_that_none_of_them_trained_on() {
    let lab = Lab::new();
    lab.curate("second", 12, 20, "other");
    lab.train("corpus --out one --steps 3", PLAIN);
    lab.write("few.toml", MINIATURE.replace("eval_windows = 24", "eval_windows = 5"));
    lab.run("train corpus other --out both --steps 4 --config few.toml");

    let (compared, _) = lab.run("eval one both");
    let [first, both] = [0, 1].map(|index| &compared["runs"][index]);
    assert_eq!([&first["run"], &both["run"]], ["one", "both"]);
    assert_eq!([&first["step"], &both["step"]], [3, 4]);
    assert!(first["scored_on"] == both["scored_on"] && both["windows"] == 24, "{compared}");
    let (table, _) = succeeds(&mut lab.command("eval one both"));
    let row = table.lines().find(|line| line.starts_with("updates")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace()), ["updates", "3", "4"]);

    lab.run("eval one --corpus other");
    lab.train("other --out on-other --steps 3", PLAIN);
    let (alone, _) = lab.run("eval on-other --corpus other");
    let (compared, _) = lab.run("eval one on-other --corpus other");
    assert_eq!(compared["runs"][0]["scored_on"], alone["scored_on"], "the second saw the rest");

    lab.copy_fixture("v2/wham", "wham");
    lab.assert_refuses("eval one wham", "which have different scores");
    lab.assert_refuses("eval one both --lasi", "one run at a time");
}
