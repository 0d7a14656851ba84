//! One input into an entry, with its files staged.

use anyhow::Result;
use playtrace_schemas::{
    corpus::{DEFAULT_RATE, Entry, LedgerRow, Redaction, Settings, Stats, Status},
    seconds,
};
use playtrace_util::progress::Progress;

use crate::{
    annotate::{Annotator, Taught},
    encode::{Workers, ingest},
    privacy::{self, Plan},
    replacement::ensure_may_replace,
    request::Request,
    store::Staging,
    survey::Surveyed,
    timeline::{Repairs, left_out},
};

pub struct Reader<'a> {
    pub request: &'a Request,
    pub annotator: Annotator<'a>,
    pub settings: Settings,
    pub workers: &'a Workers,
    pub progress: &'a dyn Progress,
}

impl Reader<'_> {
    /// They mostly wait for the pool, which does the decoding and encoding.
    pub fn threads(&self) -> usize {
        self.workers.pool.current_num_threads() + 1
    }

    /// Reads an input that is to take the place of any `old` entry.
    pub fn read(&self, input: &Surveyed, old: Option<&Entry>) -> Result<Entry> {
        let entry = self.prepare(input, old)?;
        check_replacement(&entry, old, self.annotator.staging, self.progress)?;
        Ok(entry)
    }

    /// The same, but it leaves to a merge the question of whether it may take that place.
    pub fn prepare(&self, input: &Surveyed, old: Option<&Entry>) -> Result<Entry> {
        let (mut repairs, size) = (Repairs::default(), self.settings.size);
        let opened = input.input.as_ref().expect("only what is at hand is read");
        let (info, source) = opened.open(self.settings.rate, &mut repairs)?;
        let redaction = self.redaction_for(input, old, &info.redaction);
        // A source's keys are searched at one rate, so that the same spans go whatever the corpus's rate is.
        let plan = Plan::new(&redaction.beyond(&info.redaction), DEFAULT_RATE, |emit| {
            let mut unreported = Repairs::default();
            opened.open(Some(DEFAULT_RATE), &mut unreported)?.1(&mut unreported, emit)
        })?;
        let source = plan.apply(source, info.rate);
        let ingested =
            ingest(&info, source, Some(size), &mut repairs, self.annotator.staging, self.workers)?;
        let left_out = |(&reason, &duration_ns): (&&str, &i64)| LedgerRow {
            status: Status::LeftOut,
            reason: Some(reason.into()),
            mode: None,
            duration_ns,
        };
        let mut entry = Entry {
            id: info.id,
            content_id: info.content_id,
            source: input.name.clone(),
            source_format: info.format.into(),
            game: info.game,
            tester: info.tester,
            task: info.task,
            task_changes: info.task_changes,
            split: self.settings.split_by.split(&input.id, ""),
            rate: info.rate,
            size,
            episodes: Default::default(),
            steps: Default::default(),
            video: ingested.video,
            evidence: Some(ingested.evidence),
            events: None,
            state_slots: info.state_slots,
            pad_slots: if ingested.has_pad { info.pad_slots } else { Vec::new() },
            repairs: repairs.counts(),
            stats: Stats { steps: ingested.steps, ..Stats::default() },
            ledger: repairs.left_out.iter().map(left_out).collect(),
            sync: None,
            agreement: None,
            origin: input.origin.clone(),
            labelling: Default::default(),
            redaction,
        };
        inherit_overrides(&mut entry, old, self.request);
        self.annotator.annotate(&mut entry, &Taught::default())?;
        repairs.losses().for_each(|loss| self.progress.warn(&format!("{}: {loss}", input.title())));
        let typing_ns = entry.left_out_ns(left_out::TYPING);
        if typing_ns > 0 {
            self.progress.note(&format!(
                "{}: {:.1} s look like typing, and were left out; the source still has them",
                input.source,
                seconds(typing_ns)
            ));
        }
        Ok(entry)
    }

    /// Every rule that the recording is to follow. A chat, mask or erasure that it once had holds
    /// for good, and only the search for typing can be turned off.
    fn redaction_for(&self, input: &Surveyed, old: Option<&Entry>, own: &Redaction) -> Redaction {
        let rules = input.rules(old, self.request, self.annotator.profiles);
        let mut redaction = own.clone();
        old.iter().for_each(|old| redaction.add(&old.redaction));
        redaction.add(&rules);
        redaction.add(&privacy::erasures(self.annotator.corrections.for_recording(&input.id)));
        Redaction { typing: rules.typing, ..redaction }
    }
}

/// Fails unless a new entry may take the place of any `old` one.
pub fn check_replacement(
    entry: &Entry,
    old: Option<&Entry>,
    staging: &Staging,
    progress: &dyn Progress,
) -> Result<()> {
    let Some(old) = old else { return Ok(()) };
    ensure_may_replace(entry, old, staging)?;
    if old.origin.location != entry.origin.location {
        progress.note(&format!("{} replaces {}, which has its id", entry.source, old.source));
    }
    Ok(())
}

/// Gives a new entry what the request says, or else what an earlier one said of the `old` entry.
pub fn inherit_overrides(entry: &mut Entry, old: Option<&Entry>, request: &Request) {
    if let Some(old) = old {
        entry.labelling.infer_modes = old.labelling.infer_modes;
        entry.labelling.fix_sync = old.labelling.fix_sync;
    }
    let kept = |of: fn(&Entry) -> [&String; 2]| {
        old.map(of).filter(|[used, own]| used != own).map_or(of(entry)[1], |[used, _]| used).clone()
    };
    (entry.game, entry.tester, entry.task) = (
        kept(|entry| [&entry.game, &entry.origin.game]),
        kept(|entry| [&entry.tester, &entry.origin.tester]),
        kept(|entry| [&entry.task, &entry.origin.task]),
    );
    if entry.task != entry.origin.task {
        entry.task_changes.clear();
    }
    request.apply_to_entry(entry);
}
