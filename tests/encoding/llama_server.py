"""A real `llama-server` on loopback, with MiniLM's weights written as GGUF."""

import json
import subprocess
import time
from contextlib import contextmanager, suppress

import gguf
import httpx
from safetensors.numpy import load_file

from semsearch import Model
from tests.helpers import MINILM, free_port


def write_gguf(path):
    folder, out = Model.resolve(MINILM).files(), gguf.GGUFWriter(path, "bert")
    config = json.loads((folder / "config.json").read_bytes())
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_head_count(config["num_attention_heads"])
    out.add_layer_norm_eps(config["layer_norm_eps"])
    out.add_causal_attention(False)
    out.add_pooling_type(gguf.PoolingType.MEAN)
    out.add_tokenizer_model("bert")
    out.add_token_type_count(2)
    vocabulary = json.loads((folder / "tokenizer.json").read_bytes())["model"]["vocab"]
    words = sorted(vocabulary, key=vocabulary.get)  # GGUF marks the start of a word, where WordPiece marks the rest.
    out.add_token_list([w if w[0] + w[-1] == "[]" else w[2:] if w.startswith("##") else f"▁{w}" for w in words])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, weights in load_file(folder / "model.safetensors").items():
        if "pooler" not in name and (own := names.get_name(name, (".weight", ".bias"))):
            out.add_tensor(own, weights)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return path


@contextmanager
def llama_server(model, *options):
    """Yield its address, once it is ready."""
    port = free_port()
    command = ["llama-server", "-m", model, "--embeddings", "--host", "127.0.0.1", "--port", str(port), *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.TransportError):
                    if httpx.get(f"http://127.0.0.1:{port}/health").is_success:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
