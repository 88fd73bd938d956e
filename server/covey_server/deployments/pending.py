"""The deploys that are under way, from their first call on, so that an undeploy can cancel them."""

from dataclasses import dataclass, field

from covey_core.pool import Pool
from covey_server.deployments.deployment import removed_meanwhile
from covey_server.storage.pool_copies import PoolCopies


@dataclass(eq=False)
class PendingDeploy:
    title: str
    pool: Pool
    number: int
    uploading: bool = False  # its call has ended, and another follows once the files are here
    missing: set[str] = field(default_factory=set)  # the files that are yet to come
    cancelled: bool = False

    def require_wanted(self) -> None:
        if self.cancelled:
            raise removed_meanwhile(self.title)


class PendingDeploys:
    def __init__(self, copies: PoolCopies) -> None:
        self._copies = copies
        self._deploys: list[PendingDeploy] = []
        # Cancelled after their last upload, so only their next call can tell them.
        self._untold: set[tuple[str, str]] = set()  # by title and version
        self._count = 0
        self._cancelled_until: dict[str, int] = {}  # the last number, by title

    def begin(self, title: str, pool: Pool, resumed: int | None = None) -> PendingDeploy:
        """`resumed` is the number of its first call. Older clients do not give it."""
        was_cancelled = resumed is not None and resumed <= self._cancelled_until.get(title, 0)
        if was_cancelled or (title, pool.version) in self._untold:
            self._untold.discard((title, pool.version))
            raise removed_meanwhile(title)
        self._count += 1
        self._deploys = [d for d in self._deploys if not d.uploading or self._copies.holds(d.pool)]
        self._deploys.append(PendingDeploy(title, pool, self._count))
        return self._deploys[-1]

    def note_arrival(self, file: str) -> None:
        for deploy in self._deploys:
            deploy.missing.discard(file)

    def end(self, deploy: PendingDeploy) -> None:
        """Its earlier calls end with it, and its files need no longer be kept."""
        for other in list(self._deploys):
            same = other.title == deploy.title and other.pool.version == deploy.pool.version
            if other is deploy or (same and other.uploading):
                self._deploys.remove(other)
                self._copies.release(other.pool)

    def cancel(self, title: str) -> list[Pool]:
        cancelled = [deploy for deploy in self._deploys if deploy.title == title]
        for deploy in cancelled:
            deploy.cancelled = True
            self._cancelled_until[title] = self._count
            if deploy.uploading:
                self.end(deploy)
        last_calls = {deploy.pool.version: deploy for deploy in cancelled}
        for version, deploy in last_calls.items():
            if deploy.uploading and not deploy.missing:
                self._untold.add((title, version))
        return [deploy.pool for deploy in cancelled]
