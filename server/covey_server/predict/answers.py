"""From a finished ballot to the answer that the caller gets."""

from covey_core.errors import Unavailable
from covey_server import metrics
from covey_server.predict.ballot import Ballot
from covey_tasks.answers import Answer
from covey_tasks.voting import Options


async def answer_of(ballot: Ballot, options: Options) -> Answer:
    generation = ballot.generation
    task, names, slots = generation.task, generation.record.names, tuple(sorted(ballot.votes))
    votes, calibration = [ballot.votes[slot] for slot in slots], generation.calibration
    if ballot.missing:
        promised = options.coverage or task.voting.usual_coverage
        if promised and not all(device.aside for device, _, _ in ballot.faults):
            raise Unavailable(
                "A member gave invalid output on this very input, so coverage cannot be "
                "promised for it. Check the input's values, and `covey status`.",
                "coverage_unavailable",
            )
        if len(slots) + len(ballot.missing) == len(names):
            calibration = await generation.calibration_for(slots)
    answer: Answer = task.voting.combine(votes, calibration, options)
    if generation.ranking.policy.precision:
        threshold = (await generation.promise_for(*ballot.way_of_asking())).threshold
        is_confident = threshold is not None and answer["confidence"] >= threshold
        answer["sure"] = is_confident and not answer["unfamiliar"]
    if ballot.spans:
        answer["windows"] = [
            {"start": round(span.start, 3), "end": round(span.end, 3)}
            | task.voting.combine([window[slot] for slot in slots], calibration, options)
            for span, window in zip(ballot.spans, ballot.windows(), strict=True)
        ]
    missing = [ballot.missing[slot] for slot in sorted(ballot.missing)] + generation.vacancies
    answer["generation"] = generation.record.number
    answer["voters"] = [names[slot] for slot in slots]
    answer["missing"] = missing
    answer["degraded"] = bool(missing)
    agreed = task.voting.agrees(votes, answer)
    if options.explain:
        answer["votes"] = [
            {
                "member": names[slot],
                "device": ballot.asked[slot][-1].name,
                **task.voting.explain(vote),
            }
            for slot, vote in zip(slots, votes, strict=True)
        ]
    if options.summary:
        for part in (answer, *answer.get("windows", ())):
            part["summary"] = task.answers.summarise(part)
        for vote, agrees in zip(answer.get("votes", ()), agreed, strict=False):
            vote.update(summary=task.answers.summarise(vote), agrees=agrees)
    for slot, agrees in zip(slots, agreed, strict=True):
        generation.seats[slot].votes[agrees] += 1
    generation.count_asked(ballot.asked.keys())
    metrics.MEMBER_RUNS.observe(sum(map(bool, ballot.asked.values())))
    if missing:
        metrics.DEGRADED.inc()
    return answer
