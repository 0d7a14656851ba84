//! Splits a range of steps into runs.

/// A range of step numbers.
type Steps = std::ops::Range<usize>;

/// Splits `all` before each index, other than the first, at which `starts_run` holds.
pub fn split_at(all: Steps, starts_run: impl Fn(usize) -> bool) -> impl Iterator<Item = Steps> {
    let mut start = all.start;
    std::iter::from_fn(move || {
        let end = (start + 1..all.end).find(|&index| starts_run(index)).unwrap_or(all.end);
        let run = std::mem::replace(&mut start, end)..end;
        (!run.is_empty()).then_some(run)
    })
}

/// Splits `all` into the longest runs that have one value of `key`.
pub fn runs<K: PartialEq>(all: Steps, key: impl Fn(usize) -> K) -> impl Iterator<Item = Steps> {
    split_at(all, move |index| key(index) != key(index - 1))
}

/// Returns the longest runs of indices at which `holds` is true.
pub fn runs_where(all: Steps, holds: impl Fn(usize) -> bool + Copy) -> impl Iterator<Item = Steps> {
    runs(all, holds).filter(move |run| holds(run.start))
}
