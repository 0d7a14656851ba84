//! Files of named tensors.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::document::write_atomically;
use tch::{Device, Kind, Tensor};

pub type Named = Vec<(String, Tensor)>;

pub fn save(path: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
    let on_cpu = |(name, tensor): &(String, Tensor)| {
        (name.clone(), tensor.detach().to(Device::Cpu).contiguous())
    };
    let tensors: Named = tensors.iter().map(on_cpu).collect();
    write_atomically(path, |partial| Ok(Tensor::write_safetensors(&tensors, partial)?))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub struct TensorFile {
    path: PathBuf,
    tensors: HashMap<String, Tensor>,
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self> {
        let tensors = Tensor::read_safetensors(path).with_context(|| damaged(path))?;
        Ok(Self { path: path.into(), tensors: tensors.into_iter().collect() })
    }

    pub fn get(&self, name: &str) -> Result<Tensor> {
        let tensor = self.tensors.get(name).with_context(|| format!("it has no tensor {name}"));
        tensor.map(Tensor::shallow_clone).with_context(|| damaged(&self.path))
    }

    pub fn optional(&self, name: &str) -> Option<Tensor> {
        self.tensors.get(name).map(Tensor::shallow_clone)
    }

    /// Each tensor whose name has `prefix` takes the place of the one without it.
    pub fn promote(&mut self, prefix: &str) {
        let promoted: Named = self.tensors.extract_if(|name, _| name.starts_with(prefix)).collect();
        self.tensors
            .extend(promoted.into_iter().map(|(name, it)| (name[prefix.len()..].into(), it)));
    }

    /// Copies the file's tensors into those of the same names.
    pub fn load_into(&self, targets: &[(String, Tensor)]) -> Result<()> {
        for (name, target) in targets {
            let stored = self.get(name)?;
            ensure!(
                stored.size() == target.size(),
                "{name} in {} is {:?}, where run.json implies {:?}; restore both from a copy",
                self.path.display(),
                stored.size(),
                target.size()
            );
            target.detach().copy_(&stored);
        }
        Ok(())
    }
}

fn damaged(path: &Path) -> String {
    format!("{} is missing or damaged; restore it from a copy, or train again", path.display())
}

/// All of a tensor's values, in order.
pub fn values(tensor: &Tensor) -> Vec<f32> {
    Vec::try_from(tensor.to_kind(Kind::Float).flatten(0, -1))
        .expect("it is a flat tensor of floats")
}

pub fn bytes(tensor: &Tensor) -> Vec<u8> {
    let mut bytes = vec![0; tensor.numel() * tensor.kind().elt_size_in_bytes()];
    tensor.to(Device::Cpu).contiguous().copy_data_u8(&mut bytes, tensor.numel());
    bytes
}
