//! Writes JSON that is indented down to some level, and compact below it.

use std::io::{Result, Write};

use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter, PrettyFormatter, Serializer};

pub fn to_string(value: &impl Serialize, indented_levels: usize) -> anyhow::Result<String> {
    let layout = Layout { pretty: PrettyFormatter::new(), depth: 0, indented_levels };
    let mut json = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut json, layout))?;
    Ok(String::from_utf8(json)?)
}

struct Layout {
    pretty: PrettyFormatter<'static>,
    /// The number of arrays and objects that are open.
    depth: usize,
    indented_levels: usize,
}

/// Implements each method by the formatter for the present depth. `opens` and `closes` are the
/// numbers of levels that the method opens before it writes, and closes afterwards.
macro_rules! by_depth {
    ($($method:ident($($first:ident)?): opens $opens:literal, closes $closes:literal;)*) => {$(
        fn $method<W: ?Sized + Write>(&mut self, out: &mut W $(, $first: bool)?) -> Result<()> {
            self.depth += $opens;
            let result = match self.depth <= self.indented_levels {
                true => self.pretty.$method(out $(, $first)?),
                false => CompactFormatter.$method(out $(, $first)?),
            };
            self.depth -= $closes;
            result
        }
    )*};
}

impl Formatter for Layout {
    by_depth! {
        begin_array(): opens 1, closes 0;
        begin_array_value(is_first): opens 0, closes 0;
        end_array_value(): opens 0, closes 0;
        end_array(): opens 0, closes 1;
        begin_object(): opens 1, closes 0;
        begin_object_key(is_first): opens 0, closes 0;
        begin_object_value(): opens 0, closes 0;
        end_object_value(): opens 0, closes 0;
        end_object(): opens 0, closes 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outer_levels_are_indented() {
        let value = serde_json::json!({"a": [{"b": [1, 2]}, {}], "c": []});
        let expected = "{\n  \"a\": [\n    {\"b\":[1,2]},\n    {}\n  ],\n  \"c\": []\n}";
        assert_eq!(to_string(&value, 2).unwrap(), expected);
        let pretty = serde_json::to_string_pretty(&value).unwrap();
        assert_eq!(to_string(&value, usize::MAX).unwrap(), pretty);
    }
}
