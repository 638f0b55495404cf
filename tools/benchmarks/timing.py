"""Time a step in a process of its own, which gives its peak memory and can be stopped."""

import multiprocessing
import os
import resource
import statistics
import time
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch
import torch._functorch.config

from benchmarks.variants import Case, Ours, Step, Stock

_ENOUGH_SECONDS = {"cpu": 8.0, "cuda": 0.3}
_SAMPLES = 7
_GPU_WARM_UPS = 4
_GPU_BURST = 10  # steps between two waits for the GPU, as a trainer does not wait at every step

# A stopped process leaves its progress bar's lock to be cleaned up, which is no news.
os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["benchmarks.timing"])


class Timing(NamedTuple):
    seconds: float
    gigabytes: float


class Contestant:
    """A process that builds and compiles a step, and then waits for its turn to run it."""

    def __init__(self, case: Case, variant: Ours | Stock, *, training: bool) -> None:
        self._pipe, theirs = _processes.Pipe()
        self._process = _processes.Process(target=_measure, args=(theirs, case, variant, training))
        self._process.start()
        theirs.close()

    def wait_until_ready(self) -> None:
        self._pipe.poll(None)

    def run(self, limit: float | None) -> Timing | str:
        """Return the timing, or why there is none. The process is stopped if a step takes over `limit`."""
        try:
            self._pipe.recv()
            self._pipe.send("go")
            while self._pipe.poll(limit):
                if timing := self._pipe.recv():
                    return timing
            return f"stopped at {limit:.0f} s"
        except (EOFError, BrokenPipeError):
            return "failed"
        finally:
            self._process.kill()
            self._process.join()


def _measure(pipe: Connection, case: Case, variant: Ours | Stock, training: bool) -> None:
    device = torch.device(case.options["device"])
    on_gpu, turns = device.type == "cuda", ["mine"]

    def wait_for_turn(_: Any = None) -> None:
        if turns:
            pipe.send(turns.pop())
            pipe.recv()

    def timed(step: Step, count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        if on_gpu:
            torch.cuda.synchronize(device)
        pipe.send(None)
        return (time.perf_counter() - start) / count

    step = variant.step(case, training=training)
    if isinstance(variant, Stock) and variant.compiled:
        # Its first run, in which cuDNN times its algorithms, must have the machine to itself.
        torch._functorch.config.force_non_lazy_backward_lowering = True
        torch._dynamo.callback.on_compile_end(wait_for_turn)
    else:
        if on_gpu and isinstance(variant, Ours):
            step()
            torch.cuda.empty_cache()
        wait_for_turn()
    timed(step, 1)
    if on_gpu:
        if isinstance(variant, Stock):  # its peak leaves out the memory of cuDNN's trials
            torch.cuda.reset_peak_memory_stats(device)
        timed(step, _GPU_WARM_UPS)
    times: list[float] = []
    start = time.perf_counter()
    while len(times) < 2 or (
        time.perf_counter() - start < _ENOUGH_SECONDS[device.type] and (on_gpu or len(times) < _SAMPLES)
    ):
        times.append(timed(step, _GPU_BURST if on_gpu else 1))
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    pipe.send(
        Timing(statistics.median(times), (torch.cuda.max_memory_allocated() if on_gpu else resident) / 1e9)
    )
