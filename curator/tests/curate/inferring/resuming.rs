//! A run that is interrupted or divided into shards gives the same corpus as a whole one.

use anyhow::Result;
use playtrace_curator::{LabelOptions, forget_recording, infer::InverseDynamics, label, merge};
use playtrace_schemas::{
    PerMode,
    protocol::infer::{About, Inference, Request},
};
use playtrace_testbed::copy_folder;

use super::{
    inferred_spans, label_with,
    model::{CONTEXT, FakeModel},
    options, video_entry, video_steps, with_video,
};
use crate::{Bench, quiet};

#[test]
fn an_interrupted_run_and_shards_give_the_files_of_a_whole_run() {
    // The video has two pieces, of eight chunks and of one. The audit takes one more chunk.
    let whole = with_video(2100);
    let [interrupted, sharded] = [(); 2].map(|()| {
        let bench = Bench::new();
        copy_folder(&whole.out(), &bench.out()).unwrap();
        bench
    });
    let mut model = FakeModel::new("1");
    label_with(&whole, &mut model);
    assert_eq!((model.requests, model.longest_request), (10, 256 + 2 * CONTEXT));
    assert_eq!(inferred_spans(&video_steps(&whole.corpus())), [(0, 2098)]);

    let mut dying = FakeModel { max_requests: 8, ..FakeModel::new("1") };
    let error = label(&options(&interrupted), &mut dying, &quiet()).unwrap_err();
    assert!(format!("{error:#}").ends_with("it was killed") && interrupted.faults().is_empty());
    label_with(&interrupted, &mut FakeModel { max_requests: 2, ..FakeModel::new("1") });
    assert!(interrupted.corpus_files() == whole.corpus_files());

    let run_part = |part: &str, version| {
        let options = LabelOptions { shard: part.parse().ok(), ..options(&sharded) };
        label(&options, &mut FakeModel::new(version), &quiet()).unwrap()
    };
    let first = run_part("1/2", "1");
    let failed = merge(&sharded.out(), None, &quiet()).unwrap().failed;
    assert!(!failed.is_empty() && failed.iter().all(|own| own.cause.contains("--part 2/2")));
    let second = run_part("2/2", "1");
    assert_eq!([first.steps + second.steps, first.steps.min(second.steps)], [2099, 51]);
    assert_eq!(first.audit.len() + second.audit.len(), 1);
    assert_eq!(merge(&sharded.out(), None, &quiet()).unwrap().failed, []);
    assert!(sharded.corpus_files() == whole.corpus_files());

    run_part("1/2", "2");
    run_part("2/2", "3");
    let error = merge(&sharded.out(), None, &quiet()).unwrap_err().to_string();
    assert!(error.contains("labelled with two models"), "{error}");
    assert_eq!(label_with(&sharded, &mut FakeModel::new("3")).newly_labelled, 1);
}

fn only_shard(bench: &Bench) -> LabelOptions {
    LabelOptions { shard: "1/1".parse().ok(), audits: false, ..options(bench) }
}

#[test]
fn a_leftover_job_of_another_model_does_not_disturb_a_merge() {
    let bench = with_video(40);
    let run = |mut model: FakeModel| label(&only_shard(&bench), &mut model, &quiet());
    // One leftover job has failed, and from the second round on another has nothing to do.
    for (earlier, version) in [("0", "1"), ("1", "2"), ("2", "1")] {
        run(FakeModel { max_requests: 0, ..FakeModel::new("killed") }).unwrap_err();
        let idle = run(FakeModel { max_requests: 0, ..FakeModel::new(earlier) });
        assert_eq!(idle.is_ok(), earlier != "0");
        run(FakeModel::new(version)).unwrap();
        assert_eq!(merge(&bench.out(), None, &quiet()).unwrap().failed, []);
        let inferred = video_entry(&bench.corpus()).inferred_input.clone().unwrap();
        assert!(inferred.model.version == version && !bench.out().join(".labelling").exists());
    }
}

/// The video is forgotten while this model works on it.
struct Overtaken<'a>(FakeModel, &'a Bench);

impl InverseDynamics for Overtaken<'_> {
    fn about(&self) -> &About {
        self.0.about()
    }

    fn infer(&mut self, request: &Request) -> Result<Vec<PerMode<Option<Inference>>>> {
        forget_recording(&[self.1.out()], &video_entry(&self.1.corpus()).id, &quiet())?;
        self.0.infer(request)
    }
}

#[test]
fn a_shard_leaves_no_answers_for_play_that_was_forgotten_while_it_ran() {
    let bench = with_video(40);
    let mut model = Overtaken(FakeModel::new("1"), &bench);
    assert_eq!(label(&only_shard(&bench), &mut model, &quiet()).unwrap().steps, 39);
    let mut paths = bench.corpus_files().into_keys().map(|path| path.display().to_string());
    assert!(!paths.any(|path| path.contains(".labelling") && path.ends_with(".parquet")));
}
