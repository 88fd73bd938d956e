"""`covey doctor`."""

from dataclasses import asdict
from pathlib import Path

import click

from covey.commands.agent import device_options
from covey.options import json_option, report
from covey_core.errors import CoveyError


@click.command()
@device_options
@json_option
def doctor(
    join: str | None,
    state: Path,
    address: tuple[str, ...],
    provider: str,
    cache_mb: int,
    as_json: bool,
) -> None:
    """Check this device and its route to the coordinator, and say what to fix.

    It changes nothing, and exits with 1 if a check fails.
    """
    import asyncio

    from covey_agent import doctor as checks
    from covey_agent import route
    from covey_agent.identity import resolve_identity
    from covey_core.link.join_token import JoinToken

    findings = [checks.system(), checks.provider(provider), checks.disk(state, cache_mb)]
    try:
        token = JoinToken.decode(join) if join else None
        identity = resolve_identity(state, token, None, "device", address)
    except (CoveyError, OSError) as error:
        untried = isinstance(error, CoveyError) and error.code == "not_joined"
        detail = "the route to the coordinator is not checked"
        findings.append(
            checks.Finding("identity", "warning" if untried else "failed", detail, str(error))
        )
    else:
        findings += asyncio.run(route.examine(identity))
    healthy = all(finding.state != "failed" for finding in findings)
    lines = [
        f"{f.state:8} {f.check:12} {f.detail}" + (f"\n{'':22}{f.fix}" if f.fix else "")
        for f in findings
    ]
    report(as_json, {"ok": healthy, "checks": list(map(asdict, findings))}, "\n".join(lines))
    if not healthy:
        raise SystemExit(1)
