//! Sampling a token and embedding it, which is all that lies between two passes of a decoder.

use playtrace_torch::KernelArguments;
use tch::{Kind, Tensor};

use super::trust::is_trusted;
use crate::nn::{embedding, inverse_cdf};

/// All tensors are f32.
pub struct SampleToken<'a> {
    /// `[B, vocabulary]`.
    pub logits: &'a Tensor,
    /// `[B]`, in [0, 1).
    pub uniform: &'a Tensor,
    /// `[1]`, above zero.
    pub temperature: &'a Tensor,
    /// `[vocabulary, W]`.
    pub table: &'a Tensor,
    /// `[B, W]`: this is added to the token's row of the table.
    pub offset: &'a Tensor,
}

impl SampleToken<'_> {
    /// Returns the tokens, `[B]`, and their embeddings, `[B, W]`.
    pub fn run(&self) -> [Tensor; 2] {
        if is_trusted(self.logits.device()) { self.fused() } else { self.plain() }
    }

    pub(super) fn plain(&self) -> [Tensor; 2] {
        let probabilities = (self.logits / self.temperature).softmax(-1, Kind::Float);
        let tokens = inverse_cdf(&probabilities, self.uniform);
        let embedded = embedding(self.table, &tokens) + self.offset;
        [tokens, embedded]
    }

    pub(super) fn fused(&self) -> [Tensor; 2] {
        let Self { uniform, temperature, offset, .. } = *self;
        let [logits, table] = [self.logits, self.table].map(Tensor::contiguous);
        let inputs = [&logits, uniform, temperature, &table, offset];
        let (batch, vocabulary) = logits.size2().expect("it has two dimensions");
        let width = table.size()[1];
        let shapes =
            [&[batch, vocabulary][..], &[batch], &[1], &[vocabulary, width], &[batch, width]];
        assert!(inputs.map(Tensor::size) == shapes && offset.stride()[1] == 1);
        assert!(inputs.iter().all(|input| input.kind() == Kind::Float));

        let tokens = Tensor::empty([batch], (Kind::Int64, logits.device()));
        let embedded = Tensor::empty([batch, width], (Kind::Float, logits.device()));
        let arguments = KernelArguments::default()
            .numbers(&[vocabulary, width, uniform.stride()[0], offset.stride()[0]])
            .tensors(&inputs.map(Some))
            .tensors(&[Some(&tokens), Some(&embedded)]);
        // SAFETY: each tensor's type, shape and strides were set or asserted above.
        unsafe { arguments.launch("sample_token", Kind::Float, batch) }
            .expect("the kernel has been checked");
        [tokens, embedded]
    }
}
