//! The cached pass against the plain one, which has all tokens in one softmax under the block mask.

use super::*;
use crate::{
    models::wam::{
        config::Mask,
        dit::Dit,
        layer::{Conditioning, Context},
    },
    nn::{MASKED, fused::Residual, merge_heads, split, split_heads},
};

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

/// The tokens of one role.
struct Group<'a> {
    role: Role,
    dit: &'a Dit,
    rope: Tensor,
    context: Context,
    x: Residual,
}

fn full_pass(model: &Wam, batch: &Batch, noisy: &[[Noisy; 2]]) -> Vec<Output> {
    let history = model.encode_history(batch).unwrap();
    let task = model.embed_task(batch.task.as_ref());
    let clean = |role, tokens: Tensor, rope| {
        let context = model.clean_context(task.as_ref());
        Group { role, dit: &model.video, rope, context, x: Residual::new(&tokens) }
    };
    let anchor = |plan: usize| window::newest_frame(&batch.tokens.narrow(1, plan as i64, 1));
    let config = &model.config.model;
    let unrotated = Tensor::from_slice(&[1f32, 0.0])
        .repeat([history.tokens.size()[1], config.heads * config.head_size / 2]);
    let mut groups = vec![clean(Role::History, history.tokens.unsqueeze(1), unrotated)];
    for (plan, [actions, frames]) in noisy.iter().enumerate() {
        let newest = batch.newest.as_ref().unwrap().narrow(1, plan as i64, 1);
        let latent = batch.tokens.narrow(1, plan as i64, 1);
        let newest_state = batch.state.as_ref().unwrap().narrow(1, (plan * BLOCK) as i64, 1);
        let (stem_tokens, glance) = model.look(Some(&newest), Some(&newest_state));
        let latent = model.embed_clean(None, &latent, &anchor(plan), stem_tokens);
        let rope = model.clean_sequence(false, plan..plan + 1).rope;
        groups.push(clean(Role::Clean(plan), latent, rope));

        let state = batch.state.as_ref().unwrap().narrow(1, 0, (plan * BLOCK + 1) as i64);
        let task_and_state = model.append_state(task.as_ref(), Some(&state));
        let video = model.embed_video(&frames.values, &anchor(plan));
        let action = model.embed_actions(&actions.values, glance.as_ref());
        for (role, sequence, tokens, noisy) in [
            (Role::Video(plan), model.video_sequence(&[plan]), video, frames),
            (Role::Action(plan), model.action_sequence(&[plan]), action, actions),
        ] {
            let dit = sequence.dit;
            let context =
                dit.context(&noisy.sigma, Conditioning::unmasked(task_and_state.as_ref()));
            groups.push(Group {
                role,
                dit,
                rope: sequence.rope,
                context,
                x: Residual::new(&tokens),
            });
        }
    }

    let lengths: Vec<i64> = groups.iter().map(|group| group.rope.size()[0]).collect();
    let roles = groups.iter().flat_map(|group| vec![group.role; group.rope.size()[0] as usize]);
    let score = |query, key| if sees(query, key, config.mask) { 0.0 } else { MASKED };
    let rows: Vec<Vec<f32>> =
        roles.clone().map(|query| roles.clone().map(|key| score(query, key)).collect()).collect();
    let mask = Tensor::from_slice2(&rows)
        + history.mask().constant_pad_nd([0, rows.len() as i64 - lengths[0]]);
    for index in 0..model.video.layers.len() {
        let project = |Group { dit, rope, context, x, .. }: &mut Group| {
            let layer = &dit.layers[index];
            cat(layer.pre_attention(x, &layer.context(context), rope, None), 2)
        };
        let [q, k, v] = split(&cat(groups.iter_mut().map(project), 1), 2)
            .map(|x| split_heads(&x, config.heads));
        let scores = q.matmul(&k.transpose(2, 3)) / (k.size()[3] as f64).sqrt() + &mask;
        let attended = merge_heads(&scores.softmax(3, Kind::Float).matmul(&v));
        for (group, own) in groups.iter_mut().zip(attended.split_with_sizes(&lengths, 1)) {
            let layer = &group.dit.layers[index];
            layer.post_attention(&mut group.x, &layer.context(&group.context), &own);
        }
    }
    let output = |plan: usize| {
        let Group { x, context, .. } = &mut groups[3 * plan + 2];
        let video = model.video_velocity(x, &context.time, &noisy[plan][1].values, &anchor(plan));
        model.output(groups[3 * plan + 3].x.tokens(), Some(video))
    };
    (0..PLANS).map(output).collect()
}

#[test]
fn the_cached_pass_equals_the_full_pass_with_either_mask() {
    for mask in ["decoupled", "joint"] {
        let model = scrambled_model(&format!("model.mask = '{mask}'"));
        let batch = batch();
        let noisy = noisy_plans(&batch);
        let [cached, full] = [predicted, full_pass].map(|pass| pass(&model, &batch, &noisy));
        let [cached, full] = [&cached, &full].map(|plans| plans.iter().flat_map(video_and_actions));
        for (cached, full) in cached.zip(full) {
            let difference = (&cached - &full).abs().max();
            assert!(cached.allclose(&full, 1e-4, 1e-4, false), "{mask}: {difference}");
        }
    }
}

/// Changes a part of the input, and tells whose outputs changed: `V` for a plan's video and `A`
/// for its actions or modes, plan by plan.
fn changed_by(mask: &str, part: impl Fn(&Batch, &[[Noisy; 2]]) -> Tensor) -> String {
    let model = scrambled_model(&format!("model.mask = '{mask}'"));
    let batch = batch();
    let noisy = noisy_plans(&batch);
    let before = predicted(&model, &batch, &noisy);
    let _ = part(&batch, &noisy).fill_(0.37);
    let plan = |(before, after): (&Output, Output)| -> String {
        let pairs =
            video_and_actions(before).into_iter().zip(video_and_actions(&after)).zip(['V', 'A']);
        pairs.map(|((before, after), mark)| if before.equal(&after) { '-' } else { mark }).collect()
    };
    before.iter().zip(predicted(&model, &batch, &noisy)).map(plan).collect::<Vec<_>>().join(" ")
}

#[test]
fn what_is_seen_changes_the_plans_from_then_on_and_no_earlier_one() {
    let changed = |part: fn(&Batch) -> Option<&Tensor>, index| {
        changed_by("decoupled", |batch, _| part(batch).unwrap().select(1, index))
    };
    let onward = ["VA VA VA", "-- VA VA", "-- -- VA"];
    assert_eq!([0, 1, 2].map(|latent| changed(|batch| Some(&batch.tokens), latent)), onward);
    assert_eq!([0, 1, 2].map(|plan| changed(|batch| batch.newest.as_ref(), plan)), onward);
    assert_eq!([0, 8, 9].map(|step| changed(|batch| batch.state.as_ref(), step)), onward);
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
