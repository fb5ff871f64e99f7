"""Turn texts into unit vectors."""

import logging
import os
import threading
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from semsearch.encoding import SEARCH_MODEL
from semsearch.encoding.devices import Device, Hardware, Precision
from semsearch.encoding.models import Model
from semsearch.encoding.prepared import prepare
from semsearch.encoding.whole_texts import Advance, Role, WholeTextEncoder

if TYPE_CHECKING:
    from semsearch.encoding.onnx_runtime import OnnxRuntime
    from semsearch.encoding.torch_runtime import TorchRuntime

log = logging.getLogger(__name__)

_BULK_TOKENS = 10_000  # From here on, a GPU repays its start-up.


class Encoder(WholeTextEncoder):
    """A sentence-transformers or plain transformers model, on the fastest runtime that suits it."""

    def __init__(
        self,
        model: str | os.PathLike[str] | Model = SEARCH_MODEL,
        *,
        device: Device = "auto",
        precision: Precision = "auto",
        trust_remote_code: bool = False,
    ) -> None:
        self._hardware = Hardware(device, precision)
        self._trust_remote_code = trust_remote_code
        self.model = model if isinstance(model, Model) else Model.resolve(model)
        self._prepared = prepare(self.model, "encoder", trust_remote_code)
        self._torch_runtimes: dict[str, TorchRuntime] = {}
        self._onnx_runtimes: dict[str, OnnxRuntime] = {}
        self._loading = threading.Lock()
        self.name = self.model.name
        self.dimension = self._prepared.dimension
        self.max_tokens = self._prepared.max_tokens
        self.prompts = self._prepared.prompts

    @cached_property
    def tokenizer(self) -> Any:
        return self._prepared.tokenizer()

    def _run(self, texts: list[str], encodings: list[Any], role: Role, exact: bool, advance: Advance) -> np.ndarray:
        lengths = [len(encoding) for encoding in encodings]
        device = self._hardware.device_for(bulk=bool(self._torch_runtimes) or sum(lengths) > _BULK_TOKENS)
        with self._loading:  # Threads that come together must not each load the model.
            if device != "cpu" or not self._prepared.precisions:
                run = partial(self._torch(device).run, texts, lengths, self.prompts[role], role)
            elif role == "query" and not exact:  # int8 rounding depends on the batch, and a query's answer must not.
                run = partial(self._onnx(exact).run, encodings, 1)
            else:
                run = partial(self._onnx(exact).run, encodings)
        return run(advance=advance)

    def _onnx(self, exact: bool) -> "OnnxRuntime":
        wanted = self._hardware.precision
        wants_int8 = wanted == "int8" or (wanted == "auto" and not exact)
        precision = "int8" if wants_int8 and "int8" in self._prepared.precisions else "fp32"
        if precision not in self._onnx_runtimes:
            from semsearch.encoding.onnx_runtime import OnnxRuntime

            if wanted == "int8" and precision != wanted:
                log.warning("%s loses too much in int8, so it runs in float32.", self.name)
            self._onnx_runtimes[precision] = OnnxRuntime(self._prepared.graph(precision))
        return self._onnx_runtimes[precision]

    def _torch(self, device: str) -> "TorchRuntime":
        if device not in self._torch_runtimes:
            from semsearch.encoding.loading import load_encoder
            from semsearch.encoding.torch_runtime import TorchRuntime, all_devices

            if device == "cpu":
                log.info("%s cannot be exported to ONNX, so it runs in torch, more slowly.", self.model.name)
            model = load_encoder(self.model.name, self.model.files(), self._trust_remote_code)
            half = device != "cpu" and self._hardware.precision != "fp32"
            self._torch_runtimes[device] = TorchRuntime(model, all_devices(device), half)
        return self._torch_runtimes[device]
