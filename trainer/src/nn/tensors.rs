//! Files of named tensors.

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

pub type Named = Vec<(String, Tensor)>;

pub fn save(path: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
    let views = tensors.iter().map(|(name, tensor)| Ok((name.as_str(), Outgoing::of(tensor)?)));
    tensor_file::write(path, views.collect::<Result<_>>()?)
}

/// Leaves its device only for as long as it is being written.
struct Outgoing<'a> {
    tensor: &'a Tensor,
    dtype: Dtype,
    shape: Vec<usize>,
}

impl<'a> Outgoing<'a> {
    fn of(tensor: &'a Tensor) -> Result<Self> {
        let shape = tensor.size().iter().map(|&size| size as usize).collect();
        Ok(Self { tensor, dtype: tensor.kind().try_into()?, shape })
    }
}

impl View for Outgoing<'_> {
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

/// A tensor is held in memory only when it is asked for: a large model's checkpoint is tens of gigabytes.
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
        let bytes = tensor_file::open(path)?;
        Self::index(path, bytes).with_context(|| damaged(path))
    }

    fn index(path: &Path, bytes: Mmap) -> Result<Self> {
        let file = SafeTensors::deserialize(&bytes)?;
        let views = file.tensors();
        let mut tensors = HashMap::new();
        for (name, view) in views {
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
                named
                    .iter()
                    .for_each(|(name, tensor)| assert_eq!(&file.get(name).unwrap(), tensor));
                read += 1;
            }
        }
        assert!(read > 0);
    }
}
