//! Walks over the tensors in a struct, so that one function can move, copy or list them all.

use playtrace_torch::upload;
use tch::{Device, Tensor};

pub trait MapTensors: Sized {
    /// Returns a value of the same form, in which each tensor has been through `change`.
    fn map_tensors(&self, change: &mut dyn FnMut(&Tensor) -> Tensor) -> Self;

    fn tensors(&self) -> Vec<Tensor> {
        let mut tensors = Vec::new();
        self.map_tensors(&mut |tensor| {
            tensors.push(tensor.shallow_clone());
            tensor.shallow_clone()
        });
        tensors
    }

    /// Returns the same tensors, without copying their values.
    fn share(&self) -> Self {
        self.map_tensors(&mut Tensor::shallow_clone)
    }

    fn copy(&self) -> Self {
        self.map_tensors(&mut |tensor| tensor.detach().copy())
    }

    /// Moves the tensors to `device`, without waiting for it.
    fn upload(&self, device: Device) -> Self {
        self.map_tensors(&mut |tensor| upload(tensor, device))
    }
}

/// Implements [`MapTensors`] for a struct, from its fields that hold tensors and then the others.
macro_rules! map_tensors {
    ($name:ident { $($field:ident),+ $(; $($other:ident),+)? }) => {
        impl $crate::nn::MapTensors for $name {
            fn map_tensors(&self, change: &mut dyn FnMut(&tch::Tensor) -> tch::Tensor) -> Self {
                Self {
                    $($field: $crate::nn::MapTensors::map_tensors(&self.$field, change),)+
                    $($($other: self.$other.clone(),)+)?
                }
            }
        }
    };
}
pub(crate) use map_tensors;

impl MapTensors for Tensor {
    fn map_tensors(&self, change: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        change(self)
    }
}

impl<T: MapTensors> MapTensors for Option<T> {
    fn map_tensors(&self, change: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        self.as_ref().map(|value| value.map_tensors(change))
    }
}

impl<T: MapTensors> MapTensors for Vec<T> {
    fn map_tensors(&self, change: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        self.iter().map(|value| value.map_tensors(change)).collect()
    }
}

impl<T: MapTensors, const N: usize> MapTensors for [T; N] {
    fn map_tensors(&self, change: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        self.each_ref().map(|value| value.map_tensors(change))
    }
}

impl<A: MapTensors, B: MapTensors> MapTensors for (A, B) {
    fn map_tensors(&self, change: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        (self.0.map_tensors(change), self.1.map_tensors(change))
    }
}
