//! A transformer's residual stream. Adding a branch to it is put off until its next layer norm, so
//! that one kernel does both.

use playtrace_torch::{KernelArguments, set_backward};
use tch::{Kind, Tensor};

use super::{tiling, trust::is_trusted};
use crate::nn::{MapTensors, layer_norm, split};

/// Tokens `[B, G, T, W]` in f32: G groups of T tokens. A vector is `[B, G, 1, W]`, where B or G may
/// be 1 if the vector is shared.
pub struct Residual {
    tokens: Tensor,
    pending: Option<Branch>,
}

/// A branch adds `gate × output + offset`.
pub struct Branch {
    /// This is shaped like the tokens.
    pub output: Tensor,
    pub gate: Option<Tensor>,
    pub offset: Option<Tensor>,
}

impl Branch {
    pub fn new(output: Tensor) -> Self {
        Self { output, gate: None, offset: None }
    }
}

impl Residual {
    pub fn new(tokens: &Tensor) -> Self {
        Self { tokens: tokens.to_kind(Kind::Float), pending: None }
    }

    pub fn shape(&self) -> Vec<i64> {
        self.tokens.size()
    }

    pub fn add(&mut self, branch: Branch) {
        self.tokens();
        self.pending = Some(branch);
    }

    /// Returns the tokens, with every branch added.
    pub fn tokens(&mut self) -> &Tensor {
        if let Some(branch) = self.pending.take() {
            let kind = branch.output.kind();
            let branch = Some(&branch);
            (self.tokens, _) = AddNorm { x: &self.tokens, branch, norm: Norm::None, kind }.run();
        }
        &self.tokens
    }

    /// Returns the tokens' layer norm in `kind`, after any `modulation` by a shift and a scale.
    pub fn norm(&mut self, modulation: Option<[&Tensor; 2]>, kind: Kind) -> Tensor {
        let norm = modulation.map_or(Norm::Plain, Norm::Modulated);
        let branch = self.pending.take();
        let (sum, normed) = AddNorm { x: &self.tokens, branch: branch.as_ref(), norm, kind }.run();
        self.tokens = sum;
        normed.expect("a norm was asked for")
    }
}

#[derive(Clone, Copy)]
pub(super) enum Norm<'a> {
    None,
    Plain,
    /// `layer_norm(x) × (1 + scale) + shift`, from the shift and the scale.
    Modulated([&'a Tensor; 2]),
}

/// Either way of computing this returns the sum and its norm.
pub(super) struct AddNorm<'a> {
    pub x: &'a Tensor,
    pub branch: Option<&'a Branch>,
    pub norm: Norm<'a>,
    pub kind: Kind,
}

impl AddNorm<'_> {
    fn run(&self) -> (Tensor, Option<Tensor>) {
        if is_trusted(self.x.device()) { self.fused() } else { self.plain() }
    }

    pub fn plain(&self) -> (Tensor, Option<Tensor>) {
        let mut sum = self.x.shallow_clone();
        if let Some(Branch { output, gate, offset }) = self.branch {
            sum = gate.as_ref().map_or_else(|| &sum + output, |gate| sum.addcmul(output, gate));
            sum = offset.iter().fold(sum, |sum, offset| sum + offset);
        }
        let normed = match self.norm {
            Norm::None => None,
            Norm::Plain => Some(layer_norm(&sum)),
            Norm::Modulated([shift, scale]) => Some(shift.addcmul(&layer_norm(&sum), &(scale + 1))),
        };
        (sum, normed.map(|normed| normed.to_kind(self.kind)))
    }

    pub fn fused(&self) -> (Tensor, Option<Tensor>) {
        let kind = self.kind;
        let x = self.x.to_kind(Kind::Float).contiguous();
        let (batch, groups, tokens, width) = x.size4().expect("tokens have four dimensions");
        let vector = |vector: &Tensor, kind| group_vectors(vector, &x, kind);
        let output = self.branch.map(|it| it.output.to_kind(kind).expand_as(&x).contiguous());
        let gate = self.branch.and_then(|it| Some(vector(it.gate.as_ref()?, Kind::Float)));
        let offset = self.branch.and_then(|it| Some(vector(it.offset.as_ref()?, kind)));
        let [shift, scale] = match self.norm {
            Norm::Modulated(both) => both.map(|it| Some(vector(it, Kind::Float))),
            _ => [None, None],
        };

        let empty = |shape: &[i64], kind| Tensor::empty(shape, (kind, x.device()));
        let sum = if output.is_some() { empty(&x.size(), Kind::Float) } else { x.detach() };
        let normed = (!matches!(self.norm, Norm::None)).then(|| empty(&x.size(), kind));
        let moments = empty(&[batch, groups, tokens, 2], Kind::Float);
        let arguments = KernelArguments::default()
            .numbers(&[groups, tokens, width])
            .tensors(&[Some(&x), output.as_ref()]);
        let arguments = [&gate, &offset, &shift, &scale]
            .into_iter()
            .fold(arguments, with_vectors)
            .tensors(&[Some(&sum), normed.as_ref(), Some(&moments)]);
        // SAFETY: each tensor was given its type, shape and strides above.
        unsafe { arguments.launch("add_norm", kind, batch * groups * tokens) }
            .expect("the kernel has been checked");

        let saved = Saved {
            has_branch: output.is_some(),
            gated_output: gate.as_ref().and(output.as_ref()).map(Tensor::detach),
            gate: gate.as_ref().map(Tensor::detach),
            scale: scale.as_ref().map(Tensor::detach),
            sum: sum.detach(),
            moments,
            kind,
        };
        let inputs = [&Some(x), &output, &gate, &offset, &shift, &scale].map(Option::share);
        let outputs = [Some(&sum), normed.as_ref()];
        set_backward(inputs.each_ref().map(Option::as_ref), outputs, move |it| saved.backward(it));
        (sum, normed)
    }
}

/// What the backward pass needs of the forward one.
struct Saved {
    has_branch: bool,
    gated_output: Option<Tensor>,
    gate: Option<Tensor>,
    scale: Option<Tensor>,
    sum: Tensor,
    moments: Tensor,
    kind: Kind,
}

impl Saved {
    /// Returns the gradients of `x`, the branch's output, its gate and offset, the shift and the
    /// scale. Autograd sums those of shared vectors, and drops those of absent inputs.
    fn backward(&self, gradients: [Option<Tensor>; 2]) -> [Option<Tensor>; 6] {
        let Self { has_branch, gated_output, gate, scale, sum, moments, kind } = self;
        let [d_sum, d_normed] = gradients.map(|gradient| Some(gradient?.contiguous()));
        if d_sum.is_none() && d_normed.is_none() {
            return Default::default();
        }
        let (batch, groups, tokens, width) = sum.size4().expect("tokens have four dimensions");
        let empty = |shape: &[i64], kind| Tensor::empty(shape, (kind, sum.device()));
        let [tile_rows, tiles] = tiling(tokens, sum.device());
        let d_x = empty(&sum.size(), Kind::Float);
        let d_output = has_branch.then(|| empty(&sum.size(), *kind));
        let d_vectors = empty(&[batch, groups, tiles, 4, width], Kind::Float);
        let arguments = KernelArguments::default()
            .numbers(&[groups, tokens, width, tile_rows])
            .tensors(&[gated_output.as_ref()]);
        let arguments = [gate, scale]
            .into_iter()
            .fold(arguments, with_vectors)
            .tensors(&[Some(sum), Some(moments), d_sum.as_ref(), d_normed.as_ref()])
            .tensors(&[Some(&d_x), d_output.as_ref(), Some(&d_vectors)]);
        // SAFETY: autograd gives each gradient the type and shape of its output.
        unsafe { arguments.launch("add_norm_backward", *kind, batch * groups * tiles) }
            .expect("the kernel has been checked");

        let [d_gate, d_offset, d_shift, d_scale] =
            split(&d_vectors.sum_dim_intlist(2, false, None), 2).map(Some);
        [Some(d_x), d_output, d_gate, d_offset, d_shift, d_scale]
    }
}

/// Gives `vectors` the type and the layout that the kernel reads.
fn group_vectors(vectors: &Tensor, x: &Tensor, kind: Kind) -> Tensor {
    let (batch, groups, _, width) = x.size4().expect("tokens have four dimensions");
    let vectors = vectors.to_kind(kind).expand([batch, groups, 1, width], false);
    if vectors.stride()[3] == 1 { vectors } else { vectors.contiguous() }
}

fn with_vectors<'a>(
    arguments: KernelArguments<'a>,
    vectors: &'a Option<Tensor>,
) -> KernelArguments<'a> {
    let strides = vectors.as_ref().map_or(vec![0; 2], Tensor::stride);
    arguments.tensors(&[vectors.as_ref()]).numbers(&strides[..2])
}
