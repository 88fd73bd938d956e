"""Which pool and policy a deployment starts with, given what was stored and the flags."""

import shlex

from msgspec.structs import asdict, replace

from covey_core.pool import Pool
from covey_selector.classes.cascade import CASCADE
from covey_server.deployments.ranking import kinds_of
from covey_server.storage.records import Change, Launch, Policy
from covey_tasks import task_of


def first_policy(pool: Pool, number: int = 1) -> Policy:
    usual = task_of(pool.task).selector.usual_choice(pool)
    policy = Policy(number, pool.version, pool.version, **asdict(usual))
    # Each stage of a cascade can answer alone, so a spare device does more as a replica.
    return replace(policy, standbys=0) if usual.method == CASCADE else policy


def fitted_to(flags: Change, pool: Pool) -> Change:
    """The flags of `covey serve`, as far as they suit a further pool."""
    k = min(flags.k, len(pool.members)) if isinstance(flags.k, int) else flags.k
    if pool.is_untaught:
        k = None
    method = flags.method if flags.method in task_of(pool.task).selector.methods else None
    precision = flags.precision if task_of(pool.task).voting.promises_precision else None
    return replace(flags, k=k, method=method, precision=precision)


def moved_to(policy: Policy, old: Pool | None, new: Pool) -> Policy:
    """The policy for another version of the pool folder.

    A method and k that were only the old pool's suggestion give way to the new one's.
    """
    usual = first_policy(new, policy.id)
    methods = task_of(new.task).selector.methods
    if policy.method not in methods or (old and kinds_of(old) != kinds_of(new)):
        return usual
    policy = replace(policy, pool=new.version, source=new.version)
    if old and (old.manifest.suggested or new.manifest.suggested):
        before = first_policy(old)
        if (policy.method, policy.k) == (before.method, before.k):
            return replace(policy, method=usual.method, k=usual.k)
    return policy if policy.k == "auto" else replace(policy, k=min(policy.k, len(new.members)))


def policy_at_start(
    stored: Policy | None,
    last: Launch | None,
    flags: Change,
    folder: Pool | None,
    copy: Pool | None,
) -> tuple[Policy, Pool]:
    """The stored policy stands, but for flags, or a pool folder, that differ from the last start's.

    So a service that restarts with its old flags does not undo a reselection. `copy` is the stored
    policy's pool; it or `folder` may be missing.
    """
    if stored is None or last is None:
        assert folder is not None
        return replace(first_policy(folder), **flags.given()), folder
    before, policy = last.flags.given(), stored
    pool = copy if copy and (folder is None or folder.version == last.source) else folder
    assert pool is not None
    if pool.version != stored.pool:
        policy = moved_to(stored, copy, pool)
        if copy and kinds_of(copy) != kinds_of(pool):
            before = {}
    policy = replace(policy, **{k: v for k, v in flags.given().items() if before.get(k) != v})
    return (stored if policy == stored else replace(policy, id=stored.id + 1)), pool


def rolled_back_notice(policy: Policy, launch: Launch, title: str) -> str | None:
    if policy.source == launch.source or launch.uploaded:
        return None
    return (
        f"The pool folder holds version {launch.source}, which was rolled back and does not "
        f"serve. `covey reselect --take-up --pool {shlex.quote(title)}` serves it again."
    )
