//! The cached passes against the plain one: all tokens in one softmax, with the paper's mask.

use super::*;
use crate::{config::Mask, models::wam::attention::HIDDEN};

#[derive(Clone, Copy, PartialEq)]
enum Role {
    History,
    Clean(usize),
    Video(usize),
    Action(usize),
}

fn sees(query: Role, key: Role, mask: Mask) -> bool {
    use self::Role::*;
    match (query, key) {
        (_, History) => true,
        (Clean(now) | Video(now) | Action(now), Clean(then)) => then <= now,
        (Video(a), Action(b)) | (Action(a), Video(b)) => a == b && mask == Mask::Joint,
        _ => query == key,
    }
}

fn full_pass(model: &Wam, batch: &Batch, noisy: &[[Noisy; 2]]) -> Vec<Output> {
    let Wam { video, action, context, rotations, .. } = model;
    let (history, (segments, counts)) =
        model.history.as_ref().zip(batch.segments.as_ref()).unwrap();
    let recall = history.recall(&history.pooled(segments), counts).unwrap();
    let task = context.of_task(batch.task.as_ref());
    let known = |tokens, rotations| {
        video.enter(tokens, &Tensor::from_slice2(&[[0f32]]), rotations, told(task.as_ref(), [0]))
    };
    let anchor = |plan: usize| window::newest_frame(&batch.tokens.narrow(1, plan as i64, 1));
    let mut groups = vec![(Role::History, video, known(recall.tokens.unsqueeze(1), None))];
    for (plan, [actions, frames]) in noisy.iter().enumerate() {
        let newest = batch.newest.as_ref().unwrap().narrow(1, plan as i64, 1);
        let latent = Tensor::cat(&[batch.tokens.narrow(1, plan as i64, 1), anchor(plan)], 3);
        let clean = video.embed(&latent) + model.stem.as_ref().unwrap().apply(&newest);
        let state = batch.state.as_ref().unwrap().narrow(1, 0, (plan * BLOCK + 1) as i64);
        let context = context.of_plan(task.as_ref(), Some(&state));
        let with_anchor = Tensor::cat(&[&frames.values, &anchor(plan).repeat([1, 2, 1, 1])], 3);
        let enter = |stream: &Stream, values, noisy: &Noisy, rotations| {
            stream.enter(
                stream.embed(values),
                &noisy.sigma,
                Some(rotations),
                told(context.as_ref(), [0]),
            )
        };
        groups.extend([
            (Role::Clean(plan), video, known(clean, Some(rotations.of_latents(plan, 1)))),
            (
                Role::Video(plan),
                video,
                enter(video, &with_anchor, frames, rotations.of_latents(plan + 1, 2)),
            ),
            (
                Role::Action(plan),
                action,
                enter(action, &actions.values, actions, rotations.of_blocks(plan, 2)),
            ),
        ]);
    }

    let length = |hidden: &Hidden| hidden.tokens.size()[1] * hidden.tokens.size()[2];
    let lengths: Vec<i64> = groups.iter().map(|(.., hidden)| length(hidden)).collect();
    let roles = groups.iter().flat_map(|(role, _, hidden)| vec![*role; length(hidden) as usize]);
    let score = |query, key| if sees(query, key, model.config.model.mask) { 0.0 } else { HIDDEN };
    let rows: Vec<Vec<f32>> =
        roles.clone().map(|query| roles.clone().map(|key| score(query, key)).collect()).collect();
    let mask = Tensor::from_slice2(&rows)
        + recall.mask().constant_pad_nd([0, rows.len() as i64 - lengths[0]]);
    for layer in 0..video.layers.len() {
        let project = |(_, stream, hidden): &(_, &Stream, _)| {
            stream.layers[layer].project(hidden, &stream.layers[layer].modulations(hidden))
        };
        let projected: Vec<_> = groups.iter().map(project).collect();
        let [queries, keys, values] = [0, 1, 2].map(|part| {
            Tensor::cat(&projected.iter().map(|all| &all[part]).collect::<Vec<_>>(), 2)
        });
        let scores = queries.matmul(&keys.transpose(2, 3)) / (keys.size()[3] as f64).sqrt() + &mask;
        let attended = scores.softmax(3, Kind::Float).matmul(&values).transpose(1, 2).flatten(2, 3);
        for ((_, stream, hidden), attended) in
            groups.iter_mut().zip(attended.split_with_sizes(&lengths, 1))
        {
            let modulations = stream.layers[layer].modulations(hidden);
            stream.layers[layer].finish(hidden, &attended, &modulations);
        }
    }
    let output = |plan: usize| {
        let video = model.video_velocity(&groups[3 * plan + 2].2, &noisy[plan][1], &anchor(plan));
        model.output(&groups[3 * plan + 3].2, Some(video))
    };
    (0..PLANS).map(output).collect()
}

#[test]
fn the_cached_pass_equals_the_full_pass_with_either_mask() {
    for mask in ["decoupled", "joint"] {
        let (model, batch) = (scrambled_model(&format!("model.mask = '{mask}'")), batch());
        let noisy = noisy_plans(&batch);
        for (cached, full) in
            predicted(&model, &batch, &noisy).iter().zip(full_pass(&model, &batch, &noisy))
        {
            for (cached, full) in halves(cached).iter().zip(halves(&full)) {
                assert!(
                    cached.allclose(&full, 1e-4, 1e-4, false),
                    "{mask}: {}",
                    (cached - &full).abs().max()
                );
            }
        }
    }
}

/// Changes a part of the input, and tells whose outputs changed: `V` for a plan's video and `A`
/// for its actions or modes, plan by plan.
fn changed_by(mask: &str, part: impl Fn(&Batch, &[[Noisy; 2]]) -> Tensor) -> String {
    let (model, batch) = (scrambled_model(&format!("model.mask = '{mask}'")), batch());
    let noisy = noisy_plans(&batch);
    let before = predicted(&model, &batch, &noisy);
    let _ = part(&batch, &noisy).fill_(0.37);
    let plan = |(before, after): (&Output, Output)| -> String {
        let pairs = halves(before).into_iter().zip(halves(&after)).zip(['V', 'A']);
        pairs.map(|((before, after), mark)| if before.equal(&after) { '-' } else { mark }).collect()
    };
    before.iter().zip(predicted(&model, &batch, &noisy)).map(plan).collect::<Vec<_>>().join(" ")
}

#[test]
fn what_is_seen_changes_the_plans_from_then_on_and_no_earlier_one() {
    let changed = |part: fn(&Batch) -> Option<&Tensor>, index| {
        changed_by("decoupled", |batch, _| part(batch).unwrap().select(1, index))
    };
    let from_each_plan_on = ["VA VA VA", "-- VA VA", "-- -- VA"];
    assert_eq!(
        [0, 1, 2].map(|latent| changed(|batch| Some(&batch.tokens), latent)),
        from_each_plan_on
    );
    assert_eq!(
        [0, 1, 2].map(|plan| changed(|batch| batch.newest.as_ref(), plan)),
        from_each_plan_on
    );
    assert_eq!(
        [0, 8, 9].map(|step| changed(|batch| batch.state.as_ref(), step)),
        from_each_plan_on
    );
    assert_eq!(changed(|batch| batch.task.as_ref(), 0), "VA VA VA");
    assert_eq!(changed(|batch| Some(&batch.tokens), 3), "-- -- --");
    assert_eq!(changed(|batch| Some(&batch.actions), 0), "-- -- --");
}

#[test]
fn only_the_cycles_that_there_were_are_remembered() {
    let changed = |window, cycle| {
        changed_by("decoupled", |batch, _| {
            batch.segments.as_ref().unwrap().0.get(window).get(cycle)
        })
    };
    assert_eq!([changed(0, 5), changed(1, 1)], ["VA VA VA"; 2]);
    assert_eq!([changed(0, 4), changed(0, 2), changed(1, 0)], ["-- -- --"; 3]);
}

#[test]
fn noisy_tokens_change_only_their_own_plan_and_the_other_stream_only_if_joint() {
    let changed =
        |mask, stream: usize| changed_by(mask, |_, noisy| noisy[1][stream].values.select(1, 1));
    assert_eq!([0, 1].map(|stream| changed("decoupled", stream)), ["-- -A --", "-- V- --"]);
    assert_eq!([0, 1].map(|stream| changed("joint", stream)), ["-- VA --"; 2]);
}
