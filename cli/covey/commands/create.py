"""`covey create`."""

import shlex

import click

from covey.options import option, report
from covey.remote import Remote, remote_options


def split_classes(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


@click.command()
@click.argument("name")
@option("--classes", required=True, metavar="A,B", help="What it is to tell apart.")
@option("--input", "kind", type=click.Choice(["picture", "sound"]), default="picture")
@remote_options
def create(remote: Remote, name: str, classes: str, kind: str, as_json: bool) -> None:
    """Make an untaught pool: one that has classes, and no labels yet.

    It keeps what it is shown, and teaches itself once each class has two labels.
    """
    pool = remote.admin("POST", "pools", name=name, classes=split_classes(classes), input=kind)
    text = (
        f"Made {name}, with the classes {', '.join(pool['task']['names'])}. Show it some {kind}s "
        f"with `covey predict FOLDER --pool {shlex.quote(name)}`, then label a dozen on the "
        "dashboard's Review page."
    )
    report(as_json, pool, text)
