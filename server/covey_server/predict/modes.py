"""The modes of asking members: which one a request gets, and the ballot that carries it out."""

from collections.abc import Sequence
from typing import cast

from covey_core.errors import BadInput
from covey_core.inputs.base import Packed, Prepared
from covey_server.deployments.generation import Generation
from covey_server.deployments.ranking import Ranking
from covey_server.predict.ballot import Ballot, CascadeBallot, EarlyBallot
from covey_server.predict.windows import WindowedBallot
from covey_tasks.voting import Options


def mode_for(options: Options, ranking: Ranking, usual: str) -> str:
    """The mode that was asked for; else the `usual` one, where the pool and the request allow."""
    mode, coverage = options.mode, options.coverage or ranking.task.voting.usual_coverage
    if mode is None:
        return usual if coverage is None and usual in ranking.modes else "all"
    if mode not in ranking.modes:
        raise BadInput(
            f"This pool answers in mode {' or '.join(ranking.modes)}, not {mode}: the others "
            "need one class an input, and cascade needs a scored pool.",
            "unknown_mode",
        )
    if coverage is not None and mode != "all":
        raise BadInput(
            f"Coverage cannot be promised in mode {mode}, where the input decides who votes. "
            "Use mode=all.",
            "coverage_unavailable",
        )
    return mode


async def ballot_for(
    generation: Generation, prepared: Sequence[Prepared | Packed], mode: str
) -> Ballot:
    if len(prepared[0].spans) > 1:
        return WindowedBallot(generation, cast(Sequence[Prepared], prepared))
    if mode == "cascade":
        return CascadeBallot(generation, prepared, await generation.cascades())
    if mode == "early":
        return EarlyBallot(generation, prepared)
    return Ballot(generation, prepared)
