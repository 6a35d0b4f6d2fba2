"""The tiny model. Its makers publish it as safetensors, so it is converted for llama.cpp, once."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from depone.core.errors import ConfigError, require
from depone.models import hub

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SOURCES = ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json")
_CONVERTED = "SmolLM2-135M-Instruct-Q8_0.gguf"


def weights(notify: Callable[[str], None]) -> Path:
    """The GGUF file. It exists only when it is whole, and of two processes one converts while the other waits."""
    try:
        target = hub.own_folder() / _CONVERTED
        if not target.exists():
            with require("filelock", "local").FileLock(target.with_suffix(".lock")):
                if not target.exists():
                    sources = hub.fetch(REPO, _SOURCES, notify)
                    notify("Converting it for llama.cpp. This happens once.")
                    _convert(
                        sources[0], target.with_suffix(".part"), *(json.loads(p.read_bytes()) for p in sources[1:])
                    )
                    target.with_suffix(".part").replace(target)
    except OSError as error:
        raise ConfigError(f"The model cannot be saved ({error}). Set HF_HOME to a folder with 1 GB free.") from error
    return target


def _convert(source: Path, target: Path, config: Any, tokenizer: Any, chat: Any) -> None:
    from depone.models import safetensors

    gguf = require("gguf", "local")
    writer = gguf.GGUFWriter(target, "llama")
    _describe(writer, config)
    _add_tokenizer(gguf, writer, config, tokenizer, chat)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in safetensors.read(source).items():
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs of a head's values, where the original rotates its two halves.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.ndim == 2 else "F32"]
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe(writer: Any, config: Any) -> None:
    writer.add_name(REPO)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(gguf: Any, writer: Any, config: Any, tokenizer: Any, chat: Any) -> None:
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if token in special else "NORMAL"] for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])
