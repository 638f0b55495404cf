"""Record a function's GPU work once, as a CUDA graph, and replay it.

These networks run hundreds of small kernels, which Python launches more slowly than a GPU runs them.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from shared_networks import Classifier

_MOST_GRAPHS = 6  # full and short batches, with plain and mixed labels, need four


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Any


def is_replayable(network: nn.Module, device: torch.device) -> bool:
    """Only our own networks are known to do the same work for every input of one shape."""
    is_ours = isinstance(network, Classifier) and type(network).__module__.startswith("shared_networks.")
    return device.type == "cuda" and is_ours and bool(network.fast)


class Replay:
    """Calls a function of tensors as usual at first, and from the second call with those shapes by a graph.

    A replay overwrites the outputs of the one before it.

    Args:
        function: Uses `network`, and has no effect but on tensors.
    """

    def __init__(self, function: Callable[..., Any], network: nn.Module) -> None:
        self._function = function
        self._network = network
        self._parameters = list(network.parameters())
        self._graphs: dict[Hashable, _Graph | None] = {}
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, *inputs: Tensor) -> Any:
        # A graph holds addresses, and would miss a handler's freezing or replacing of a weight.
        weights = tuple((parameter.data_ptr(), parameter.requires_grad) for parameter in self._parameters)
        key = (weights, self._network.training, *((tensor.shape, tensor.dtype) for tensor in inputs))
        with torch.cuda.device_of(inputs[0]):
            if key not in self._graphs:
                if len(self._graphs) < _MOST_GRAPHS:
                    self._graphs[key] = None
                return self._function(*inputs)
            recorded = self._graphs[key] = self._graphs[key] or self._record(inputs)
            for place, tensor in zip(recorded.inputs, inputs, strict=True):
                place.copy_(tensor)
            recorded.graph.replay()
            return recorded.outputs

    def _record(self, inputs: tuple[Tensor, ...]) -> _Graph:
        graph, places = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        # Another thread may be pinning scans meanwhile.
        with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
            return _Graph(graph, places, self._function(*places))
