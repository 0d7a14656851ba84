//! The filters that every command which reads steps shares.

use std::path::PathBuf;

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use playtrace_schemas::{
    Mode,
    corpus::{DateRange, Selection, Split, flag},
};

const HEADING: &str = "Filters (each can be repeated)";

#[derive(Args, Clone, Default)]
pub struct SelectionArgs {
    /// Use only this game
    #[arg(long = "game", alias = "games", value_name = "NAME", help_heading = HEADING)]
    games: Vec<String>,
    /// Use only this build of the game
    #[arg(long = "build", alias = "builds", value_name = "NAME", help_heading = HEADING)]
    builds: Vec<String>,
    /// Use only this tester's play
    #[arg(long = "tester", alias = "testers", value_name = "ID", help_heading = HEADING)]
    testers: Vec<String>,
    /// Use only what was recorded on this day, month or range, such as 2026-03-01..2026-03-14 (in UTC)
    #[arg(long = "date", alias = "dates", value_name = "DATE", help_heading = HEADING)]
    dates: Vec<DateRange>,
    /// Use only this split
    #[arg(long = "split", alias = "splits", value_name = "SPLIT", help_heading = HEADING, value_delimiter = ',', value_parser = split_parser())]
    splits: Vec<Split>,
    /// Use only steps in this mode
    #[arg(long = "mode", alias = "modes", value_name = "MODE", help_heading = HEADING, value_delimiter = ',', value_parser = mode_parser())]
    modes: Vec<Mode>,
    /// Use only steps that show this screen
    #[arg(long = "screen", alias = "screens", value_name = "NAME|ID", help_heading = HEADING)]
    screens: Vec<String>,
    /// Use only steps with this task
    #[arg(long = "task", alias = "tasks", value_name = "TEXT", help_heading = HEADING)]
    tasks: Vec<String>,
    /// Use only steps with one of these flags
    #[arg(long = "flags", alias = "flag", value_name = "FLAG,…", help_heading = HEADING, value_delimiter = ',', value_parser = flag::BY_SEVERITY, hide_possible_values = true)]
    flags: Vec<String>,
    /// Leave out this game
    #[arg(long = "skip-game", alias = "skip-games", value_name = "NAME", help_heading = HEADING)]
    skip_games: Vec<String>,
    /// Leave out this build of the game
    #[arg(long = "skip-build", alias = "skip-builds", value_name = "NAME", help_heading = HEADING)]
    skip_builds: Vec<String>,
    /// Leave out this tester's play
    #[arg(long = "skip-tester", alias = "skip-testers", value_name = "ID", help_heading = HEADING)]
    skip_testers: Vec<String>,
    /// Leave out what was recorded on this day, month or range
    #[arg(long = "skip-date", alias = "skip-dates", value_name = "DATE", help_heading = HEADING)]
    skip_dates: Vec<DateRange>,
    /// Leave out this split
    #[arg(long = "skip-split", alias = "skip-splits", value_name = "SPLIT", help_heading = HEADING, value_delimiter = ',', value_parser = split_parser())]
    skip_splits: Vec<Split>,
    /// Leave out steps in this mode
    #[arg(long = "skip-mode", alias = "skip-modes", value_name = "MODE", help_heading = HEADING, value_delimiter = ',', value_parser = mode_parser())]
    skip_modes: Vec<Mode>,
    /// Leave out steps that show this screen
    #[arg(long = "skip-screen", alias = "skip-screens", value_name = "NAME|ID", help_heading = HEADING)]
    skip_screens: Vec<String>,
    /// Leave out steps with this task
    #[arg(long = "skip-task", alias = "skip-tasks", value_name = "TEXT", help_heading = HEADING)]
    skip_tasks: Vec<String>,
    /// Leave out steps with one of these flags
    #[arg(long = "skip-flags", alias = "skip-flag", value_name = "FLAG,…", help_heading = HEADING, value_delimiter = ',', value_parser = flag::BY_SEVERITY)]
    skip_flags: Vec<String>,
    /// Use only the spans in this Parquet or CSV file, which has episode_id, and optionally step and steps
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    from: Option<PathBuf>,
}

/// The filters of a command that by default leaves out the steps which are known to be wrong.
#[derive(Args, Clone, Default)]
pub struct TrainingSelectionArgs {
    #[command(flatten)]
    filters: SelectionArgs,
    /// Also use steps with these flags, if the command would leave them out
    #[arg(long, value_name = "FLAG,…", help_heading = HEADING, value_delimiter = ',', value_parser = PossibleValuesParser::new(flag::left_out_by_default()))]
    keep_flags: Vec<String>,
}

impl From<SelectionArgs> for Selection {
    fn from(args: SelectionArgs) -> Self {
        Self {
            games: args.games,
            builds: args.builds,
            testers: args.testers,
            dates: args.dates,
            splits: args.splits,
            modes: args.modes,
            screens: args.screens,
            tasks: args.tasks,
            flags: args.flags,
            skip_games: args.skip_games,
            skip_builds: args.skip_builds,
            skip_testers: args.skip_testers,
            skip_dates: args.skip_dates,
            skip_splits: args.skip_splits,
            skip_modes: args.skip_modes,
            skip_screens: args.skip_screens,
            skip_tasks: args.skip_tasks,
            skip_flags: args.skip_flags,
            from: args.from,
            ..Self::default()
        }
    }
}

impl From<TrainingSelectionArgs> for Selection {
    fn from(TrainingSelectionArgs { filters, keep_flags }: TrainingSelectionArgs) -> Self {
        Self { keep_flags, ..filters.into() }
    }
}

fn split_parser() -> impl TypedValueParser<Value = Split> {
    named(Split::ALL, Split::name)
}

fn mode_parser() -> impl TypedValueParser<Value = Mode> {
    named(Mode::ALL, Mode::name)
}

fn named<T: Copy + Send + Sync + 'static, const N: usize>(
    values: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(values.map(name)).map(move |given| {
        values.into_iter().find(|&value| name(value) == given).expect("clap checked it")
    })
}
