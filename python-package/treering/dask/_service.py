"""Calls between the client, the scheduler and the workers, over Dask's own connections."""

import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle

NAME = "treering"  # of our handler, on the scheduler and on the workers


class Service:
    """Lets `ask` call this object's coroutines through Dask's own connections."""

    async def answer(self, question: bytes) -> bytes:
        method, arguments = pickle.loads(question)
        return pickle.dumps(await getattr(self, method)(*arguments))


def installer(module: str) -> Callable[..., str | None]:
    """Returns a function for Dask's `run`. It calls the module's `install`, or returns an error."""

    # It is pickled whole, so that it runs even where treering is missing.
    def install(dask_worker: Any = None, dask_scheduler: Any = None) -> str | None:
        from importlib import import_module

        try:
            import_module(module).install(dask_worker or dask_scheduler)
        except ImportError as error:
            return (
                f"cannot import treering.dask: {error}\n  next: install the same treering for the "
                "client, the scheduler and all workers"
            )
        return None

    return install


async def ask(server: Any, method: str, *arguments: Any) -> Any:
    question = cloudpickle.dumps((method, arguments))
    return pickle.loads(await getattr(server, NAME)(question=question))
