//! The embeddings of frame and action tokens, and the heads that predict them. Each token has a
//! vector of its own, plus one that follows from its code or its value, so what is learnt of one
//! token carries over to those like it.

use tch::{Kind, Tensor};

use crate::{
    models::world::config::Config,
    nn::{Conv, Grid, Linear, MASKED, Params, embedding, layer_norm, split},
};

/// A cell's hint is computed from a square of this many cells a side around it.
const HINT_KERNEL: i64 = 5;
const OWN_DEVIATION: f64 = 0.1;

pub struct Embeddings {
    pub grid: Grid,
    pub slots: i64,
    codes: Tensor,
    frames_in: Table,
    frames_out: Table,
    /// The action tables have the bins of one slot after those of another.
    actions_in: Table,
    actions_out: Table,
    /// `[slots]`: the row at which each slot's bins begin.
    offsets: Tensor,
    /// `[slots, bins]`: this is added to the logits, to hide the bins that a slot does not have.
    bin_mask: Tensor,
    nearest: Tensor,
    hint_conv: Conv,
    hint_modulation: Linear,
    hint_output: Linear,
}

struct Table {
    own: Tensor,
    features: Tensor,
    shared: Tensor,
}

/// The vectors of a frame's tokens or of one slot's, computed once for sampling many. They stay in
/// f32, and so do their logits.
pub struct Vocabulary {
    /// These are `[tokens, W]`.
    pub inputs: Tensor,
    outputs: Tensor,
    mask: Option<Tensor>,
}

impl Vocabulary {
    pub fn logits(&self, normed: &Tensor) -> Tensor {
        normed.linear(&self.outputs, self.mask.as_ref())
    }
}

impl Table {
    fn new(params: &mut Params, name: &str, features: &Tensor, width: i64, gain: f64) -> Self {
        let (count, inputs) = features.size2().expect("it is a matrix");
        let size = features.square().sum(Kind::Float).double_value(&[]) / count as f64;
        let deviation = gain / size.max(1.0).sqrt();
        Self {
            own: params.normal(&format!("{name}.own"), &[count, width], gain * OWN_DEVIATION),
            shared: params.normal(&format!("{name}.shared"), &[inputs, width], deviation),
            features: features.to(params.device),
        }
    }

    fn vectors(&self) -> Tensor {
        self.own.addmm(&self.features, &self.shared)
    }
}

impl Embeddings {
    pub fn new(params: &mut Params, config: &Config, codes: &Tensor, values: &[Vec<f32>]) -> Self {
        let width = config.model.width;
        let device = params.device;
        let slots = values.len() as i64;
        let bins = values.iter().map(Vec::len).max().unwrap_or(1);
        let padded = |filling: f32, value: fn(&f32) -> f32| {
            let row = |slot: &Vec<f32>| {
                slot.iter().map(value).chain(std::iter::repeat(filling)).take(bins).collect()
            };
            Tensor::from_slice2(&values.iter().map(row).collect::<Vec<Vec<f32>>>())
        };
        let own_slot = Tensor::eye(slots, (Kind::Float, tch::Device::Cpu)).unsqueeze(1);
        let features = (padded(0.0, |value| 2.0 * value).unsqueeze(2) * own_slot).flatten(0, 1);
        let codes = codes.to(device);
        let output_gain = 0.1 / (width as f64).sqrt();
        // Each code is most like itself, so the first of these is dropped.
        let (_, similar) = codes.matmul(&codes.tr()).topk(codes.size()[0].min(33), -1, true, true);
        Self {
            grid: config.grid(),
            slots,
            frames_in: Table::new(params, "frames.in", &codes, width, 1.0),
            frames_out: Table::new(params, "frames.out", &codes, width, output_gain),
            actions_in: Table::new(params, "actions.in", &features, width, 1.0),
            actions_out: Table::new(params, "actions.out", &features, width, output_gain),
            offsets: Tensor::arange(slots, (Kind::Int64, device)) * bins as i64,
            bin_mask: padded(MASKED, |_| 0.0).to(device),
            nearest: similar.slice(1, 1, None, 1),
            hint_conv: params.conv("hint.around", codes.size()[1], 2 * width, HINT_KERNEL, 1.0),
            hint_modulation: params.linear("hint.steering", width, 4 * width, 0.7),
            hint_output: params.linear("hint.out", 2 * width, width, 1.0),
            codes,
        }
    }

    pub fn frame_vocabulary(&self) -> Vocabulary {
        let [inputs, outputs] = [&self.frames_in, &self.frames_out].map(Table::vectors);
        Vocabulary { inputs, outputs, mask: None }
    }

    pub fn slot_vocabularies(&self) -> Vec<Vocabulary> {
        let [inputs, outputs] = [&self.actions_in, &self.actions_out]
            .map(|table| table.vectors().unflatten(0, [self.slots, -1]));
        let vocabulary = |slot| Vocabulary {
            inputs: inputs.get(slot),
            outputs: outputs.get(slot),
            mask: Some(self.bin_mask.get(slot)),
        };
        (0..self.slots).map(vocabulary).collect()
    }

    /// Returns up to `count` other codes that are most like each code, `[codes, count]`.
    pub fn nearest(&self, count: i64) -> Tensor {
        self.nearest.slice(1, 0, count, 1)
    }

    /// Maps frames `[B, T, cells]` to their codes as pictures, `[B × T, channels, rows, columns]`.
    pub fn code_grids(&self, frames: &Tensor) -> Tensor {
        let shape = [frames.size()[0] * frames.size()[1], self.grid.rows, self.grid.columns, -1];
        embedding(&self.codes, frames).view(shape).permute([0, 3, 1, 2])
    }

    pub fn frames(&self, tokens: &Tensor) -> Tensor {
        embedding(&self.frames_in.vectors(), tokens)
    }

    /// Maps `[…, slots]` to `[…, slots, W]`.
    pub fn actions(&self, tokens: &Tensor) -> Tensor {
        embedding(&self.actions_in.vectors(), &(tokens + &self.offsets))
    }

    /// Maps action tokens `[…, slots]` to their values, which run from −2 to 2.
    pub fn action_values(&self, tokens: &Tensor) -> Tensor {
        let in_own_slot = embedding(&self.actions_in.features, &(tokens + &self.offsets));
        in_own_slot.sum_dim_intlist(-1, false, None)
    }

    pub fn frame_logits(&self, hidden: &Tensor) -> Tensor {
        layer_norm(hidden).linear(&self.frames_out.vectors(), None::<Tensor>)
    }

    /// Maps `[B, T, slots, W]` to `[B, T, slots, bins]`.
    pub fn action_logits(&self, hidden: &Tensor) -> Tensor {
        let vectors = self.actions_out.vectors().unflatten(0, [self.slots, -1]);
        Tensor::einsum("btsw,snw->btsn", &[layer_norm(hidden), vectors], None::<i64>)
            + &self.bin_mask
    }

    /// Returns a hint, `[B, T, cells, W]`, for each cell of the frame that follows each of
    /// `frames`: the cell's surroundings, modulated by the action. Attention could learn the same,
    /// but not in an hour on two cores.
    pub fn hints(&self, frames: &Tensor, actions: &Tensor) -> Tensor {
        let around = self.hint_conv.forward(&self.code_grids(frames)).flatten(2, 3).transpose(1, 2);
        let around = around.unflatten(0, &frames.size()[..2]); // [B, T, cells, 2 W]
        let action = self.actions(actions).sum_dim_intlist(2, true, None); // [B, T, 1, W]
        let [shift, scale] = split(&self.hint_modulation.forward(&layer_norm(&action)), -1);
        self.hint_output.forward(&((around + shift).gelu("none") * (scale + 1.0))) + action
    }
}
