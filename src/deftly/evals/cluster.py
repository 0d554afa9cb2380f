"""The same trials on Dask. Each carries its own files, and only this machine stores results."""

import asyncio
import logging
import os
import warnings
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from distributed import Client, KilledWorker

from deftly.diagnostics import DeftlyError
from deftly.evals.spending import Purse
from deftly.evals.stage import PackedStage, Stage
from deftly.evals.trial import Outcome, Result, Site, Trial, attempt

WAIT_SECONDS = 30


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._stages: dict[Stage, Any] = {}
        self._load: Counter[str | None] = Counter()

    async def attempt(self, trial: Trial[Result], stage: Stage | None, purse: Purse, timeout: float) -> Outcome[Result]:
        future = worker = None
        try:
            worker = await self._least_busy()
            arguments = trial, stage and self._packed(stage), replace(purse), timeout
            future = self._submit(_attempt, *arguments, workers=[worker], allow_other_workers=True)
            finished = asyncio.ensure_future(future.result())
            while not (await asyncio.wait([finished], timeout=WAIT_SECONDS))[0]:
                await self.check_workers()
            outcome: Outcome[Result] = finished.result()
            return outcome
        except KilledWorker:
            return Outcome(None, "Each worker that took this trial died. Read the workers' logs.", "setup")
        except DeftlyError as error:
            return Outcome(None, str(error), "setup")
        except Exception as error:  # Dask passes on whatever went wrong on another machine.
            advice = "Check that the scheduler and the workers are up and have this version of deftly."
            return Outcome(
                None, f"The cluster failed: {str(error).partition(chr(10))[0] or repr(error)} {advice}", "setup"
            )
        finally:
            self._load[worker] -= 1
            # Dask would run a finished trial again, and pay again, if its result died with a worker.
            if future is not None:
                future.release()

    async def check_workers(self) -> None:
        try:
            await self._client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except TimeoutError:
            raise DeftlyError("The scheduler has no workers. Start one with `dask worker ADDRESS`.") from None

    async def _least_busy(self) -> str:
        """Left to itself, Dask queues every trial on the one worker that has the library already."""
        while not (threads := await self._client.nthreads()):
            await self.check_workers()
        worker: str = min(threads, key=lambda worker: self._load[worker] / threads[worker])
        self._load[worker] += 1
        return worker

    def _packed(self, stage: Stage) -> Any:
        """Sent once, as a task and not as data, so that the scheduler can give it out again after a loss."""
        if stage not in self._stages:
            self._stages[stage] = self._submit(_itself, PackedStage(stage))
        return self._stages[stage]

    def _submit(self, function: Any, *arguments: Any, **options: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, key=f"deftly-{os.urandom(12).hex()}", **options)


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[Cluster]:
    # Failures come back as outcomes, so Dask's own account of them would only repeat that as a traceback.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    client: Any = Client(address, asynchronous=True, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
    try:
        await client
    except (OSError, ValueError) as error:
        await client.close()
        raise DeftlyError(f"Cannot reach a Dask scheduler at {address}: {error}. Start `dask scheduler`.") from error
    async with client:
        cluster = Cluster(client)
        await cluster.check_workers()
        yield cluster


def _itself(packed: PackedStage) -> PackedStage:
    return packed


def _attempt(trial: Trial[Result], packed: PackedStage | None, purse: Purse, timeout: float) -> Outcome[Result]:
    async def run() -> Outcome[Result]:
        try:
            return await attempt(trial, site, timeout)
        finally:
            for model in site.models.values():
                await model.__aexit__()

    site = Site(purse, packed.unpacked() if packed else None)
    return asyncio.run(run())
