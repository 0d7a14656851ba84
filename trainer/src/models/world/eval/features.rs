//! Pretrained encoders that describe a clip as one vector.

use anyhow::{Context, Result, bail, ensure};
use playtrace_util::progress::Progress;
use tch::{CModule, Device, IValue, Kind, Tensor};

use super::Encoder;
use crate::{
    models::wam::{
        attention::{attend, by_head},
        autoencoder::to_pixels,
    },
    nn::tensors::TensorFile,
    pretrained::hub,
};

const DINO: &str = "facebook/dinov2-small";
const WEIGHTS: &str = "model.safetensors";
const PATCH: i64 = 14;
const HEAD_SIZE: i64 = 64;
const MIN_SIDE: i64 = 7 * PATCH;
/// DINOv2 looks at so many of a clip's frames, evenly spread.
const FRAMES_SEEN: i64 = 4;
const CLIPS_AT_A_TIME: i64 = 8;
const I3D_SIDE: i64 = 224;

pub struct Features {
    pub name: String,
    network: Network,
    device: Device,
}

enum Network {
    Dino(TensorFile),
    I3d(CModule),
}

impl Features {
    pub fn open(
        encoder: &Encoder,
        device: Device,
        progress: &dyn Progress,
    ) -> Result<Option<Self>> {
        let dino = |name: &str| {
            let open = || {
                let weights =
                    TensorFile::open(&hub::fetched(name, &[WEIGHTS], progress)?.join(WEIGHTS))?;
                ensure!(
                    weights.optional("encoder.layer.0.layer_scale1.lambda1").is_some(),
                    "it is no DINOv2"
                );
                Ok(Self { name: name.into(), network: Network::Dino(weights), device })
            };
            open().with_context(|| format!("{name} cannot be used (give --encoder a DINOv2 on Hugging Face or in a folder, or none)"))
        };
        Ok(match encoder {
            Encoder::None => None,
            Encoder::Dino(Some(name)) => Some(dino(&hub::located(name, ".".as_ref())?)?),
            Encoder::Dino(None) => Some(dino(DINO)?),
            Encoder::I3d(file) => {
                let name = file.display().to_string();
                let module =
                    CModule::load_data_on_device(&mut fs_err::File::open(file)?, device).ok();
                let mut module = module.with_context(|| {
                    format!("{name} is no TorchScript; give i3d_torchscript.pt")
                })?;
                module.set_eval();
                Some(Self { name, network: Network::I3d(module), device })
            }
        })
    }

    /// Bytes `[clips, frames, side, side, 3]` to `[clips, features]`.
    pub fn of(&self, clips: &Tensor) -> Result<Tensor> {
        let describe = |clips: &Tensor| match &self.network {
            Network::Dino(weights) => by_dino(weights, &clips.to(self.device)),
            Network::I3d(module) => by_i3d(module, &clips.to(self.device)),
        };
        let parts: Result<Vec<Tensor>> =
            clips.split(CLIPS_AT_A_TIME, 0).iter().map(describe).collect();
        Ok(Tensor::cat(&parts.with_context(|| format!("{} cannot describe a clip", self.name))?, 0))
    }
}

/// Pixels from −1 to 1, `[N, 3, H, W]`, as networks that learnt from ImageNet expect them.
pub fn for_imagenet(pixels: &Tensor) -> Tensor {
    let by_channel =
        |values: [f32; 3]| Tensor::from_slice(&values).view([3, 1, 1]).to(pixels.device());
    ((pixels + 1.0) / 2.0 - by_channel([0.485, 0.456, 0.406])) / by_channel([0.229, 0.224, 0.225])
}

/// As StyleGAN-V's export is called: neither rescaling nor resizing, and for its features.
fn by_i3d(module: &CModule, clips: &Tensor) -> Result<Tensor> {
    let pixels =
        to_pixels(&clips.flatten(0, 1)).upsample_bilinear2d([I3D_SIDE; 2], false, None, None);
    let video = pixels.unflatten(0, &clips.size()[..2]).transpose(1, 2).contiguous();
    match module.forward_is(&[IValue::Tensor(video), false.into(), false.into(), true.into()]) {
        Ok(IValue::Tensor(features)) if features.dim() == 2 => Ok(features),
        _ => bail!(
            "it must take (video, rescale, resize, return_features), and I3D needs 9 frames or more"
        ),
    }
}

/// DINOv2 knows only pictures. So a clip is what its frames are like, and how much that changes.
fn by_dino(weights: &TensorFile, clips: &Tensor) -> Result<Tensor> {
    let (count, taken) = (clips.size()[1], clips.size()[1].min(FRAMES_SEEN));
    let times: Vec<i64> = (0..taken).map(|nth| nth * (count - 1) / (taken - 1)).collect();
    let frames = clips.index_select(1, &Tensor::from_slice(&times).to(clips.device()));
    let side = (clips.size()[2] / PATCH * PATCH).max(MIN_SIDE);
    let pixels = to_pixels(&frames.flatten(0, 1)).upsample_bilinear2d([side; 2], false, None, None);
    let each = dino(weights, &for_imagenet(&pixels))?.unflatten(0, [-1, taken]);
    let changes = (each.slice(1, 1, None, 1) - each.slice(1, 0, -1, 1)).abs();
    Ok(Tensor::cat(&[each, changes].map(|all| all.mean_dim(1, false, Kind::Float)), 1))
}

/// The class token of each picture.
fn dino(weights: &TensorFile, pixels: &Tensor) -> Result<Tensor> {
    let get = |name: &str| weights.get(name).map(|weight| weight.to(pixels.device()));
    let both =
        |name: &str| anyhow::Ok((get(&format!("{name}.weight"))?, get(&format!("{name}.bias"))?));
    let linear =
        |name: &str, x: &Tensor| both(name).map(|(weight, bias)| x.linear(&weight, Some(bias)));
    let norm = |name: &str, x: &Tensor| {
        both(name)
            .map(|(weight, bias)| x.layer_norm(weight.size(), Some(weight), Some(bias), 1e-6, true))
    };

    let (weight, bias) = both("embeddings.patch_embeddings.projection")?;
    let patches = pixels.conv2d(&weight, Some(bias), [PATCH; 2], [0, 0], [1, 1], 1);
    let (places, (count, width, side, _)) =
        (get("embeddings.position_embeddings")?, patches.size4()?);
    let trained_side = (places.size()[1] as u64).isqrt() as i64;
    let grid = places
        .slice(1, 1, None, 1)
        .view([1, trained_side, trained_side, width])
        .permute([0, 3, 1, 2]);
    let patches = patches + grid.upsample_bicubic2d([side; 2], false, None, None);
    let class =
        (get("embeddings.cls_token")? + places.narrow(1, 0, 1)).expand([count, 1, width], false);
    let mut x = Tensor::cat(&[class, patches.flatten(2, 3).transpose(1, 2)], 1);
    let names = (0..).map(|layer| format!("encoder.layer.{layer}"));
    for layer in
        names.take_while(|layer| weights.optional(&format!("{layer}.norm1.bias")).is_some())
    {
        let within = |name: &str| format!("{layer}.{name}");
        let normal = norm(&within("norm1"), &x)?;
        let part = |name| {
            linear(&within(&format!("attention.attention.{name}")), &normal)
                .map(|it| by_head(&it, width / HEAD_SIZE, None))
        };
        let found = attend(&part("query")?, &part("key")?, &part("value")?, None);
        x += linear(&within("attention.output.dense"), &found)?
            * get(&within("layer_scale1.lambda1"))?;
        let inner = linear(&within("mlp.fc1"), &norm(&within("norm2"), &x)?)?.gelu("none");
        x += linear(&within("mlp.fc2"), &inner)? * get(&within("layer_scale2.lambda1"))?;
    }
    norm("layernorm", &x.select(1, 0))
}

#[cfg(test)]
mod tests {
    use playtrace_util::progress::Collected;

    use super::*;

    /// The first run fetches it.
    #[test]
    fn dino_agrees_with_the_transformers_library() {
        let folder = hub::fetched(DINO, &[WEIGHTS], &Collected::default()).unwrap();
        let waves = (Tensor::arange(3 * 98 * 98, (Kind::Double, Device::Cpu)) * 0.01).sin();
        let pixels = waves.to_kind(Kind::Float).view([1, 3, 98, 98]);
        let class = dino(&TensorFile::open(&folder.join(WEIGHTS)).unwrap(), &pixels).unwrap();
        let expected = Tensor::from_slice(&[-1.9071, 1.2538, 2.1775, -0.1491f32]);
        assert!(class.get(0).narrow(0, 0, 4).allclose(&expected, 0.0, 1e-3, false));
    }
}
