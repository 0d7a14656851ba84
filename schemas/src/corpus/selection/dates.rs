//! Ranges of days, as people write them: `2026-03-14`, `2026-03`, or two of those around `..`.

use std::{fmt, str::FromStr};

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

/// Both ends are included. An end is a day, a month, a year, or empty for no limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DateRange {
    first: String,
    last: String,
}

impl DateRange {
    /// `date` is a day, as `YYYY-MM-DD`. Such text sorts as the days do.
    pub fn contains(&self, date: &str) -> bool {
        *self.first <= *date && (*date <= *self.last || date.starts_with(&self.last))
    }
}

impl FromStr for DateRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once("..").unwrap_or((text, text));
        let is_valid = |end: &str| {
            let day = match end.len() {
                0 => return true,
                4 => format!("{end}-01-01"),
                7 => format!("{end}-01"),
                _ => end.into(),
            };
            day.parse::<NaiveDate>().is_ok_and(|parsed| parsed.to_string() == day)
        };
        let range = Self { first: first.into(), last: last.into() };
        if text.is_empty() || !is_valid(first) || !is_valid(last) {
            let examples = "2026-03-14, 2026-03, 2026-03-01..2026-03-14 or 2026-03-14..";
            Err(format!("{text:?} is not a date or a range of dates; give one like {examples}"))
        } else if !range.contains(first) {
            Err(format!("{text:?} ends before it starts; give the earlier date first"))
        } else {
            Ok(range)
        }
    }
}

impl fmt::Display for DateRange {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.first == self.last && !self.first.is_empty() {
            true => write!(out, "{}", self.first),
            false => write!(out, "{}..{}", self.first, self.last),
        }
    }
}

impl TryFrom<String> for DateRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<DateRange> for String {
    fn from(range: DateRange) -> Self {
        range.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_includes_both_of_its_ends() {
        let days = ["2026-02-28", "2026-03-01", "2026-03-31", "2026-04-01"];
        let within = |text: &str| days.map(|day| text.parse::<DateRange>().unwrap().contains(day));
        assert_eq!(within("2026-03"), [false, true, true, false]);
        assert_eq!(within("2026-03-31"), [false, false, true, false]);
        assert_eq!(within("2026-03-31.."), [false, false, true, true]);
        assert_eq!(within("..2026-03"), [true, true, true, false]);
        assert_eq!(within("2026..2026-03-01"), [true, true, false, false]);
    }

    #[test]
    fn a_date_in_another_form_or_order_is_refused() {
        for text in ["", "03/14/2026", "2026-3-1", "2026-02-30", "2026-04..2026-03", "today"] {
            assert!(text.parse::<DateRange>().is_err(), "{text}");
        }
    }
}
