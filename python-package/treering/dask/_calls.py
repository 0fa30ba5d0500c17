"""Runs our coroutines for any caller: a script, a coroutine, or a task on a worker."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from distributed import Client, Worker, get_client, get_worker, worker_client
from distributed.worker import thread_state

from .._core import Error

T = TypeVar("T")

_LOOK_SECONDS = 0.2


def client_or_default(client: Client | None) -> Client:
    if client is None:
        return get_client()
    if not isinstance(client, Client):
        raise TypeError(
            f"the first argument must be a distributed.Client or None, not {type(client).__name__}"
        )
    return client


def call(client: Client, work: Callable[[], Awaitable[Any]]) -> Any:
    """The result of `work`, or an awaitable of it if the client is asynchronous."""
    if client.asynchronous:
        return work()
    try:
        worker, key = get_worker(), thread_state.key
    except (ValueError, AttributeError):
        return _interruptible(client, work)
    with worker_client():  # which frees this task's thread for the tasks that it waits for
        return client.sync(_while_wanted, work, worker, key)


def _interruptible(client: Client, work: Callable[[], Awaitable[T]]) -> T:
    try:
        return client.sync(work)  # type: ignore[no-any-return]
    except KeyboardInterrupt:
        # Dask has only queued the cancellation. Until it is through, the work would print on,
        # into whatever the caller prints next.
        client.sync(asyncio.sleep, 0)
        raise


async def _while_wanted(work: Callable[[], Awaitable[T]], worker: Worker, key: Any) -> T:
    """Runs `work` until the calling task is cancelled. Dask does not interrupt such a task."""
    running = asyncio.ensure_future(work())
    try:
        while not running.done():
            await asyncio.wait([running], timeout=_LOOK_SECONDS)
            task = worker.state.tasks.get(key)
            if task is not None and task.state == "cancelled":
                raise Error(f"the task {key} was cancelled")
        return running.result()
    finally:
        running.cancel()


async def off_the_loop(client: Client, build: Callable[[], T]) -> T:
    """Calls `build` on another thread, since building a graph may block the event loop."""

    def with_client() -> T:
        with client.as_current():
            return build()

    return await asyncio.to_thread(with_client)
