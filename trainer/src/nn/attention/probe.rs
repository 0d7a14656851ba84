//! Compares an attention kernel with the plain formula, on random numbers in a real call's layout.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use playtrace_torch::{Root, attempt, backward};
use tch::{IndexOp, Kind, Tensor};

use super::{MASKED, inputs::Inputs};
use crate::nn::random::{self, Purpose, Random};

/// These bound the norm of the difference, over the norm of the formula's result.
const F32_TOLERANCE: f64 = 2e-3;
const BF16_TOLERANCE: f64 = 4e-2;
/// The random numbers repeat after this many. It is a prime, so that no two rows near each other agree.
const PERIOD: i64 = 16_381;
/// The exponential of minus this score overflows f32. A trained model can have such scores.
const LOW_SCORE: f64 = -120.0;

/// Fails if `kernel` panics, or disagrees with the formula in its result or its gradients. The kernel
/// runs at the full size, and the formula for the first and the last head of the batch.
pub fn probe(like: Inputs, kernel: impl Fn(Inputs) -> Tensor) -> Result<()> {
    attempt(|| compare(like, &kernel))?
}

fn compare(like: Inputs, kernel: &dyn Fn(Inputs) -> Tensor) -> Result<()> {
    let shape = like.shape();
    let random = &mut random::stream(0, Purpose::Evaluation, 0);
    // Larger queries make the softmax uneven, so that a wrong score shows.
    let [q, k, v] = [(like.q, 2.0), (like.k, 1.0), (like.v, 1.0)]
        .map(|(x, scale)| laid_out_like(x, random::normal(random, &[PERIOD]) * scale));
    let mask = like.mask.map(|mask| random_mask(mask, random));
    let upstream = laid_out_like(like.q, random::normal(random, &[PERIOD]));
    let run = |attend: &dyn Fn(Inputs) -> Tensor, [q, k, v, upstream]: [&Tensor; 4], mask| {
        let [q, k, v] = [q, k, v].map(|x| x.detach().set_requires_grad(shape.needs_gradient));
        let output = attend(Inputs { q: &q, k: &k, v: &v, mask, ..like });
        let mut results = vec![output.detach()];
        if shape.needs_gradient {
            let loss = (output * upstream).sum(Kind::Float);
            // cuDNN keeps its plans for each thread, and training's backward pass runs on this one.
            let mut gradients = BTreeMap::new();
            let mut keep = |leaf, gradient| drop(gradients.insert(leaf, gradient));
            backward(&[Root::from_loss(&loss)], [&q, &k, &v], false, &mut keep);
            results.extend(gradients.into_values());
        }
        results
    };
    let is_finite =
        |results: &[Tensor]| results.iter().all(|x| x.isfinite().all().int64_value(&[]) == 1);

    let found = run(kernel, [&q, &k, &v, &upstream], mask.as_ref());
    ensure!(is_finite(&found), "it gave numbers that are not finite");
    let tolerance = if shape.kind == Kind::Float { F32_TOLERANCE } else { BF16_TOLERANCE };
    let corners = [(0, 0), (shape.batch - 1, shape.heads - 1)];
    let pairs = [shape.batch, shape.heads, shape.queries, shape.keys];
    // Neither autocast nor TF32 applies to f64.
    let masks =
        corners.map(|at| Some(mask.as_ref()?.expand(pairs, false).i(at).to_kind(Kind::Double)));
    for (corner, mask) in corners.into_iter().zip(&masks) {
        let head = |x: &Tensor| x.i(corner).to_kind(Kind::Double);
        let expected = run(&formula, [&q, &k, &v, &upstream].map(head).each_ref(), mask.as_ref());
        let found = Vec::from_iter(found.iter().map(head));
        for (name, part) in [("result differs", 0..1), ("gradients differ", 1..found.len())] {
            if !part.is_empty() {
                let [found, expected] =
                    [&found, &expected].map(|all| Tensor::cat(&all[part.clone()], 0));
                let relative = ((found - &expected).norm() / expected.norm()).double_value(&[]);
                ensure!(relative <= tolerance, "its {name} from the formula's by {relative:.1e}");
            }
        }
    }

    if shape.needs_gradient {
        let _ = q.select(-1, 0).fill_(1.0);
        let _ = k.select(-1, 0).fill_(LOW_SCORE * (shape.head_size as f64).sqrt());
        let found = run(kernel, [&q, &k, &v, &upstream], mask.as_ref());
        ensure!(is_finite(&found), "its gradients are not finite when all scores are low");
    }
    Ok(())
}

/// Computes attention for one head.
fn formula(Inputs { q, k, v, mask, is_causal }: Inputs) -> Tensor {
    let mut scores = q.matmul(&k.tr()) / (q.size()[1] as f64).sqrt();
    if is_causal {
        scores = &scores + scores.full_like(f64::from(MASKED)).triu(1);
    }
    mask.into_iter().fold(scores, |scores, mask| scores + mask).softmax(-1, None).matmul(v)
}

/// Hides a quarter of the keys at random, and the first half of them in the batch's first window, as
/// an empty history does. Every query sees the last key.
fn random_mask(like: &Tensor, random: &mut Random) -> Tensor {
    let is_hidden = random::uniform(random, &[PERIOD]).lt(0.25);
    let mask = laid_out_like(like, is_hidden.to_kind(Kind::Float) * f64::from(MASKED));
    let keys = mask.size()[mask.dim() - 1];
    let _ = mask.narrow(0, 0, 1).narrow(-1, 0, keys / 2).fill_(f64::from(MASKED));
    let _ = mask.select(-1, -1).fill_(0.0);
    mask
}

/// Repeats `values` in a tensor with the type, the strides and the alignment of `like`, since a
/// kernel can depend on each of those.
fn laid_out_like(like: &Tensor, values: Tensor) -> Tensor {
    let [size, stride] = [like.size(), like.stride()];
    let offset = (like.data_ptr().addr() % 64 / like.kind().elt_size_in_bytes()) as i64;
    let last: i64 = size.iter().zip(&stride).map(|(length, step)| (length - 1) * step).sum();
    let values = values.to_kind(like.kind()).to(like.device());
    values.repeat([(offset + last) / PERIOD + 1]).as_strided(size, stride, offset)
}
