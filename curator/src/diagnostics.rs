//! Reports faults of inputs, and folds a warning that applies to many of them into one.

use std::{collections::BTreeMap, path::Path, sync::Mutex};

use playtrace_util::progress::{Failure, Progress};

/// Up to this many warnings of one kind are shown in full.
const MAX_LISTED: usize = 3;

/// Creates a failure whose cause begins with the `section` of the path that failed, if it has one.
pub fn failure_in(
    path: impl AsRef<Path>,
    section: Option<String>,
    cause: anyhow::Error,
) -> Failure {
    Failure::new(path, &section.into_iter().fold(cause, anyhow::Error::context))
}

/// Quotes a path for a command that the user may paste into a shell.
pub fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    // Windows has no POSIX shell, and no path there has a double quote.
    if cfg!(windows) {
        return format!("\"{text}\"");
    }
    shlex::Quoter::new().allow_nul(true).quote(&text).expect("only a NUL is refused").into()
}

/// What a reader has to say of a whole data set, before any of its episodes is read.
#[derive(Default)]
pub struct Diagnostics {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub failures: Vec<anyhow::Error>,
}

impl Diagnostics {
    pub fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    pub fn warn(&mut self, text: String) {
        self.warnings.push(text);
    }

    /// Records that a part of the data set cannot be used, while the rest can.
    pub fn fail(&mut self, cause: anyhow::Error) {
        self.failures.push(cause);
    }

    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    /// Shows the notes and warnings under the data set's `name`, and returns the failures.
    pub fn report(&self, name: &Path, progress: &dyn Progress) -> Vec<Failure> {
        let message = |text| format!("{}: {text}", name.display());
        self.notes.iter().for_each(|text| progress.note(&message(text)));
        self.warnings.iter().for_each(|text| progress.warn(&message(text)));
        self.failures.iter().map(|cause| Failure::new(name, cause)).collect()
    }
}

/// Collects warnings by kind, and shows them when it is dropped.
pub struct Warnings<'a> {
    progress: &'a dyn Progress,
    /// Each warning is the name of its subject and its message.
    by_kind: Mutex<BTreeMap<String, Vec<(String, String)>>>,
}

impl<'a> Warnings<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self { progress, by_kind: Mutex::default() }
    }

    /// Adds a `message` about `subject`. The `kind` only groups warnings, and is never shown.
    pub fn add(&self, kind: &str, subject: &str, message: String) {
        let mut by_kind = self.by_kind.lock().expect("nothing panics while holding it");
        by_kind.entry(kind.into()).or_default().push((subject.into(), message));
    }
}

impl Drop for Warnings<'_> {
    fn drop(&mut self) {
        for group in self.by_kind.get_mut().into_iter().flat_map(BTreeMap::values_mut) {
            let count = group.len();
            group.sort();
            if count <= MAX_LISTED {
                group.iter().for_each(|(_, message)| self.progress.warn(message));
                continue;
            }
            let first: Vec<&str> = group[..MAX_LISTED].iter().map(|(name, _)| &**name).collect();
            let listed = format!("{} and {} more", first.join(", "), count - MAX_LISTED);
            let example = &group[0].1;
            self.progress
                .warn(&format!("{example}. There are {count} such warnings, for {listed}"));
        }
    }
}
