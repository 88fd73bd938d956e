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


def check_mode(options: Options, ranking: Ranking) -> None:
    """Refuse a mode that the pool, or the rest of the request, rules out."""
    mode = options.mode
    if mode is None:
        return
    if mode not in ranking.modes:
        raise BadInput(
            f"This pool answers in mode {' or '.join(ranking.modes)}, not {mode}: the others "
            "need one class an input, and cascade needs a scored pool.",
            "unknown_mode",
        )
    if _promises_coverage(options, ranking) and mode != "all":
        raise BadInput(
            f"Coverage cannot be promised in mode {mode}, where the input decides who votes. "
            "Use mode=all.",
            "coverage_unavailable",
        )


async def ballot_for(
    generation: Generation, prepared: Sequence[Prepared | Packed], options: Options
) -> Ballot:
    mode = options.mode
    if mode is None:
        mode = "all" if _promises_coverage(options, generation.ranking) else generation.usual_mode
    if len(prepared[0].spans) > 1:
        return WindowedBallot(generation, cast(Sequence[Prepared], prepared))
    if mode == "cascade":
        return CascadeBallot(generation, prepared, await generation.cascades())
    if mode == "early" and not generation.ranking.policy.precision:  # no scores vouch for that
        return EarlyBallot(generation, prepared)
    return Ballot(generation, prepared)


def _promises_coverage(options: Options, ranking: Ranking) -> bool:
    return bool(options.coverage or ranking.task.voting.usual_coverage)
