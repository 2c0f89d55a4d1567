//! A model in one GGUF file, read as if it were a folder from transformers.

use std::io::Cursor;
use std::path::PathBuf;

use candle_core::quantized::gguf_file::{Content, Value as Field};
use candle_core::quantized::tokenizer::TokenizerFromGguf;
use memmap2::Mmap;
use serde_json::{Value, json};
use tokenizers::Tokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::digits::Digits;
use tokenizers::pre_tokenizers::sequence::Sequence;

use super::{Original, map};
use crate::{Error, Result};

/// A part of a tensor's name in GGUF, and in transformers.
const NAMES: [(&str, &str); 15] = [
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("blk", "model.layers"),
    ("attn_norm", "input_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_output", "self_attn.o_proj"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("ffn_norm", "post_attention_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

pub(super) struct Gguf {
    pub path: PathBuf,
    bytes: Mmap,
    content: Content,
}

impl Gguf {
    pub fn open(path: PathBuf) -> Result<Self> {
        let bytes = map(&path)?;
        let mut content = Content::read(&mut Cursor::new(&*bytes)).map_err(|error| Error::damaged(&path, error))?;
        // Candle knows Llama 3's way to split words under another name.
        if let Some(Field::String(name)) = content.metadata.get_mut("tokenizer.ggml.pre")
            && ["llama-bpe", "smaug-bpe"].contains(&name.as_str())
        {
            *name = "llama3".into();
            content.metadata.insert("tokenizer.ggml.ignore_merges".into(), Field::Bool(true));
        }
        Ok(Self { path, bytes, content })
    }

    fn text(&self, key: &str) -> &str {
        self.content.metadata.get(key).and_then(|field| field.to_string().ok()).map_or("", String::as_str)
    }

    /// What `config.json` would say.
    pub fn config(&self) -> Value {
        let architecture = self.text("general.architecture");
        let number = |key: &str| match self.content.metadata.get(&format!("{architecture}.{key}")) {
            Some(Field::F32(number)) => json!(number),
            field => json!(field.and_then(|field| field.to_u64().ok())),
        };
        let embedding = self.content.tensor_infos.get("token_embd.weight");
        let scaling =
            Some(self.text(&format!("{architecture}.rope.scaling.type"))).filter(|it| !["", "none"].contains(it));
        json!({
            "model_type": architecture,
            "vocab_size": embedding.and_then(|tensor| tensor.shape.dims().first()),
            "max_position_embeddings": number("context_length"),
            "hidden_size": number("embedding_length"),
            "intermediate_size": number("feed_forward_length"),
            "num_hidden_layers": number("block_count"),
            "rms_norm_eps": number("attention.layer_norm_rms_epsilon"),
            "num_attention_heads": number("attention.head_count"),
            "num_key_value_heads": number("attention.head_count_kv"),
            "head_dim": number("attention.key_length"),
            "rope_theta": number("rope.freq_base"),
            "rope_scaling": scaling.map(|kind| json!({"rope_type": kind})),
            "rotates_neighbours": matches!(architecture, "llama" | "smollm3"),
        })
    }

    /// The error says why it is not supported.
    pub fn tokenizer(&self) -> Result<Tokenizer, String> {
        let mut tokenizer = Tokenizer::from_gguf(&self.content).map_err(crate::error::first_line)?;
        match self.text("tokenizer.ggml.pre") {
            "llama3" | "qwen2" => {}
            "smollm" => {
                let steps = vec![Digits::new(true).into(), ByteLevel::new(false, true, true).into()];
                tokenizer.with_pre_tokenizer(Some(Sequence::new(steps)));
            }
            other => return Err(format!("its tokenizer splits words in an unknown way ('{other}')")),
        }
        Ok(tokenizer)
    }

    pub fn tensors(&self) -> Result<Vec<Original<'_>>> {
        let cut_short = || Error::damaged(&self.path, "it is cut short");
        let data = self.bytes.get(self.content.tensor_data_offset as usize..).ok_or_else(cut_short)?;
        let tensors = self.content.tensor_infos.iter().map(|(name, info)| {
            let (format, shape) = (info.ggml_dtype, info.shape.dims().to_vec());
            let count = shape.iter().fold(1, |count: usize, &length| count.saturating_mul(length));
            let size = (count / format.block_size()).saturating_mul(format.type_size());
            let bytes = data.get(info.offset as usize..).and_then(|rest| rest.get(..size)).ok_or_else(cut_short)?;
            Ok(Original { name: usual_name(name), shape, format, bytes })
        });
        tensors.collect()
    }
}

fn usual_name(name: &str) -> String {
    let usual = |part| NAMES.iter().find(|names| names.0 == part).map_or(part, |names| names.1);
    name.split('.').map(usual).collect::<Vec<_>>().join(".")
}
