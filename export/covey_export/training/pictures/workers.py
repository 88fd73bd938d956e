"""Running members' training: one at a time on CUDA, otherwise one process a core."""

import multiprocessing
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import torch

from covey_core.errors import CoveyError
from covey_core.machine import cores
from covey_export.training.pictures.fitting import Job, fit_member
from covey_export.training.progress import progress_bar


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def workers_for(members: int) -> int:
    return min(members, 1 if best_device() == "cuda" else cores())


def run_jobs(jobs: Sequence[Job], steps: int) -> None:
    """Train those members that have no result yet, each for `steps` steps."""
    waiting = [job for job in jobs if not job.result.exists()]
    done = {job.name: 0 if job in waiting else steps for job in jobs}
    device, count = best_device(), workers_for(len(waiting))
    context = multiprocessing.get_context("spawn")
    workers: dict[Any, BaseProcess] = {}
    bar = progress_bar(f"Training on {device}", steps * len(jobs), "step", sum(done.values()))
    try:
        for index in range(count):
            receiver, sender = context.Pipe(duplex=False)
            arguments = (waiting[index::count], device, sender)
            worker = context.Process(target=_work, args=arguments, daemon=True)
            with _interrupts_ignored():
                worker.start()
                workers[receiver] = worker
            sender.close()
        while workers:
            ready: list[Any] = wait(list(workers))
            for pipe in ready:
                try:
                    name, news = pipe.recv()
                except EOFError:
                    _require_success(workers.pop(pipe))
                    continue
                if isinstance(news, str):
                    raise CoveyError(f"Training {name} failed: {news}")
                bar.set_postfix_str(name, refresh=False)
                bar.update(news - done[name])
                done[name] = news
    finally:
        bar.close()
        for running in workers.values():
            running.kill()
            running.join()


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """A process started meanwhile inherits this, so Ctrl-C cannot break its import of torch."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _require_success(worker: BaseProcess) -> None:
    worker.join()
    if worker.exitcode:
        raise CoveyError(
            f"A training process ended with status {worker.exitcode}, perhaps for lack of "
            "memory. Run the same command again to resume."
        )


def _work(jobs: Sequence[Job], device: str, pipe: "Connection[Any, Any]") -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    # More threads wait on each other: on a busy machine a step then takes many times as long.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for job in jobs:
        try:
            fit_member(job, device, lambda steps, name=job.name: pipe.send((name, steps)))  # type: ignore[misc]
        except BrokenPipeError:  # the parent was killed
            return
        except (CoveyError, OSError, torch.OutOfMemoryError) as error:
            pipe.send((job.name, str(error)))
            return
