"""Size an engine's epoch when it starts, and show its progress."""

from ignite.engine import Engine, Events
from tqdm.auto import tqdm

from admri.workflows.data import Batches


def attach_progress(engine: Engine, batches: Batches, title: str) -> None:
    """Attach the handlers. `title` may hold {epoch} and {epochs}."""
    bars: list[tqdm] = []

    @engine.on(Events.STARTED)
    def measure() -> None:
        engine.state.epoch_length = batches.count()
        if not engine.state.epoch_length:
            engine.terminate()

    @engine.on(Events.EPOCH_STARTED)
    def open_bar() -> None:
        text = title.format(epoch=engine.state.epoch, epochs=engine.state.max_epochs)
        # Off a terminal, as in a cluster's log, a bar would be a line for every redraw.
        bars.append(tqdm(desc=text, total=engine.state.epoch_length, unit="batch", leave=False, disable=None))

    engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: bars[-1].update())
    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: bars.pop().close())
