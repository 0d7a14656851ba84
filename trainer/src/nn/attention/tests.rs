//! The choice of a kernel, with the CPU's FlashAttention in place of a GPU's kernels.

use std::cell::Cell;

use playtrace_torch::AttentionKernel::*;
use tch::Device;

use super::*;

type Kernel<'a> = &'a dyn Fn(Inputs) -> Tensor;

/// Returns queries, keys and values as views of one projection, and a mask that is a view too.
fn tensors(queries: i64, keys: i64, kind: Kind) -> [Tensor; 4] {
    let projected = Tensor::zeros([2, keys, 3, 2, 16], (kind, Device::Cpu)).set_requires_grad(true);
    let [q, k, v] = [0, 1, 2].map(|part| projected.select(2, part).transpose(1, 2));
    let mask = Tensor::zeros([2, 1, queries, keys + 9], (kind, Device::Cpu)).narrow(3, 8, keys);
    [q.narrow(2, 0, queries), k, v, mask]
}

fn masked([q, k, v, mask]: &[Tensor; 4]) -> Inputs<'_> {
    Inputs { q, k, v, mask: Some(mask), is_causal: false }
}

#[test]
fn right_kernels_pass_the_probe_in_every_mode() {
    for (kind, keys) in [(Kind::Float, 40), (Kind::BFloat16, 40), (Kind::Float, 1)] {
        let tensors = tensors(keys, keys, kind);
        let unmasked = Inputs { mask: None, ..masked(&tensors) };
        for inputs in [masked(&tensors), unmasked, Inputs { is_causal: true, ..unmasked }] {
            for kernel in [Flash, Math] {
                probe(inputs, |inputs| inputs.attend_with(kernel)).unwrap();
                tch::no_grad(|| probe(inputs, |inputs| inputs.attend_with(kernel))).unwrap();
            }
        }
    }
    // The keys that are added for cuDNN's sake change nothing.
    probe(masked(&tensors(8, 64, Kind::Float)), |inputs| inputs.attend_with(CuDnn)).unwrap();
}

#[test]
fn the_checked_path_gives_the_plain_result_for_a_misaligned_mask_of_another_type() {
    let draw = |first: f64| Tensor::linspace(first, 900.0, 1280, (Kind::Float, Device::Cpu)).sin();
    let [q, k, v] = [0.0, 1.0, 2.0].map(|first| draw(first).view([2, 2, 20, 16]));
    let mask = (draw(3.0).gt(0.5) * f64::from(MASKED)).view([2, 1, 20, 32]).narrow(3, 1, 20);
    let inputs = Inputs { q: &q, k: &k, v: &v, mask: Some(&mask), is_causal: false };
    let expected = inputs.attend();
    assert!(attend_checked(inputs).allclose(&expected, 1e-5, 1e-5, false));
    let _bf16 = Autocast::on(Device::Cpu);
    assert!(attend_checked(inputs).to_kind(Kind::Float).allclose(&expected, 0.0, 0.02, false));
    assert_eq!(attention_kernels_used().unwrap(), "FlashAttention (shapes: 2)");
}

#[test]
fn a_kernel_that_fails_or_disagrees_gives_way_to_the_next_and_is_tried_only_once() {
    let overflows = |inputs: Inputs| {
        let lowest_score = inputs.k.min() / 4.0;
        inputs.attend() + (-lowest_score).exp() * 0.0
    };
    let faults: [(Kernel, &str); 5] = [
        (&|inputs| inputs.q.view([7]), "shape '[7]' is invalid"),
        (&|inputs| Inputs { mask: None, ..inputs }.attend(), "its result differs"),
        (&|inputs| inputs.attend() + inputs.q - inputs.q.detach(), "its gradients differ"),
        (&|inputs| inputs.attend() / 0.0, "numbers that are not finite"),
        (&overflows, "when all scores are low"),
    ];
    let tensors = tensors(32, 40, Kind::Float);
    let inputs = masked(&tensors);
    for (fault, reason) in faults {
        let mut choices = Choices::default();
        assert_eq!(choices.choose(inputs, |_| probe(inputs, fault)), Math);
        assert_eq!(choices.choose(inputs, |_| unreachable!("the choice is remembered")), Math);
        let [(Flash, failure)] = &choices.failures[..] else { panic!("{:?}", choices.failures) };
        assert!(failure.contains("32 × 40 tokens") && failure.contains(reason), "{failure}");
    }
}

#[test]
fn a_growing_cache_is_probed_a_few_times_and_a_capture_never() {
    let mut choices = Choices::default();
    let probes = Cell::new(0);
    let mut choose = |keys| {
        let count = |_| {
            probes.set(probes.get() + 1);
            Ok(())
        };
        assert_eq!(choices.choose(masked(&tensors(1, keys, Kind::Float)), count), Flash);
    };
    tch::no_grad(|| (1..=128).for_each(&mut choose));
    playtrace_torch::Graph::capture(Device::Cpu, None, || choose(500)).unwrap();
    assert_eq!((probes.get(), choices.counts()), (8, vec![(Flash, 8)]));
}
