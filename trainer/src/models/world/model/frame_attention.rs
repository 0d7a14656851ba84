//! The attention in WHAMM's backbone. It needs no mask, so any of libtorch's kernels can run it.

use playtrace_torch::set_backward;
use tch::Tensor;

use crate::nn::{attention, chunks, join, merge_heads};

/// Each frame's queries attend to their own frame and, in a second softmax, to the `past` up to that
/// frame. All tensors are `[B, heads, frames × cells, size]`, and the queries' frames are the last of
/// the past's. Returns `[B, frames × cells, W]`.
pub fn frame_and_past_attention(own: [Tensor; 3], mut past: [Tensor; 2], cells: i64) -> Tensor {
    let frames = own[0].size()[2] / cells;
    // Frames do not see each other here, so they join the batch, `[B × frames, heads, cells, size]`.
    let [q, k, v] =
        own.each_ref().map(|all| all.unflatten(2, [frames, cells]).transpose(1, 2).flatten(0, 1));
    let in_frame = merge_heads(&attention(&q, &k, &v, None));

    let mut in_past = Vec::new();
    for (frame, q) in chunks(&own[0], frames as usize, 2).iter().enumerate().rev() {
        let [[k, earlier_k], [v, earlier_v]] =
            past.map(|all| with_prefix(&all, if frame > 0 { all.size()[2] - cells } else { 0 }));
        in_past.push(merge_heads(&attention(q, &k, &v, None)));
        past = [earlier_k, earlier_v];
    }
    let in_past = join(in_past.into_iter().rev(), 1);
    in_frame.reshape_as(&in_past) + in_past
}

/// Returns `all`, and its first `length` tokens. A plain slice would pad its gradient with zeros, and
/// autograd would then add the whole of that. Here the gradient is added in place to the longer one,
/// which attention made and nothing else holds.
fn with_prefix(all: &Tensor, length: i64) -> [Tensor; 2] {
    let [whole, prefix] = [all.detach(), all.narrow(2, 0, length).detach()];
    set_backward([Some(all)], [Some(&whole), Some(&prefix)], move |[whole, prefix]| {
        let whole = whole.expect("attention has used the whole");
        prefix.iter().for_each(|prefix| drop(whole.narrow(2, 0, length).g_add_(prefix)));
        [Some(whole)]
    });
    [whole, prefix]
}

#[cfg(test)]
mod tests {
    use tch::{Device, Kind};

    use super::*;
    use crate::nn::random::{Purpose, normal, stream};

    #[test]
    fn the_result_and_its_gradients_are_those_of_attention_with_masks() {
        let [frames, cells] = [3, 4];
        let mut random = stream(0, Purpose::Evaluation, 0);
        let inputs: [Tensor; 5] = std::array::from_fn(|_| {
            normal(&mut random, &[2, 2, frames * cells, 6]).set_requires_grad(true)
        });
        let [q, k, v, past_k, past_v] = inputs.each_ref().map(Tensor::shallow_clone);
        let frame =
            Tensor::arange(frames * cells, (Kind::Int64, Device::Cpu)).floor_divide_scalar(cells);
        let is_own = frame.unsqueeze(1).eq_tensor(&frame);
        let is_past = frame.unsqueeze(1).ge_tensor(&frame);
        let masked =
            attention(&q, &k, &v, Some(&is_own)) + attention(&q, &past_k, &past_v, Some(&is_past));
        let found = frame_and_past_attention([q, k, v], [past_k, past_v], cells);
        let [found, expected] = [found, merge_heads(&masked)].map(|output| {
            let loss = output.square().sum(Kind::Float);
            Tensor::run_backward(&[loss], &inputs, false, false).into_iter().chain([output])
        });
        assert!(
            found
                .zip(expected)
                .all(|(found, expected)| found.allclose(&expected, 1e-4, 1e-5, false))
        );
    }
}
