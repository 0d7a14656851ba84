//! Divides recordings into groups of bounded size, for the files that each cover one group.
//!
//! A group that is too large is split by the next bit of its ids' hashes. The groups thus depend
//! only on which recordings there are, and one more recording changes only one group.

use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{Entry, LiveFile},
};

use crate::features::statistics::hash_text;

/// A group exceeds these only if it has a single recording.
#[derive(Clone, Copy)]
pub struct Limits {
    pub recordings: usize,
    pub steps: u64,
}

pub struct Group<'a> {
    /// The bits with which the hashes of the members' ids begin, such as `011`.
    pub prefix: String,
    pub members: Vec<&'a Entry>,
}

impl Group<'_> {
    /// Whether the group with this prefix, in an earlier division, may have had some of the members.
    pub fn overlaps(&self, prefix: &str) -> bool {
        self.prefix.starts_with(prefix) || prefix.starts_with(&self.prefix)
    }

    /// Hashes the content of the members' `files`.
    pub fn digest<'a, Files: IntoIterator<Item = &'a LiveFile>>(
        &'a self,
        files: impl Fn(&'a Entry) -> Files,
    ) -> String {
        let files = self.members.iter().flat_map(|entry| files(entry));
        sha256_of(files.map(|file| &*file.sha256).collect::<String>().as_bytes())[..32].into()
    }
}

/// Within each group, the entries keep their order.
pub fn divide<'a>(entries: impl Iterator<Item = &'a Entry>, limits: Limits) -> Vec<Group<'a>> {
    let hashed: Vec<_> = entries.map(|entry| (hash_text(0, &entry.id), entry)).collect();
    let mut pending = vec![(String::new(), hashed)];
    let mut groups = Vec::new();
    while let Some((prefix, hashed)) = pending.pop() {
        let steps: u64 = hashed.iter().map(|(_, entry)| entry.stats.steps).sum();
        let is_too_large = hashed.len() > limits.recordings || steps > limits.steps;
        if is_too_large && hashed.len() > 1 && prefix.len() < u64::BITS as usize {
            let (ones, zeros) =
                hashed.into_iter().partition(|(hash, _)| hash >> prefix.len() & 1 == 1);
            pending.extend([(format!("{prefix}1"), ones), (format!("{prefix}0"), zeros)]);
        } else if !hashed.is_empty() {
            groups
                .push(Group { prefix, members: hashed.into_iter().map(|(_, own)| own).collect() });
        }
    }
    groups
}
