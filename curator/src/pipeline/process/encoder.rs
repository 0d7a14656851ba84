//! Encodes and labels one input into an entry.

use anyhow::Result;
use playtrace_schemas::{
    corpus::{Corrections, Entry, Labelling, LedgerRow, Settings, Stats, Status},
    seconds,
};

use crate::{
    annotate::Annotator,
    diagnostics::Warnings,
    encode::{Workers, borders, ingest},
    pipeline::{context::Context, input::ScannedInput, rules, video_rate::VideoRates},
    privacy::{self, RedactionPlan},
    profiles::Profiles,
    store::Staging,
    timeline::{RepairLog, left_out},
};

pub struct Encoder<'a> {
    pub context: &'a Context<'a>,
    pub settings: Settings,
    pub video_rates: &'a VideoRates,
    pub profiles: Profiles,
    pub corrections: &'a Corrections,
    pub workers: &'a Workers,
    pub warnings: Warnings<'a>,
}

impl Encoder<'_> {
    /// Returns how many inputs to read at once. Their threads mostly wait for the pool.
    pub fn threads(&self) -> usize {
        self.workers.pool.current_num_threads() + 1
    }

    /// Stages the files of an input that is to replace the `old` entry.
    pub fn encode(
        &self,
        input: &ScannedInput,
        old: Option<&Entry>,
        staging: &Staging,
    ) -> Result<Entry> {
        let Self { context, profiles, corrections, .. } = self;
        let Settings { size, split_by, .. } = self.settings;
        let rate = input.rate(old, self.settings, self.video_rates);
        let mut repairs = RepairLog::default();
        let reader = input.reader.as_ref().expect("only an input that was scanned here is encoded");
        let (mut info, source) = reader.open(rate, &mut repairs)?;
        if let Some(video) = &info.plain_video {
            // A video that has grown keeps the id under which the corpus first had it.
            info.id.clone_from(&input.id);
            info.crop = self.workers.pool.install(|| borders::find(video))?;
        }
        let current = rules::from_profiles(input, old, &context.config, profiles);
        let erasures = privacy::erasures(corrections.for_recording(&input.id));
        let redaction = rules::for_input(&info.redaction, old, &current, &erasures);
        let plan = RedactionPlan::from_input(&redaction.without(&info.redaction), &**reader)?;
        let plan = plan.cropped(info.crop);
        let source = plan.apply(source, info.rate);
        let ingested = ingest(&info, source, Some(size), &mut repairs, staging, self.workers)?;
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
            split: split_by.split(&input.id, ""),
            rate: info.rate,
            size,
            crop: info.crop,
            episodes: Default::default(),
            steps: Default::default(),
            video: ingested.video,
            audio: ingested.audio,
            evidence: Some(ingested.evidence),
            events: None,
            state_slots: info.state_slots,
            pad_slots: if ingested.has_pad { info.pad_slots } else { Vec::new() },
            repairs: repairs.counts(),
            stats: Stats { steps: ingested.steps, ..Stats::default() },
            ledger: repairs.left_out.iter().map(left_out).collect(),
            usage: None,
            sync: None,
            agreement: None,
            screens: Vec::new(),
            steps_by_screen: Default::default(),
            origin: input.origin.clone(),
            labelling: Labelling { has_structure: true, ..Labelling::default() },
            redaction,
            inferred_input: None,
            input_audit: None,
            selected: None,
        };
        context.config.inherit_overrides(&mut entry, old);
        let annotator = Annotator { staging, profiles, corrections, split_by };
        self.workers.pool.install(|| annotator.annotate_alone(&mut entry))?;

        let title = input.title();
        for kind in entry.repairs.keys() {
            let Some(loss) = repairs.take_loss(kind) else { continue };
            self.warnings.add(kind, &title, format!("{title}: {loss}"));
        }
        if let Some(crop) = entry.crop {
            context.progress.note(&format!("{title} has black borders, and was cropped to {crop}"));
        }
        let typing_s = seconds(entry.left_out_ns(left_out::TYPING));
        if typing_s > 0.0 {
            context.progress.note(&format!(
                "{}: {typing_s:.1} s look like typing, and were left out; the source still has them",
                input.source
            ));
        }
        Ok(entry)
    }
}
