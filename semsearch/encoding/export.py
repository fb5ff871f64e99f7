"""Export a model to ONNX, and keep the graphs that agree with torch. Runs as a process of its own."""

import json
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from semsearch.encoding.fusion import fuse_attention, skip_unused_tokens
from semsearch.encoding.loading import has_routes, load_encoder, load_reranker, reads_first_token, token_limit
from semsearch.encoding.onnx_runtime import OnnxRuntime
from semsearch.encoding.prepared import REFUSED
from semsearch.encoding.probes import CALIBRATION, PROBES
from semsearch.encoding.quantise import quantise
from semsearch.encoding.whole_texts import plain_tokenizer
from semsearch.errors import SemsearchError

# The largest error of a graph's outputs, as a share of how much outputs differ between texts.
_TOLERANCE = {"fp32": 0.002, "int8": 0.25}


class _Graph(torch.nn.Module):
    """The whole model as a function of unpadded token ids."""

    def __init__(self, model: Any, output: Callable[[dict[str, Any]], Any], segments: bool) -> None:
        super().__init__()
        self.model, self.output, self.segments = model, output, segments

    def forward(self, input_ids: Any, token_type_ids: Any = None) -> Any:
        features = {"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)}
        return self.output(features | ({"token_type_ids": token_type_ids} if self.segments else {}))


def export_encoder(name: str, folder: Path, target: Path, trust_remote_code: bool) -> dict[str, Any]:
    model = load_encoder(name, folder, trust_remote_code)
    prompts = {role: model.prompts[role] for role in ("query", "document", "text")}
    max_tokens = token_limit(model)
    tokenizer = _save_tokenizer(model.tokenizer, target)
    tokenizer.enable_truncation(max_tokens)
    roles = sorted(set(prompts.values()))
    expected = np.vstack([model.encode(PROBES, prompt=prompt, normalize_embeddings=True) for prompt in roles])
    facts = {"dimension": expected.shape[1], "max_tokens": max_tokens, "prompts": prompts}
    if has_routes(model):
        return facts | {"precisions": []}

    def embed(features: dict[str, Any]) -> Any:
        return torch.nn.functional.normalize(model(features)["sentence_embedding"], dim=-1)

    fuse_attention(model.transformers_model)
    if reads_first_token(model):
        skip_unused_tokens(model.transformers_model)
    precisions = _write_graphs(
        _Graph(model, embed, segments=False),
        target,
        calibration=tokenizer.encode_batch([*CALIBRATION, " ".join(CALIBRATION)]),
        probes=tokenizer.encode_batch([prompt + text for prompt in roles for text in PROBES]),
        expected=expected,
    )
    return facts | {"precisions": precisions}


def export_reranker(name: str, folder: Path, target: Path, trust_remote_code: bool) -> dict[str, Any]:
    model, own_tokenizer = load_reranker(name, folder, trust_remote_code)
    tokenizer = _save_tokenizer(own_tokenizer, target)
    pairs = [(query, text) for query in PROBES[2:4] for text in PROBES]
    with torch.inference_mode():
        logits = [model(**own_tokenizer([query], [text], return_tensors="pt")).logits for query, text in pairs]
    fuse_attention(model)
    skip_unused_tokens(model.base_model)
    precisions = _write_graphs(
        _Graph(model, lambda features: model(**features).logits, "token_type_ids" in own_tokenizer("")),
        target,
        calibration=tokenizer.encode_batch([(CALIBRATION[0], text) for text in CALIBRATION]),
        probes=tokenizer.encode_batch(pairs),
        expected=torch.cat(logits).numpy(),
    )
    if not precisions:
        raise SemsearchError(f"{name} cannot be exported to ONNX, which reranking needs. Try another model.")
    max_tokens = min(own_tokenizer.model_max_length, 512)
    return {"dimension": 1, "max_tokens": max_tokens, "prompts": {}, "precisions": precisions}


def _save_tokenizer(own: Any, target: Path) -> Any:
    tokenizer = plain_tokenizer(own)
    tokenizer.save(str(target / "tokenizer.json"), pretty=False)
    return tokenizer


def _write_graphs(
    graph: _Graph, target: Path, calibration: list[Any], probes: list[Any], expected: np.ndarray
) -> list[str]:
    """Write the float32 and int8 graphs, and name those whose answers are right."""

    def agrees(precision: str) -> bool:
        found = OnnxRuntime(target / f"{precision}.onnx").run(probes)
        spread = np.linalg.norm(expected - expected.mean(axis=0))
        return bool(np.linalg.norm(found - expected) <= _TOLERANCE[precision] * spread)

    precisions = []
    try:
        _step_done()
        ids = torch.tensor([calibration[0].ids] * 2)
        example = (ids, torch.zeros_like(ids)) if graph.segments else (ids,)
        torch.onnx.export(
            graph.eval(),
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


def main(job: str, name: str, folder: str, target: str, trust_remote_code: bool) -> None:
    _step_done()
    try:
        if job == "safetensors":
            load_encoder(name, Path(folder), trust_remote_code).save(target, create_model_card=False)
        else:
            export = export_encoder if job == "encoder" else export_reranker
            facts = export(name, Path(folder), Path(target), trust_remote_code)
            Path(target, "prepared.json").write_text(json.dumps(facts), encoding="utf-8")
    except SemsearchError as error:
        print(f"\n{error}", file=sys.stderr)
        sys.exit(REFUSED)


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
