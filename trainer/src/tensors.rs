//! Files of named tensors.

use std::{
    cell::OnceCell,
    collections::HashMap,
    fs::File,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use playtrace_schemas::document::write_atomically;
use safetensors::SafeTensors;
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

/// A tensor is read only when it is asked for: a large model's checkpoint is tens of gigabytes.
pub struct TensorFile {
    path: PathBuf,
    bytes: Mmap,
    tensors: HashMap<String, Stored>,
}

struct Stored {
    kind: Kind,
    shape: Vec<i64>,
    place: Range<usize>,
    kept: OnceCell<Tensor>,
}

impl Stored {
    fn read(&self, file: &[u8]) -> Tensor {
        Tensor::from_data_size(&file[self.place.clone()], &self.shape, self.kind)
    }

    fn keep(&self, file: &[u8]) -> Tensor {
        self.kept.get_or_init(|| self.read(file)).shallow_clone()
    }
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::map(path).with_context(|| damaged(path))
    }

    fn map(path: &Path) -> Result<Self> {
        // SAFETY: these files are replaced whole, and never changed in place.
        let bytes = unsafe { Mmap::map(&File::open(path)?) }?;
        let mut tensors = HashMap::new();
        for (name, view) in SafeTensors::deserialize(&bytes)?.tensors() {
            let start = view.data().as_ptr().addr() - bytes.as_ptr().addr();
            let stored = Stored {
                kind: view.dtype().try_into()?,
                shape: view.shape().iter().map(|&size| size as i64).collect(),
                place: start..start + view.data().len(),
                kept: OnceCell::new(),
            };
            tensors.insert(name, stored);
        }
        Ok(Self { path: path.into(), bytes, tensors })
    }

    pub fn get(&self, name: &str) -> Result<Tensor> {
        Ok(self.find(name)?.keep(&self.bytes))
    }

    pub fn optional(&self, name: &str) -> Option<Tensor> {
        self.tensors.get(name).map(|stored| stored.keep(&self.bytes))
    }

    fn find(&self, name: &str) -> Result<&Stored> {
        let stored = self.tensors.get(name).with_context(|| format!("it has no tensor {name}"));
        stored.with_context(|| damaged(&self.path))
    }

    /// Each tensor whose name has `prefix` takes the place of the one without it.
    pub fn promote(&mut self, prefix: &str) {
        let promoted = Vec::from_iter(self.tensors.extract_if(|name, _| name.starts_with(prefix)));
        self.tensors
            .extend(promoted.into_iter().map(|(name, it)| (name[prefix.len()..].into(), it)));
    }

    /// Copies the file's tensors into those of the same names.
    pub fn load_into(&self, targets: &[(String, Tensor)]) -> Result<()> {
        for (name, target) in targets {
            let stored = self.find(name)?.read(&self.bytes);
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
