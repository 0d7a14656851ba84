//! Applies a TOML table of changes to settings. This comes before serde reads them, so that an error
//! can give a setting's whole path, and suggest one from another table.

use anyhow::{Context, Result, bail, ensure};
use playtrace_schemas::{Size, settings::suggestion};
use toml::{Table, Value};

const COMMON_SHARES: [&str; 4] =
    ["weight_averaging", "data.mode_balance", "data.clips", "data.inferred_weight"];
/// This setting is either "auto" or a number, whichever of the two it was before.
const ACCUMULATE: &str = "compute.accumulate";
/// This setting is a size, or a number for the side of a square.
const PICTURE: &str = "picture";

/// A number must be above 0, unless its path is listed here.
pub struct NumberRanges {
    pub non_negative: &'static [&'static str],
    /// These are from 0 to 1.
    pub shares: &'static [&'static str],
}

struct Overlay {
    all_paths: Vec<String>,
    ranges: NumberRanges,
}

/// `base` must hold every setting, since each change is checked against the value that it replaces.
pub fn apply(mut base: Table, changes: Table, ranges: NumberRanges) -> Result<Table> {
    Overlay { all_paths: paths(&base, ""), ranges }.apply(&mut base, changes, "")?;
    Ok(base)
}

fn paths(table: &Table, prefix: &str) -> Vec<String> {
    let with_children = |(name, value): (&String, &Value)| {
        let children = value.as_table().map(|table| paths(table, &format!("{prefix}{name}.")));
        children.into_iter().flatten().chain([format!("{prefix}{name}")])
    };
    table.iter().flat_map(with_children).collect()
}

impl Overlay {
    fn apply(&self, base: &mut Table, changes: Table, prefix: &str) -> Result<()> {
        let known = Vec::from_iter(base.keys().map(|name| format!("{prefix}{name}"))).join(", ");
        for (name, change) in changes {
            let path = format!("{prefix}{name}");
            let setting = base.get_mut(&name).with_context(|| {
                let meant = suggestion(&path, self.all_paths.iter().map(String::as_str));
                format!("{path} is no setting; there are: {known}.{meant}")
            })?;
            match (setting, change) {
                (setting, new) if path == ACCUMULATE => {
                    if new.as_str() != Some("auto") {
                        let number = new.as_integer().map(|new| new as f64);
                        self.check_number(&path, "\"auto\" or a whole number", number)?;
                    }
                    *setting = new;
                }
                (setting, new) if path == PICTURE => {
                    let size = Size::or_square(new).map(String::from);
                    let remedy = "picture must be a size such as \"128x96\", or a square's side";
                    *setting = size.context(remedy)?.into();
                }
                (Value::Table(table), Value::Table(changes)) => {
                    self.apply(table, changes, &format!("{path}."))?
                }
                (Value::Table(_), _) => bail!("{path} must be a table, as in [{path}]"),
                (Value::Integer(value), new) => {
                    let new = new.as_integer();
                    self.check_number(&path, "a whole number", new.map(|new| new as f64))?;
                    *value = new.unwrap_or_default();
                }
                (Value::Float(value), new) => {
                    let new = new.as_float().or(new.as_integer().map(|new| new as f64));
                    *value = self.check_number(&path, "a number", new)?;
                }
                (setting, new) => {
                    let kind = match setting {
                        Value::Boolean(_) => "true or false",
                        Value::Array(_) => "a list, in square brackets",
                        _ => "text, in quotes",
                    };
                    ensure!(setting.same_type(&new), "{path} must be {kind}");
                    *setting = new;
                }
            }
        }
        Ok(())
    }

    fn check_number(&self, path: &str, kind: &str, number: Option<f64>) -> Result<f64> {
        let is_share = COMMON_SHARES.contains(&path) || self.ranges.shares.contains(&path);
        let (range, in_words) = match is_share {
            true => (0.0..=1.0, "from 0 to 1"),
            false if self.ranges.non_negative.contains(&path) => (0.0..=f64::MAX, "from 0 up"),
            false => (f64::MIN_POSITIVE..=f64::MAX, "above 0"),
        };
        let number = number.filter(|number| range.contains(number));
        number.with_context(|| format!("{path} must be {kind} {in_words}"))
    }
}
