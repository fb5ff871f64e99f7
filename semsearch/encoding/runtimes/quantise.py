"""Rewrite the linear layers of an ONNX graph to multiply in 8 bits."""

import copy
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from semsearch.encoding.runtimes.onnx_runtime import OnnxRuntime
from semsearch.encoding.tokens import Tokens

# Weights use 7 bits: without VNNI, x86 adds two products in 16 bits, which full bytes would overflow.
_WEIGHT_RANGE = 63
_OUTSIZED = 10  # The smoothing factor of a channel that is a hundred times as large as most.


def quantise(source: Path, target: Path, calibration: Tokens) -> None:
    """Write the int8 graph beside the float32 one, with which it shares its embedding table."""
    model = onnx.load(source, load_external_data=False)
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    weights = {name for name, tensor in constants.items() if len(tensor.dims) == 2}
    linear = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]
    uses = Counter(name for node in graph.node for name in node.input)
    factors = _smoothing(model, sorted({node.input[0] for node in linear}), target, calibration)
    # The wide inputs inside a feed-forward block cost the most to scale, and only a few of them gain from it.
    narrow = {n.input[0] for n in linear if constants[n.input[1]].dims[0] <= constants[n.input[1]].dims[1]}
    smoothing = {name: own for name, own in factors.items() if name in narrow or own.max() > _OUTSIZED}

    def constant(name: str, array: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    nodes: list[onnx.NodeProto] = []
    smoothed: dict[str, str] = {}
    for node in graph.node:
        if node in linear:
            x, y = node.input[0], node.output[0]
            weight = numpy_helper.to_array(copy.copy(constants[node.input[1]]), str(source.parent))
            if x in smoothing:
                weight = weight * smoothing[x][:, None]
                if x not in smoothed:
                    smoothed[x] = f"{x}.smooth"
                    factor = constant(f"{x}.factor", 1 / smoothing[x])
                    nodes.append(helper.make_node("Mul", [x, factor], [smoothed[x]]))
            scale = np.maximum(np.abs(weight).max(axis=0), 1e-12) / _WEIGHT_RANGE
            rounded = np.round(weight / scale).astype(np.int8)
            inputs = [smoothed.get(x, x), constant(f"{y}.weight", rounded), constant(f"{y}.scale", scale)]
            nodes.append(helper.make_node("DynamicQuantizeMatMul", inputs, [y], domain="com.microsoft"))
        elif nodes and _adds_bias(node, nodes[-1], constants) and uses[node.input[0]] == 1:
            nodes[-1].input.extend(["", node.input[1]])
            nodes[-1].output[0] = node.output[0]
        else:
            nodes.append(node)

    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    model.graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    if all(opset.domain != "com.microsoft" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, target)


def _adds_bias(node: onnx.NodeProto, previous: onnx.NodeProto, constants: dict[str, Any]) -> bool:
    return (
        node.op_type == "Add"
        and previous.op_type == "DynamicQuantizeMatMul"
        and len(previous.input) == 3
        and node.input[0] == previous.output[0]
        and node.input[1] in constants
        and len(constants[node.input[1]].dims) == 1
    )


def _smoothing(model: onnx.ModelProto, names: list[str], scratch: Path, calibration: Tokens) -> dict[str, np.ndarray]:
    """Find how much to shrink each channel of the named activations.

    A few channels of a transformer's hidden state are many times larger than the rest, and would
    take up the whole 8-bit range. Dividing them down, and multiplying the weights up to match,
    leaves the product as it was.
    """
    if not names:
        return {}
    tapped = copy.copy(model)
    del tapped.graph.output[:]
    tapped.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in names)
    onnx.save(tapped, scratch)
    runtime = OnnxRuntime(scratch)
    runs = [runtime.outputs(text) for text in calibration.batches(lambda _: 1)]
    factors = {}
    for name, activations in zip(names, zip(*runs, strict=True), strict=True):
        peak = np.abs(np.vstack([a.reshape(-1, a.shape[-1]) for a in activations])).max(axis=0)
        factors[name] = np.sqrt(np.maximum(peak / max(np.median(peak), 1e-6), 1)).astype(np.float32)
    return factors
