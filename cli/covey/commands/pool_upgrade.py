"""`covey pool upgrade`."""

from pathlib import Path

import click

from covey.commands.progress import scoring_bar
from covey.options import PATH, json_option, say


@click.command()
@click.argument("folder", metavar="POOL", type=PATH)
@json_option
def upgrade(folder: Path, as_json: bool) -> None:
    """Give an older pool's members features, so that `unfamiliar` goes by distance.

    Names, answers, samples and their split stay as they are.
    """
    from covey.commands.pool_summary import report_pool
    from covey_core.pool import Pool
    from covey_core.text import some
    from covey_export.importing.upgrading import upgrade_pool

    warnings: list[str] = []
    with scoring_bar() as bar:
        upgraded = upgrade_pool(folder, warnings.append, bar.update)
    say(f"Upgraded {some(upgraded)}." if upgraded else "No member has changed.")
    report_pool(Pool.open(folder), as_json, warnings, upgraded=upgraded)
