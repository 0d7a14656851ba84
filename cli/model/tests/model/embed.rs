//! The image-text model, at a tiny size and with made-up weights.

use std::io::{Seek, Write};

use serde_json::json;
use tch::{Device, Kind};

use super::*;

const WIDTH: i64 = 8;

/// Each weight is a wave that depends on its name, and so is easy to make again in Python.
fn write_tiny_siglip(folder: &Path) {
    let mut shapes = vec![
        ("text_model.embeddings.token_embedding.weight".to_owned(), vec![4, WIDTH]),
        ("text_model.embeddings.position_embedding.weight".into(), vec![4, WIDTH]),
        ("vision_model.embeddings.position_embedding.weight".into(), vec![4, WIDTH]),
        ("vision_model.head.probe".into(), vec![1, 1, WIDTH]),
        ("vision_model.head.attention.in_proj_weight".into(), vec![3 * WIDTH, WIDTH]),
        ("vision_model.head.attention.in_proj_bias".into(), vec![3 * WIDTH]),
    ];
    let mut add = |prefix: &str, names: &str, shape: &[i64]| {
        for name in names.split(' ') {
            shapes.push((format!("{prefix}.{name}.weight"), shape.into()));
            shapes.push((format!("{prefix}.{name}.bias"), vec![WIDTH]));
        }
    };
    for (tower, index) in [("text", 0), ("text", 1), ("vision", 0), ("vision", 1)] {
        let layer = format!("{tower}_model.encoder.layers.{index}");
        add(&layer, "layer_norm1 layer_norm2", &[WIDTH]);
        add(&layer, "mlp.fc1 mlp.fc2", &[WIDTH; 2]);
        add(&format!("{layer}.self_attn"), "q_proj k_proj v_proj out_proj", &[WIDTH; 2]);
    }
    add("text_model", "final_layer_norm", &[WIDTH]);
    add("text_model", "head", &[WIDTH; 2]);
    add("vision_model", "embeddings.patch_embedding", &[WIDTH, 3, 2, 2]);
    add("vision_model", "post_layernorm head.layernorm", &[WIDTH]);
    add("vision_model.head", "attention.out_proj mlp.fc1 mlp.fc2", &[WIDTH; 2]);
    let wave = |(name, shape): (String, Vec<i64>)| {
        let index = Tensor::arange(shape.iter().product::<i64>(), (Kind::Double, Device::Cpu));
        let values = (index.square() + name.bytes().map(f64::from).sum::<f64>()).sin();
        (name, values.to_kind(Kind::Float).view(&shape[..]))
    };
    let weights: Vec<_> = shapes.into_iter().map(wave).collect();
    Tensor::write_safetensors(&weights, folder.join("model.safetensors")).unwrap();

    let tower = json!({"num_attention_heads": 2});
    let config = json!({"model_type": "siglip", "text_config": tower, "vision_config": tower});
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    let vocab = json!({"?": 0, "</s>": 1, "door": 2, "red": 3});
    let model = json!({"type": "WordLevel", "vocab": vocab, "unk_token": "?"});
    let tokenizer =
        json!({"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model});
    fs::write(folder.join("tokenizer.json"), tokenizer.to_string()).unwrap();
}

#[test]
fn siglip_agrees_with_the_transformers_library() {
    let folder = tempfile::tempdir().unwrap();
    write_tiny_siglip(folder.path());
    // The picture has 4 by 4 pixels, whose bytes count up in fives.
    let picture = "AAUKDxQZHiMoLTI3PEFGS1BVWl9kaW5zeH2Ch4yRlpugpaqvtLm+w8jN0tfc4ebr";
    let texts = ["red door".into(), "red ".repeat(100)].map(|text: String| json!({"text": text}));
    let mut requests = tempfile::tempfile().unwrap();
    writeln!(requests, "{}\n{}\n{}", texts[0], json!({"picture": picture}), texts[1]).unwrap();
    requests.rewind().unwrap();

    let mut embed = Command::new(env!("CARGO_BIN_EXE_playtrace-model"));
    embed.arg("embed").arg(folder.path()).env("CUDA_VISIBLE_DEVICES", "").stdin(requests);
    let (stdout, _) = succeeds(&mut embed);
    let replies: Vec<Value> = stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!((replies.len(), &replies[0]["about"]["side"]), (4, &json!(4)));
    // These are from `SiglipModel` of transformers 5.27, with the same weights.
    let expected = [[0.8352, 0.1687, 0.0081], [0.3644, -0.6988, 0.1138]];
    for (reply, expected) in replies[1..].iter().zip(expected) {
        let is_near =
            |at: usize| (reply["embedding"][at].as_f64().unwrap() - expected[at]).abs() < 2e-4;
        assert!((0..3).all(is_near), "{reply} is not {expected:?}");
    }
}
