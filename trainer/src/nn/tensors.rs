//! Reading and writing named tensors as safetensors files.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::HashMap,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use playtrace_schemas::run::tensor_file::{self, damaged};
use safetensors::{Dtype, SafeTensors, View};
use tch::{Device, Kind, Tensor};

pub type NamedTensors = Vec<(String, Tensor)>;

pub fn save(path: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
    let views = tensors.iter().map(|(name, tensor)| Ok((name.as_str(), LazyView::new(tensor)?)));
    tensor_file::write(path, views.collect::<Result<_>>()?)
}

/// A view that copies its tensor from the device only while the tensor is being written.
struct LazyView<'a> {
    tensor: &'a Tensor,
    dtype: Dtype,
    shape: Vec<usize>,
}

impl<'a> LazyView<'a> {
    fn new(tensor: &'a Tensor) -> Result<Self> {
        let shape = tensor.size().iter().map(|&size| size as usize).collect();
        Ok(Self { tensor, dtype: tensor.kind().try_into()?, shape })
    }
}

impl View for LazyView<'_> {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        bytes(&self.tensor.detach()).into()
    }

    fn data_len(&self) -> usize {
        self.tensor.numel() * self.dtype.size()
    }
}

/// A memory-mapped file. A tensor is read only when it is asked for, since a large model's
/// checkpoint is tens of gigabytes.
pub struct TensorFile {
    path: PathBuf,
    bytes: Mmap,
    tensors: HashMap<String, Stored>,
}

struct Stored {
    kind: Kind,
    shape: Vec<i64>,
    range: Range<usize>,
    cached: OnceCell<Tensor>,
}

impl Stored {
    fn read(&self, file: &[u8]) -> Tensor {
        Tensor::from_data_size(&file[self.range.clone()], &self.shape, self.kind)
    }

    fn read_cached(&self, file: &[u8]) -> Tensor {
        self.cached.get_or_init(|| self.read(file)).shallow_clone()
    }
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = tensor_file::open(path)?;
        Self::index(path, bytes).with_context(|| damaged(path))
    }

    fn index(path: &Path, bytes: Mmap) -> Result<Self> {
        let file = SafeTensors::deserialize(&bytes)?;
        let mut tensors = HashMap::new();
        for (name, view) in file.tensors() {
            let start = view.data().as_ptr().addr() - bytes.as_ptr().addr();
            let stored = Stored {
                kind: view.dtype().try_into()?,
                shape: view.shape().iter().map(|&size| size as i64).collect(),
                range: start..start + view.data().len(),
                cached: OnceCell::new(),
            };
            tensors.insert(name, stored);
        }
        Ok(Self { path: path.into(), bytes, tensors })
    }

    pub fn get(&self, name: &str) -> Result<Tensor> {
        Ok(self.find(name)?.read_cached(&self.bytes))
    }

    pub fn optional(&self, name: &str) -> Option<Tensor> {
        self.tensors.get(name).map(|stored| stored.read_cached(&self.bytes))
    }

    /// Returns every tensor, in the order of their names.
    pub fn all(&self) -> NamedTensors {
        let read = |(name, stored): (&String, &Stored)| (name.clone(), stored.read(&self.bytes));
        let mut all = Vec::from_iter(self.tensors.iter().map(read));
        all.sort_by(|first, second| first.0.cmp(&second.0));
        all
    }

    fn find(&self, name: &str) -> Result<&Stored> {
        let stored = self.tensors.get(name).with_context(|| format!("it has no tensor {name}"));
        stored.with_context(|| damaged(&self.path))
    }

    /// Lets each tensor whose name has `prefix` replace the one that is named without it.
    pub fn promote(&mut self, prefix: &str) {
        let promoted = Vec::from_iter(self.tensors.extract_if(|name, _| name.starts_with(prefix)));
        for (name, stored) in promoted {
            self.tensors.insert(name[prefix.len()..].into(), stored);
        }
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

/// Returns all of a tensor's values, in row-major order.
pub fn values(tensor: &Tensor) -> Vec<f32> {
    Vec::try_from(tensor.to_kind(Kind::Float).to(Device::Cpu).flatten(0, -1))
        .expect("it is a flat tensor of floats")
}

pub fn bytes(tensor: &Tensor) -> Vec<u8> {
    let mut bytes = vec![0; tensor.numel() * tensor.kind().elt_size_in_bytes()];
    tensor.to(Device::Cpu).contiguous().copy_data_u8(&mut bytes, tensor.numel());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_any_bit_flipped_or_cut_off_anywhere_is_refused_or_reads_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("weights");
        let named = [
            ("a".to_string(), Tensor::from_slice(&[1f32, 2.0, 3.0, 4.0]).view([2, 2]).tr()),
            ("c".to_string(), Tensor::from(7i64)),
        ];
        save(&path, &named).unwrap();
        let whole = fs_err::read(&path).unwrap();
        let flipped = |bit: usize| {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            bytes
        };
        let cut = (0..=whole.len()).map(|length| whole[..length].to_vec());
        let mut read = 0;
        for (at, bytes) in (0..8 * whole.len()).map(flipped).chain(cut).enumerate() {
            let path = folder.path().join(at.to_string());
            fs_err::write(&path, bytes).unwrap();
            if let Ok(file) = TensorFile::open(&path) {
                assert!(named.iter().all(|(name, tensor)| file.get(name).unwrap() == *tensor));
                read += 1;
            }
        }
        assert!(read > 0);
    }
}
