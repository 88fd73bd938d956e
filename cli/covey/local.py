"""Answering from a pool's folder in this process, with no coordinator and no devices."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec

from covey.client import Client
from covey_core.errors import BadInput, CoveyError, NotFound
from covey_core.inputs.base import Item, Prepared
from covey_core.inputs.picture.decoding import MAX_PIXELS
from covey_core.pool import Pool
from covey_server.api import ignored
from covey_server.api.predictions import fingerprints_of
from covey_server.api.schemas import options_of
from covey_server.deployments.ranking import Ranking
from covey_server.deployments.startup import first_policy
from covey_server.predict.modes import check_mode
from covey_server.settings import ServingOptions
from covey_tasks.answers import Answer
from covey_tasks.voting import Options, Vote


def load(pool: str | os.PathLike[str]) -> Client:
    """A client whose answers come from the members that `covey serve POOL` would choose."""
    return LocalClient(Pool.open(Path(pool)))


class LocalClient(Client):
    """It stands in for the routes that answer. Unless a call names a mode, every member votes."""

    def __init__(self, pool: Pool) -> None:
        self.pool = None
        self._ranking = ranking = Ranking(first_policy(pool), pool, "")
        self._voters = [ranking.index[member] for member in ranking.wanted]
        self._runners = {index: pool.runner(pool.members[index]) for index in self._voters}
        voting = ranking.task.voting
        self._readers = {index: voting.reader(pool, index) for index in self._voters}
        self._calibration = voting.calibrate(pool, self._voters, ServingOptions().false_alarms)
        self._promise = cache(ranking.promise)
        self._warn = cache(logging.getLogger("covey.client").warning)
        self._ensemble = {
            "generation": 1,
            "method": ranking.policy.method,
            "k": ranking.k,
            "members": [{"name": pool.names[index], "devices": []} for index in self._voters],
            "degraded": False,
            "task": pool.task,
            "input": msgspec.to_builtins(pool.input),
            **ranking.summary(ranking.wanted),
        }

    def request(self, method: str, path: str, **arguments: Any) -> Any:
        if path == "/v1/ensemble":
            return self._ensemble
        if path == "/v1/ensemble/fingerprints":
            return fingerprints_of(self._ranking.pool)
        if path not in ("/v1/predict", "/v1/predict/batch"):
            raise NotFound(f"{path} needs a coordinator, and this pool answers without one.")
        query = urlencode(arguments["params"]).encode()
        options, reader = options_of(query), self._ranking.kind.requests
        check_mode(options, self._ranking)
        for warning in ignored.in_prediction(query, self._ranking.task, path):
            self._warn("Warning: %s", warning)
        if path == "/v1/predict":
            return self._answer(reader.from_bytes(arguments["content"]), options)
        if "files" in arguments:
            files = [data for _, (_, data) in arguments["files"]]
            return {"results": [self._result(reader.from_bytes, x, options) for x in files]}
        rows = msgspec.json.decode(arguments["content"])
        return {"results": [self._result(reader.from_json, row, options) for row in rows]}

    def download(self, path: str) -> tuple[bytes, str]:
        raise NotFound(f"{path} needs a coordinator, and this pool answers without one.")

    def close(self) -> None:
        pass

    def _result(self, read: Callable[[Any], Item], value: Any, options: Options) -> object:
        try:
            return self._answer(read(value), options)
        except CoveyError as error:
            return {"error": str(error), "code": error.code}

    def _answer(self, item: Item, options: Options) -> Answer:
        ranking, voting, names = self._ranking, self._ranking.task.voting, self._ranking.pool.names
        specs = [ranking.pool.members[index].input for index in self._voters]
        prepared = ranking.kind.open(item, specs, MAX_PIXELS).prepare()
        spans = prepared[0].spans
        thresholds: tuple[float, ...] = ()
        if options.mode == "cascade" and ranking.cascade and len(spans) < 2:
            thresholds = ranking.cascade.thresholds
        votes: list[Vote] = []
        windows = []
        for index, each in zip(self._voters, prepared, strict=True):
            whole, parts = self._vote(index, each)
            votes.append(whole)
            windows.append(parts)
            if self._is_settled(votes, thresholds):
                break
        answer: Answer = voting.combine(votes, self._calibration, options)
        if ranking.policy.precision:
            least = self._promise(ranking.wanted, thresholds).threshold
            is_confident = least is not None and answer["confidence"] >= least
            answer["sure"] = is_confident and not answer["unfamiliar"]
        if spans:
            answer["windows"] = [
                {"start": round(span.start, 3), "end": round(span.end, 3)}
                | voting.combine(window, self._calibration, options)
                for span, *window in zip(spans, *windows, strict=True)
            ]
        if options.explain:
            answer["votes"] = [{"member": names[v.member], **voting.explain(v)} for v in votes]
        voters = [names[vote.member] for vote in votes]
        answer.update({"generation": 1, "voters": voters, "missing": [], "degraded": False})
        return answer

    def _vote(self, index: int, prepared: Prepared) -> tuple[Vote, list[Vote]]:
        """One member's vote on the whole input, and on each of its windows."""
        task, outputs = self._ranking.task, self._runners[index].outputs(prepared.batch, 1)
        if not task.valid(outputs).all():
            name = self._ranking.pool.names[index]
            raise BadInput(f"{name} gives invalid output on this input.", "bad_value")
        if reader := self._readers[index]:
            outputs = reader(outputs)
        windows = [
            Vote(index, {name: values[row] for name, values in outputs.items()}, prepared.geometry)
            for row in range(len(prepared.batch))
        ]
        return Vote(index, task.over_windows(outputs)) if windows[1:] else windows[0], windows

    def _is_settled(self, votes: Sequence[Vote], thresholds: Sequence[float]) -> bool:
        stopping = self._ranking.task.voting.stopping
        if stopping is None or len(votes) > len(thresholds):
            return False
        return stopping.lead(votes) > thresholds[len(votes) - 1]
