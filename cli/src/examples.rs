//! The examples that end each command's help.

use clap::Command;

pub const FIRST_STEPS: [&str; 4] = [
    "record --window Minetest --out recordings/evening-1",
    "curate recordings --out corpus",
    "train corpus --out run",
    "play run --window Minetest",
];

/// Each example's purpose and arguments.
pub const EXAMPLES: &[(&str, &str)] = &[
    ("Record a window until Ctrl-C", "record --window Minetest --out recordings/evening-1"),
    ("Start a game and record it", "record --tester t07 --out recordings/evening-2 -- minetest"),
    ("Record each of the team's games while it is open", "record --watch --config playtrace.toml"),
    ("Check this machine", "doctor"),
    ("Measure drift too", "doctor --duration 90"),
    ("Check that a GPU can train", "doctor --gpu"),
    ("Send what is new, as playtrace.toml says", "upload"),
    (
        "Upload at 0.5 MB/s, and then delete the local copies",
        "upload recordings --to s3://play/t07 --limit 0.5 --delete",
    ),
    ("Make a corpus, or add to one", "curate recordings vpt --out corpus"),
    ("Curate from one bucket to another", "curate s3://play --out s3://corpora/main"),
    ("Curate the third of sixteen parts", "curate recordings --out corpus --part 3/16"),
    ("Commit the parts, once all have finished", "merge corpus"),
    ("Infer the input of plain videos, and audit the logs", "label corpus --with idm-run"),
    ("Do the third of sixteen parts, for `merge`", "label corpus --with idm-run --part 3/16"),
    ("Remove all inferred input", "label corpus --undo"),
    ("Mark a menu", "correct corpus --episode ID --steps 120-180 --mode gui"),
    (
        "Settle a screen in every recording, and name it",
        "correct corpus --screen ID --mode gui --name inventory",
    ),
    ("Say what went wrong at a mark", "correct corpus --episode ID --steps 310 --note crash"),
    ("Keep an episode out of training", "correct corpus --episode ID --exclude"),
    ("Remove a password for good", "correct corpus --episode ID --steps 300-420 --erase"),
    ("Summarise a recording", "inspect recordings/evening-1"),
    ("See where every second went", "inspect corpus --ledger"),
    ("See each tester's usable hours", "list corpus testers"),
    ("Find March's worst recordings, and see why", "list corpus recordings --date 2026-03"),
    ("Get a clip of every bug mark", "clip corpus --marks --out clips"),
    (
        "Clip one build's marks, from recordings that have moved",
        "clip corpus --marks --build 1.4.2 --sources archive --out clips",
    ),
    ("Clip some steps", "clip corpus --episode ID --steps 120-300 --out clips"),
    ("List each game's screens, with a picture of each", "list corpus screens --pictures screens"),
    (
        "Freeze the play that is not idle, as corpus@active",
        "subset corpus active --skip-flags long_idle",
    ),
    ("Find the moments that look like a screenshot", "search corpus --image bug.png"),
    (
        "Find more like one step, and freeze them",
        "search corpus --like ID --step 310 --subset lava",
    ),
    ("Find words in tasks, notes, screens' names and pictures", "search corpus --text inventory"),
    ("Look for glitches, and save them for --from", "search corpus --rare --out rare.csv"),
    ("Freeze the spans that a query has found", "subset corpus jumps --from jumps.parquet"),
    ("Review a corpus", "studio corpus --open"),
    ("Export for a current version of LeRobot", "export corpus --format lerobot-v3 --out my-set"),
    ("Share a model without its real frames and keys", "export run --out shared-run"),
    ("Check a copy", "verify corpus"),
    ("Recover from a damaged or lost corpus.json", "rebuild corpus"),
    ("Remove all of a tester's play, at their request", "forget corpus run --tester t07"),
    ("Remove one recording", "forget corpus run --recording 4da9a3a0"),
    ("Train the tiny model", "train corpus --out run"),
    ("Train a world model to play inside, in the studio", "train corpus --out world --model whamm"),
    ("Continue a run, up to 5000 updates", "train --out run --resume --steps 5000"),
    (
        "Train on a GPU, from a bucket",
        "train s3://corpora/main --out run --preset base --device cuda",
    ),
    ("Score on held-out play", "eval run"),
    ("Score on other play", "eval run --corpus other"),
    ("Play a real game; LeftAlt+Shift+U stops", "play run --window Minetest"),
    ("Play a simulator", "play run --env vizdoom:defend_the_center --episodes 20"),
    ("Save this as ~/.local/share/bash-completion/completions/playtrace", "completions bash"),
    ("Save this as ~/.config/fish/completions/playtrace.fish", "completions fish"),
];

pub fn add_to(playtrace: Command) -> Command {
    let steps = FIRST_STEPS.map(|arguments| format!("\n  playtrace {arguments}")).concat();
    playtrace.after_help(format!("From play to a model:{steps}")).mut_subcommands(|command| {
        let text: String = for_command(command.get_name())
            .map(|(purpose, arguments)| format!("\n  # {purpose}\n  playtrace {arguments}"))
            .collect();
        command.after_help(format!("Examples:{text}"))
    })
}

pub fn for_command(name: &str) -> impl Iterator<Item = &(&str, &str)> {
    EXAMPLES.iter().filter(move |(_, arguments)| arguments.split(' ').next() == Some(name))
}
