"""`transformers` models with random weights, narrow widths, and default depths and kernels."""

from dataclasses import dataclass
from functools import cache

import torch
import transformers
from torch.export import Dim

TEXT = {"vocab_size": 64, "hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}


@dataclass(frozen=True)
class Model:
    architecture: str
    config: dict
    spec: str
    example: tuple
    guards: tuple = ()
    verdict: str = "proved"

    @property
    def argument(self):
        return {2: "input_ids" if "int64" in self.spec else "input_values", 4: "pixel_values"}[
            len(self.example)
        ]

    def sample(self, sizes):
        return torch.randint(1, 60, sizes) if "int64" in self.spec else torch.randn(sizes)


TOKENS = ("int64[b, s]", (2, 9))
IMAGES = ("[b, 3, h, w]", (2, 3, 128, 160))
EIGHT = {
    "gpt2": Model(
        "GPT2Model",
        {
            "vocab_size": 64,
            "n_embd": 16,
            "n_head": 2,
            "use_cache": False,
            "bos_token_id": 0,
            "eos_token_id": 0,
        },
        *TOKENS,
        ("s <= 1024",),
        "refuted",
    ),
    "bert": Model("BertModel", TEXT, *TOKENS, ("s <= 512",)),
    "llama": Model("LlamaModel", {**TEXT, "num_hidden_layers": 32, "use_cache": False}, *TOKENS),
    "t5": Model(
        "T5EncoderModel",
        {"vocab_size": 64, "d_model": 16, "d_kv": 8, "d_ff": 32, "num_heads": 2},
        *TOKENS,
    ),
    "resnet": Model("ResNetModel", {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 32]}, *IMAGES),
    "convnext": Model(
        "ConvNextModel", {"hidden_sizes": [4, 8, 12, 16]}, *IMAGES, ("h >= 32", "w >= 32")
    ),
    "wav2vec2": Model(
        "Wav2Vec2Model",
        {**TEXT, "conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 2},
        "[b, s]",
        (2, 4000),
        ("s >= 400",),
    ),
    "segformer": Model(
        "SegformerModel", {"hidden_sizes": [8, 16, 20, 32]}, *IMAGES, ("h >= 29", "w >= 29")
    ),
}


def build(architecture, **config):
    torch.manual_seed(0)
    model_class = getattr(transformers, architecture)
    return model_class(model_class.config_class(**config)).eval()


@cache
def exported(name):
    model = EIGHT[name]
    dims = {dim: Dim.AUTO for dim, size in enumerate(model.example) if size != 3}
    module = build(model.architecture, **model.config)
    return torch.export.export(module, (model.sample(model.example),), dynamic_shapes=(dims,))
