"""Save checkpoints without making a GPU wait for the disk."""

import copy
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only


class Checkpointer:
    """Saves at once on a CPU. On a GPU it saves a copy in the background, one at a time.

    Args:
        save: Writes a checkpoint.
    """

    def __init__(self, save: Callable[[Mapping[str, Any]], None], device: torch.device) -> None:
        self._save = save
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._thread = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None

    def offer(self, checkpoint: Mapping[str, Any], *, is_last: bool) -> None:
        """Save a checkpoint. Unless it is the last, it is skipped while an earlier one is being saved."""
        if self._stream is None:
            self._save(checkpoint)
        elif is_last or self._saving is None or self._saving.done():
            self.wait()
            snapshot = [copy.deepcopy(checkpoint)]
            self._stream.wait_stream(torch.cuda.current_stream(self._stream.device))
            self._saving = self._thread.submit(self._save_from_gpu, snapshot)
        if is_last:
            self.wait()

    def wait(self) -> None:
        """Return once nothing is being saved, or raise what saving raised."""
        saving, self._saving = self._saving, None
        if saving:
            saving.result()

    def _save_from_gpu(self, snapshot: list[Mapping[str, Any]]) -> None:
        # Popped, so that the GPU has its memory back before the slow part.
        with torch.cuda.stream(self._stream):
            checkpoint = tree_map_only(Tensor, Tensor.cpu, snapshot.pop())
        self._save(checkpoint)
