"""Choose the runtime for each of a model's jobs, and load it when it is first needed."""

import logging
import sys
import threading
from functools import cached_property
from typing import TYPE_CHECKING

from semsearch.devices import Hardware, torch_devices
from semsearch.encoding.base import Runtime
from semsearch.encoding.models.cache import CachedModel, ModelKind, cache_facts, cached, export, is_exported
from semsearch.encoding.models.identity import Model
from semsearch.encoding.tokens import Tokenizer
from semsearch.errors import SemsearchError
from semsearch.processes import CORES

if TYPE_CHECKING:
    from semsearch.encoding.networks.network import Network

log = logging.getLogger(__name__)

_BULK_CHARACTERS = 40_000  # A GPU repays its start from this size on; times the cores, if torch is not yet imported.


class Runtimes:
    """One model's runtimes, and the choice between them."""

    def __init__(self, model: Model, kind: ModelKind, hardware: Hardware, trust_remote_code: bool) -> None:
        self._model, self._kind, self._hardware, self._trust_remote_code = model, kind, hardware, trust_remote_code
        self._loaded: dict[str, Runtime] = {}
        self._lock = threading.Lock()  # Threads that come together must not each load the model.
        self._characters = 0
        self._is_on_gpu = False
        if model.is_outside:
            raise SemsearchError(f"{model.name} only embeds. For this, name a local model.")
        if prepared := cached(model, kind):
            self.prepared = prepared
        elif hardware.device_for(bulk=True) == "cpu":  # In a process of its own, which spares this one torch.
            self.prepared = self._export
        else:
            self.prepared = cache_facts(model, kind, self._network.facts(), Tokenizer.of_model(self._network.tokenizer))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self.prepared.tokenizer()

    def choose(self, characters: int, exact: bool, is_search: bool) -> Runtime:
        """Return the runtime for a job of so many characters.

        Small jobs run in ONNX on the CPU until their sum repays a GPU. Searches are not summed, as a server makes them
        for ever. With a GPU, only a small search ever waits for an ONNX export.
        """
        with self._lock:
            self._characters += 0 if is_search else characters
            bulk = (
                self._is_on_gpu
                or max(characters, self._characters) > _BULK_CHARACTERS * (1 if "torch" in sys.modules else CORES)
                or "_network" in vars(self)
                or not (is_search or is_exported(self._model, self._kind))
            )
            device = self._hardware.device_for(bulk)
            self._is_on_gpu = device != "cpu"
            if device != "cpu" or not self._export.precisions:
                return self._torch(device)
            # On a machine with a GPU, small jobs use float32, so that a vector does not depend on where it was made.
            return self._onnx(exact or ((is_search or not bulk) and self._hardware.may_use_gpu()))

    def needs_torch(self) -> bool:
        """Whether the model cannot be exported, though it is to run on the CPU."""
        return self._hardware.device_for(bulk=True) == "cpu" and not self._export.precisions

    def _onnx(self, exact: bool) -> Runtime:
        wanted = self._hardware.precision
        wants_int8 = wanted == "int8" or (wanted == "auto" and not exact)
        precision = "int8" if wants_int8 and "int8" in self._export.precisions else "fp32"
        if precision not in self._loaded:
            from semsearch.encoding.runtimes.onnx_runtime import OnnxRuntime

            if wanted == "int8" and precision != wanted:
                log.warning("%s loses too much in int8, so it runs in float32.", self._model.name)
            self._loaded[precision] = OnnxRuntime(self._export.graph(precision), self._export.width)
        return self._loaded[precision]

    def _torch(self, device: str) -> Runtime:
        if device not in self._loaded:
            from semsearch.encoding.runtimes.torch_runtime import TorchRuntime

            if device == "cpu":
                log.info("%s cannot be exported to ONNX, so it runs in torch, more slowly.", self._model.name)
            half = device != "cpu" and self._hardware.precision != "fp32"
            self._loaded[device] = TorchRuntime(self._network, self.tokenizer, torch_devices(device), half)
        return self._loaded[device]

    @cached_property
    def _export(self) -> CachedModel:
        return export(self._model, self._kind, self._trust_remote_code)

    @cached_property
    def _network(self) -> "Network":
        from semsearch.encoding.networks.network import load_network

        return load_network(self._kind, self._model.name, self._model.files(), self._trust_remote_code)
