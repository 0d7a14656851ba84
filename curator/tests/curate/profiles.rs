//! Game profiles.

use playtrace_testbed::{Corpus, FakeGame, Phase::*};

use crate::{Bench, actions};

const TEAM: &str = "name = 'shades'\ndegrees_per_count = 0.1\n[bindings]\nbag = 'I'\n\
                    [testers.lefty]\ndegrees_per_count = 0.3\nbindings = { bag = 'O' }\n";

#[test]
fn testers_with_other_keys_get_the_same_actions_and_the_raw_columns_stay_raw() {
    let mut usual = FakeGame::new("a", 1, &[(Turn, 30), (Menu, 20), (Turn, 10)]);
    usual.menu_key = "KeyI";
    let mut lefty = FakeGame { menu_key: "KeyO", ..usual.clone() };
    lefty.manifest.id = "b".into();
    lefty.manifest.tester = Some("lefty".into());
    let bench = Bench::playing(&[&usual, &lefty]);
    let plain = bench.curate();
    assert!(plain.steps.iter().all(|step| step.actions.is_none() && step.yaw_deg.is_none()));

    let (report, _) = bench.attempt(&bench.with_profile(TEAM, bench.options("in")));
    assert_eq!((report.encoded, report.relabelled), (0, 2));
    // The corpus keeps the profile.
    let corpus = bench.curate();
    let actions = actions(&corpus);
    let [a, b] = [5, 65].map(|step| &corpus.steps[step]);
    assert_eq!((&actions[..60], &*actions[29]), (&actions[60..], "bag"));
    assert_eq!((a.yaw_deg, b.yaw_deg), (Some(0.1 * a.mouse_dx), Some(0.3 * b.mouse_dx)));
    assert_eq!(corpus.steps[40].yaw_deg, Some(0.0));
    let raw = |corpus: &Corpus| corpus.column(|step| (step.keys.clone(), step.mouse_dx));
    assert_eq!(raw(&corpus), raw(&plain));

    let edited = TEAM.replace("shades", "Shades").replace("0.1", "2");
    let refresh = bench.with_profile(&edited, bench.no_inputs());
    assert_eq!(bench.curate_with(&refresh).steps[5].yaw_deg, Some(2.0 * a.mouse_dx));
}

#[test]
fn a_built_in_profile_is_found_by_the_games_program() {
    let mut play = FakeGame::new("a", 1, &[(Turn, 10), (Menu, 10)]);
    play.manifest.game = "crispy-doom".into();
    assert_eq!(actions(&Bench::playing(&[&play]).curate())[9], "ESC");
}
