//! Which of the corpora's steps to load.

use anyhow::Result;
use playtrace_schemas::{
    Rate,
    corpus::{Selection, Selector, flag},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadOptions {
    pub selection: Selection,
    /// Flags to leave out by default too, because the reader cannot do without what such steps lack.
    pub unusable_flags: &'static [&'static str],
    /// If set, recordings at other rates are left out.
    pub rate: Option<Rate>,
    /// Whether a step with inferred input is read as one with `missing_input`.
    pub ignores_inferred_input: bool,
}

impl LoadOptions {
    /// Returns the selection without its `skip_flags`. The loader applies those as it reads each
    /// step's flags, and so can count the steps that each one leaves out.
    pub(super) fn selection_before_flags(&self) -> Result<Selection> {
        let mut selection = self.selection.clone();
        let skip_flags = std::mem::take(&mut selection.skip_flags);
        // Making a selector checks the flags' names.
        Selector::new(&Selection { skip_flags, ..Selection::default() }, &[])?;
        Ok(selection)
    }

    /// The flags for which a selected step is left out, the most severe first.
    pub(super) fn left_out_flags(&self) -> Vec<&'static str> {
        let by_default = self.selection.left_out_flags(self.unusable_flags);
        let is_left_out = |name: &&str| {
            by_default.contains(name) || self.selection.skip_flags.iter().any(|own| own == name)
        };
        flag::BY_SEVERITY.into_iter().filter(is_left_out).collect()
    }
}
