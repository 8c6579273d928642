"""More `transformers` architectures, two layers deep, with the kinds of input that users pass."""

from dataclasses import dataclass
from functools import cache

import torch
import transformers
from torch.export import Dim
from torch.utils._pytree import tree_map

from support.models import TEXT, build

ENCODER = {**TEXT, "num_hidden_layers": 2, "max_position_embeddings": 24}
DECODER = {**ENCODER, "num_key_value_heads": 1, "head_dim": 8, "pad_token_id": 0}
VISION = {
    "hidden_size": 16,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
}
SEQ2SEQ = {
    "vocab_size": 64,
    "d_model": 16,
    "max_position_embeddings": 24,
    "use_cache": False,
    "pad_token_id": 0,
    **{
        f"{side}_{k}": n
        for side in ("encoder", "decoder")
        for k, n in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 32))
    },
}
T5 = {
    "vocab_size": 64,
    "d_model": 16,
    "d_kv": 8,
    "d_ff": 32,
    "num_heads": 2,
    "num_layers": 1,
    "num_decoder_layers": 1,
    "use_cache": False,
}
AUDIO = {**ENCODER, "conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 2}


def ids(*sizes):
    return torch.randint(3, 60, sizes)


def tokens():
    return {"input_ids": ids(2, 9)}


def masked_tokens():
    return {
        "input_ids": ids(2, 9),
        "attention_mask": torch.ones(2, 9, dtype=torch.int64),
        "position_ids": None,
    }


def two_sequences():
    return {"input_ids": ids(2, 9), "decoder_input_ids": ids(2, 7)}


def images(height=96, width=128):
    return lambda: {"pixel_values": torch.randn(2, 3, height, width)}


def audio():
    return {"input_values": torch.randn(2, 4000)}


class Outputs(torch.nn.Module):
    """Takes its inputs as one dict, and returns the first output."""

    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, batch):
        return self.model(**batch, **self.options)[0]


class CachedStep(torch.nn.Module):
    """A decoding step over a key-value cache, which returns the last `keep` positions."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, past, keep):
        cache = transformers.DynamicCache()
        for index, (keys, values) in enumerate(past):
            cache.update(keys, values, index)
        hidden = self.model(input_ids, past_key_values=cache, use_cache=True)[0]
        return hidden[:, -keep:], [(layer.keys, layer.values) for layer in cache.layers]


def cached_step(heads):
    def inputs():
        past = [tuple(torch.randn(2, heads, 5, 8) for _ in "kv") for _ in range(2)]
        return {"input_ids": ids(2, 4), "past": past, "keep": 2}

    return inputs


@dataclass(frozen=True)
class Case:
    architecture: str
    config: dict
    inputs: object
    options: tuple = ()


NO_CACHE = {"use_cache": False}
RESIZABLE = (("interpolate_pos_encoding", True),)
CASES = {
    "albert": Case("AlbertModel", {**ENCODER, "embedding_size": 8}, masked_tokens),
    "roberta": Case("RobertaModel", ENCODER, masked_tokens),
    "electra": Case("ElectraModel", {**ENCODER, "embedding_size": 8}, tokens),
    "distilbert": Case(
        "DistilBertModel",
        {
            "vocab_size": 64,
            "dim": 16,
            "n_heads": 2,
            "hidden_dim": 32,
            "n_layers": 2,
            "max_position_embeddings": 24,
        },
        masked_tokens,
    ),
    "deberta_v2": Case(
        "DebertaV2Model",
        {
            **ENCODER,
            "relative_attention": True,
            "position_buckets": 8,
            "pos_att_type": ["p2c", "c2p"],
        },
        tokens,
    ),
    "mpnet": Case("MPNetModel", ENCODER, tokens),
    "roformer": Case("RoFormerModel", ENCODER, tokens),
    "clip_text": Case("CLIPTextModel", {**ENCODER, "bos_token_id": 0, "eos_token_id": 1}, tokens),
    "opt": Case(
        "OPTModel", {**ENCODER, **NO_CACHE, "ffn_dim": 32, "word_embed_proj_dim": 16}, tokens
    ),
    "bloom": Case(
        "BloomModel", {"vocab_size": 64, "hidden_size": 16, "n_head": 2, **NO_CACHE}, tokens
    ),
    "gptj": Case(
        "GPTJModel",
        {
            "vocab_size": 64,
            "n_embd": 16,
            "n_head": 2,
            "n_layer": 2,
            "rotary_dim": 4,
            "n_positions": 24,
            "bos_token_id": 0,
            "eos_token_id": 0,
            **NO_CACHE,
        },
        tokens,
    ),
    "falcon": Case(
        "FalconModel",
        {
            "vocab_size": 64,
            "hidden_size": 16,
            "num_attention_heads": 2,
            "num_hidden_layers": 2,
            **NO_CACHE,
        },
        tokens,
    ),
    "mistral": Case("MistralModel", {**DECODER, **NO_CACHE, "sliding_window": 4}, masked_tokens),
    "gemma2": Case("Gemma2Model", {**DECODER, **NO_CACHE, "sliding_window": 4}, tokens),
    "phi3": Case("Phi3Model", {**DECODER, **NO_CACHE, "eos_token_id": 1}, tokens),
    "qwen2_cached": Case("Qwen2Model", DECODER, cached_step(1)),
    "qwen3_cached": Case("Qwen3Model", DECODER, cached_step(1)),
    "gpt_neox_cached": Case("GPTNeoXModel", ENCODER, cached_step(2)),
    "bart": Case("BartModel", SEQ2SEQ, two_sequences),
    "marian": Case("MarianModel", {**SEQ2SEQ, "decoder_start_token_id": 0}, two_sequences),
    "mt5": Case("MT5Model", T5, two_sequences),
    "whisper": Case(
        "WhisperModel",
        {
            **SEQ2SEQ,
            "num_mel_bins": 8,
            "max_source_positions": 10,
            "max_target_positions": 24,
            "bos_token_id": 1,
            "eos_token_id": 1,
            "decoder_start_token_id": 1,
        },
        lambda: {"input_features": torch.randn(2, 8, 20), "decoder_input_ids": ids(2, 7)},
    ),
    "vit": Case(
        "ViTModel", {**VISION, "image_size": 32, "patch_size": 8}, images(48, 40), RESIZABLE
    ),
    "dinov2": Case("Dinov2Model", {**VISION, "image_size": 28, "patch_size": 7}, images(42, 35)),
    "beit": Case(
        "BeitModel",
        {**VISION, "image_size": 32, "patch_size": 8, "use_absolute_position_embeddings": True},
        images(48, 40),
        RESIZABLE,
    ),
    "swin": Case(
        "SwinModel",
        {"image_size": 32, "embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4},
        images(48, 64),
    ),
    "regnet": Case(
        "RegNetModel",
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "groups_width": 4},
        images(),
    ),
    "mobilenet_v1": Case(
        "MobileNetV1Model", {"depth_multiplier": 0.25, "tf_padding": False}, images()
    ),
    "poolformer": Case(
        "PoolFormerModel", {"hidden_sizes": [4, 8, 12, 16], "depths": [1, 1, 1, 1]}, images()
    ),
    "convnext_v2": Case(
        "ConvNextV2Model", {"hidden_sizes": [4, 8, 12, 16], "depths": [1, 1, 1, 1]}, images()
    ),
    "hubert": Case("HubertModel", AUDIO, audio),
    "wavlm": Case("WavLMModel", AUDIO, audio),
}


def _dynamic(example):
    if isinstance(example, torch.Tensor):
        return dict.fromkeys(range(example.dim()), Dim.AUTO)
    return Dim.DYNAMIC if isinstance(example, int) else None


@cache
def exported(name):
    case = CASES[name]
    model, inputs = build(case.architecture, **case.config), case.inputs()
    if "past" in inputs:
        module, args = CachedStep(model), tuple(inputs.values())
    else:
        module, args = Outputs(model, **dict(case.options)), (inputs,)
    return torch.export.export(module.eval(), args, dynamic_shapes=tree_map(_dynamic, args))
