//! A pretrained network's weights, by their names in its file, and the layers made of them.

use std::{cell::RefCell, collections::HashMap};

use anyhow::{Context, Result};
use tch::{Device, Kind, Tensor};

use crate::nn::tensors::TensorFile;

/// Each weight goes to the device in f32 when it is first used, and stays there.
pub struct Weights {
    file: TensorFile,
    pub device: Device,
    /// The epsilon of the network's layer norms.
    epsilon: f64,
    loaded: RefCell<HashMap<String, Tensor>>,
}

impl Weights {
    pub fn new(file: TensorFile, device: Device, epsilon: f64) -> Self {
        Self { file, device, epsilon, loaded: RefCell::default() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.file.optional(name).is_some()
    }

    pub fn get(&self, name: &str) -> Result<Tensor> {
        let mut loaded = self.loaded.borrow_mut();
        if !loaded.contains_key(name) {
            let stored = self.file.optional(name).with_context(|| format!("it lacks {name}"))?;
            loaded.insert(name.into(), stored.to_kind(Kind::Float).f_to(self.device)?);
        }
        Ok(loaded[name].shallow_clone())
    }

    pub fn weight_and_bias(&self, name: &str) -> Result<[Tensor; 2]> {
        Ok([self.get(&format!("{name}.weight"))?, self.get(&format!("{name}.bias"))?])
    }

    pub fn linear(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let [weight, bias] = self.weight_and_bias(name)?;
        Ok(x.f_linear(&weight, Some(bias))?)
    }

    pub fn layer_norm(&self, name: &str, x: &Tensor) -> Result<Tensor> {
        let [gain, bias] = self.weight_and_bias(name)?;
        Ok(x.f_layer_norm(gain.size(), Some(gain), Some(bias), self.epsilon, false)?)
    }
}
