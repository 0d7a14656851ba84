//! From tokens to vectors and back. Each token has a vector of its own, plus one that follows from
//! its code or its value, so that what is learnt of one carries over to those like it.

use tch::{Kind, Tensor};

use crate::{
    models::{wam::attention::HIDDEN, world::config::Config},
    nn::params::{Conv, Linear, Params, layer_norm},
};

/// A cell's hint looks at the square of so many around it.
const HINT_SIDE: i64 = 5;
const OWN_DEVIATION: f64 = 0.1;

pub struct Vocabulary {
    pub side: i64,
    pub slots: i64,
    codes: Tensor,
    frames_in: Table,
    frames_out: Table,
    /// With the bins of one slot after those of another.
    actions_in: Table,
    actions_out: Table,
    /// `[slots]`: where each one's begin.
    offsets: Tensor,
    /// `[slots, bins]`: added to the logits, to hide the bins that a slot does not have.
    absent: Tensor,
    nearest: Tensor,
    around: Conv,
    steering: Linear,
    hint: Linear,
}

struct Table {
    own: Tensor,
    features: Tensor,
    shared: Tensor,
}

/// Worked out once, for many tokens.
pub struct Tables {
    pub frames_in: Tensor,
    pub frames_out: Tensor,
    /// `[slots, bins, width]`.
    pub actions_in: Tensor,
    pub actions_out: Tensor,
}

impl Table {
    fn new(params: &mut Params, name: &str, features: &Tensor, width: i64, gain: f64) -> Self {
        let (count, inputs) = features.size2().expect("it is a matrix");
        let size = features.square().sum(Kind::Float).double_value(&[]) / count as f64;
        Self {
            own: params.normal(&format!("{name}.own"), &[count, width], gain * OWN_DEVIATION),
            shared: params.normal(
                &format!("{name}.shared"),
                &[inputs, width],
                gain / size.max(1.0).sqrt(),
            ),
            features: features.to(params.device),
        }
    }

    fn vectors(&self) -> Tensor {
        self.own.addmm(&self.features, &self.shared)
    }
}

impl Vocabulary {
    pub fn new(params: &mut Params, config: &Config, codes: &Tensor, values: &[Vec<f32>]) -> Self {
        let (width, device, slots) = (config.model.width, params.device, values.len() as i64);
        let bins = values.iter().map(Vec::len).max().unwrap_or(1);
        let padded = |filling: f32, of: fn(&f32) -> f32| {
            let row = |slot: &Vec<f32>| {
                slot.iter().map(of).chain(std::iter::repeat(filling)).take(bins).collect()
            };
            Tensor::from_slice2(&values.iter().map(row).collect::<Vec<Vec<f32>>>())
        };
        let own_slot = Tensor::eye(slots, (Kind::Float, tch::Device::Cpu)).unsqueeze(1);
        let features = (padded(0.0, |value| 2.0 * value).unsqueeze(2) * own_slot).flatten(0, 1);
        let (codes, silent) = (codes.to(device), 0.1 / (width as f64).sqrt());
        let likest = codes.matmul(&codes.tr()).topk(codes.size()[0].min(33), -1, true, true).1;
        Self {
            side: config.side(),
            slots,
            frames_in: Table::new(params, "frames.in", &codes, width, 1.0),
            frames_out: Table::new(params, "frames.out", &codes, width, silent),
            actions_in: Table::new(params, "actions.in", &features, width, 1.0),
            actions_out: Table::new(params, "actions.out", &features, width, silent),
            offsets: Tensor::arange(slots, (Kind::Int64, device)) * bins as i64,
            absent: padded(HIDDEN, |_| 0.0).to(device),
            nearest: likest.slice(1, 1, None, 1),
            around: params.conv("hint.around", codes.size()[1], 2 * width, HINT_SIDE, 1.0),
            steering: params.linear("hint.steering", width, 4 * width, 0.7),
            hint: params.linear("hint.out", 2 * width, width, 1.0),
            codes,
        }
    }

    pub fn tables(&self) -> Tables {
        let by_slot = |table: &Table| table.vectors().unflatten(0, [self.slots, -1]);
        Tables {
            frames_in: self.frames_in.vectors(),
            frames_out: self.frames_out.vectors(),
            actions_in: by_slot(&self.actions_in),
            actions_out: by_slot(&self.actions_out),
        }
    }

    /// `[codes, count]`, or fewer: the others that are most like each.
    pub fn nearest(&self, count: i64) -> Tensor {
        self.nearest.slice(1, 0, count, 1)
    }

    pub fn codes_of(&self, tokens: &Tensor) -> Tensor {
        looked_up(&self.codes, tokens)
    }

    pub fn of_frames(&self, tokens: &Tensor) -> Tensor {
        looked_up(&self.frames_in.vectors(), tokens)
    }

    /// `[…, slots]` to `[…, slots, width]`.
    pub fn of_actions(&self, tokens: &Tensor) -> Tensor {
        looked_up(&self.actions_in.vectors(), &(tokens + &self.offsets))
    }

    pub fn frame_logits(&self, hidden: &Tensor) -> Tensor {
        layer_norm(hidden).linear(&self.frames_out.vectors(), None::<Tensor>)
    }

    /// `[B, T, slots, width]` to `[B, T, slots, bins]`.
    pub fn action_logits(&self, hidden: &Tensor) -> Tensor {
        let vectors = self.actions_out.vectors().unflatten(0, [self.slots, -1]);
        Tensor::einsum("btsw,snw->btsn", &[layer_norm(hidden), vectors], None::<i64>) + &self.absent
    }

    /// The same for one slot.
    pub fn slot_logits(&self, tables: &Tables, slot: i64, hidden: &Tensor) -> Tensor {
        layer_norm(hidden).linear(&tables.actions_out.get(slot), Some(self.absent.get(slot)))
    }

    /// For each cell of the frame after each of `frames`: what was around it, as the action moves
    /// that. Attention could learn the same, but not in an hour of two cores.
    pub fn hints(&self, frames: &Tensor, actions: &Tensor) -> Tensor {
        let (pairs, side) = (&frames.size()[..2], self.side);
        let grid =
            self.codes_of(frames).view([pairs[0] * pairs[1], side, side, -1]).permute([0, 3, 1, 2]);
        let around = self.around.apply(&grid).flatten(2, 3).transpose(1, 2).unflatten(0, pairs);
        let action = self.of_actions(actions).sum_dim_intlist(2, true, None);
        let steering = self.steering.apply(&layer_norm(&action)).chunk(2, -1);
        self.hint.apply(&((around + &steering[0]).gelu("none") * (&steering[1] + 1.0))) + action
    }
}

pub fn looked_up(table: &Tensor, tokens: &Tensor) -> Tensor {
    Tensor::embedding(table, tokens, -1, false, false)
}
