"""Export a model to ONNX, and keep the graphs that agree with torch. Runs as a process of its own."""

import json
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface

from semsearch.encoding.base import in_order
from semsearch.encoding.models.cache import REFUSED, ExportJob, write_facts
from semsearch.encoding.networks.attention import Exported, onnx_attention
from semsearch.encoding.networks.loading import has_routes, load_encoder
from semsearch.encoding.networks.network import Check, Network, load_network, packed, reference
from semsearch.encoding.probes import agree
from semsearch.encoding.runtimes.onnx_runtime import OnnxRuntime
from semsearch.encoding.runtimes.quantise import quantise
from semsearch.encoding.tokens import Tokenizer
from semsearch.errors import SemsearchError

_PLAIN_ATTENTION = ("distilbert", "electra")  # These have no packed pass, but the fused kernel suits them.


class _Graph(torch.nn.Module):
    """The whole model as a function of texts of one length."""

    def __init__(self, network: Network, is_packed: bool) -> None:
        super().__init__()
        self.network, self.is_packed = network, is_packed
        if network.transformer is not None and network.transformer.config.model_type in _PLAIN_ATTENTION:
            AttentionInterface.register("onnxruntime", _fused_attention)
            network.transformer.set_attn_implementation("onnxruntime")

    def forward(self, input_ids: Any, token_type_ids: Any = None) -> Any:
        if self.is_packed:
            return self.network.finished(self.network.packed(Exported(input_ids, token_type_ids), "text"))
        features = {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)}
        segments = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self.network.finished(self.network.plain(features | segments, "text"))


def _fused_attention(_: Any, query: Any, key: Any, value: Any, *__: Any, **___: Any) -> tuple[Any, None]:
    return onnx_attention(*(each.transpose(1, 2) for each in (query, key, value))), None


def _write_graphs(network: Network, tokenizer: Tokenizer, target: Path) -> list[str]:
    """Write the float32 and int8 graphs, and name those whose answers are right."""
    check, calibration = Check(network, tokenizer), network.calibration(tokenizer)
    forward = check.fastest(network, "fp32")
    if forward in (None, reference) or has_routes(network.model):
        return []

    def agrees(precision: str) -> bool:
        runtime = OnnxRuntime(target / f"{precision}.onnx")
        found = np.vstack([in_order(runtime.run([tokens], "text")) for tokens, _ in check.probes])
        return agree(found, check.expected, precision)

    precisions = []
    try:
        _step_done()
        ids = torch.tensor([calibration.ids[: calibration.lengths[0]].tolist()] * 2)
        example = (ids, torch.zeros_like(ids)) if network.takes_segments else (ids,)
        torch.onnx.export(
            _Graph(network, forward is packed).eval(),
            example,
            target / "fp32.onnx",
            dynamic_shapes=tuple(dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for _ in example),
            opset_version=20,
            external_data=True,
            verbose=False,
        )
        _step_done()
        if agrees("fp32"):
            precisions.append("fp32")
            quantise(target / "fp32.onnx", target / "int8.onnx", calibration)
            if agrees("int8"):
                precisions.append("int8")
    except OSError:
        raise  # A full disk says nothing about the model, and must not be cached as if it did.
    except Exception:  # The exporter gives up on unusual architectures in many ways; they run in torch.
        (target / "export-failure.txt").write_text(traceback.format_exc(), encoding="utf-8")
    if not precisions:
        for leftover in target.glob("*.onnx*"):
            leftover.unlink()
    _step_done()
    return precisions


def _step_done() -> None:
    print(flush=True)


def main(job: ExportJob, name: str, folder: str, target: str, trust_remote_code: bool) -> None:
    _step_done()
    try:
        if job == "safetensors":
            load_encoder(name, Path(folder), trust_remote_code).save(target, create_model_card=False)
        else:
            network = load_network(job, name, Path(folder), trust_remote_code)
            tokenizer = Tokenizer.of_model(network.tokenizer)
            write_facts(Path(target), network.facts(), tokenizer, _write_graphs(network, tokenizer, Path(target)))
    except SemsearchError as error:
        print(f"\n{error}", file=sys.stderr)
        sys.exit(REFUSED)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
