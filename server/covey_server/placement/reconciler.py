"""Bringing the devices in line with one deployment's plan."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from covey_server.devices.device import Device
from covey_server.devices.registry import Registry, Tenant
from covey_server.placement.candidates import Needs, too_new, too_slow
from covey_server.placement.values import Plan


class Reconciler:
    def __init__(self, registry: Registry, tenant: Tenant) -> None:
        self._registry = registry
        self._tenant = tenant

    def route(self, routes: Mapping[str, Sequence[str]]) -> dict[str, list[Device]]:
        """Note who votes for what, and give each member's devices."""
        devices, name = self._registry.devices, self._tenant.name
        found = {m: [devices[i] for i in ids if i in devices] for m, ids in routes.items()}
        roles: dict[str, list[str]] = defaultdict(list)
        for member, voters in found.items():
            for device in voters:
                roles[device.id].append(member)
        for device in devices.values():
            post = device.posts[name]
            first, *further = sorted(roles[device.id], key=lambda m: m != post.target) or [""]
            post.role, post.further_roles = first or None, tuple(further)
        return found

    def apply(
        self, plan: Plan, needs: Needs, needed: Collection[tuple[str, str]], assign: bool
    ) -> None:
        """`needed` pairs devices with members that ballots under way may still ask them for."""
        for device in self._registry.devices.values():
            link, post = device.link, device.posts[self._tenant.name]
            hold = plan.holds.get(device.id, frozenset())
            if not device.aside:
                post.target, post.too_slow = plan.targets.get(device.id), too_slow(device, needs)
            if link is None:
                continue
            post.problem = self._problem(device, needs)
            if any((device.id, member) in needed for member in link.assigned - hold):
                continue
            if link.leaving and not post.role:
                self._registry.release(device)
            elif device.id in plan.holds and assign:
                self._registry.assign(device, self._tenant, hold)

    def away(self, awaited: Collection[str]) -> list[Device]:
        """Those of these devices that do not hold the member they were given last."""
        found = (self._registry.devices.get(device) for device in sorted(awaited))
        name = self._tenant.name
        return [
            d
            for d in found
            if d
            if not d.batcher_for(d.posts[name].target or "")
            or (d.link and d.link.slots > 1 and d.loading())
        ]

    def restore(self, away: Sequence[Device], members: Sequence[str]) -> dict[str, tuple[str, ...]]:
        """Give returning devices their members again, and say who can answer for `members`."""
        tenant = self._tenant
        for device in away:
            link, target = device.link, device.posts[tenant.name].target
            if link and target and link.assigned.isdisjoint(tenant.catalogue) and not device.error:
                self._registry.assign(
                    device, tenant, frozenset(list(dict.fromkeys([target, *members]))[: link.slots])
                )
        working = [d for d in self._registry.devices.values() if not d.record.drained]
        return {m: tuple(d.id for d in working if d.link and m in d.link.ready) for m in members}

    def _problem(self, device: Device, needs: Needs) -> str | None:
        post = device.posts[needs.deployment]
        if unfit := [self._registry.member(member) for member in too_new(device, needs)]:
            names = [member.name for member in unfit if member]
            return (
                f"its agent is too old to run {', '.join(names[:3])}{', …' if names[3:] else ''}; "
                "upgrade covey on it, with the line that `covey token` prints"
            )
        if needs.budget_ms and post.role in post.too_slow:
            return f"it is over the budget of {needs.budget_ms:g} ms, but too few others are within"
        return None
