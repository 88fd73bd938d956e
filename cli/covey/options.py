"""Options and output that several subcommands share."""

import functools
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
STATE = Path(click.get_app_dir("covey")) / "coordinator"
AGENT_STATE = Path(click.get_app_dir("covey")) / "agent"
SEED = click.IntRange(0, 2**31 - 1)


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    """`click.option`, which also reads the variable COVEY_FLAG and shows its default."""
    settings.setdefault("envvar", "COVEY_" + flag.split("/")[0][2:].upper().replace("-", "_"))
    settings.setdefault("show_default", True)
    return click.option(flag, *names, **settings)


def json_option(command: Command) -> Command:
    return option("--json", "as_json", is_flag=True, help="Print one JSON value.")(command)


def secret_option(flag: str, text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """FLAG and FLAG-file, passed on as one: other users of a machine can read a command line."""
    name = flag[2:].replace("-", "_")

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @option(flag, help=text)
        @option(f"{flag}-file", type=PATH, help=f"Read {flag} from this file.")
        @functools.wraps(command)
        def wrapped(**given: Any) -> None:
            file = given.pop(f"{name}_file")
            given[name] = read_secret(file) if file else (given[name] or "").strip() or None
            command(**given)

        return wrapped

    return decorate


def read_secret(file: Path) -> str:
    text = file.read_text("utf-8-sig", errors="replace").strip()
    if not text:
        raise click.ClickException(f"{file} is empty; it should hold a secret.")
    return text


def log_options(command: Command) -> Command:
    formats = option("--log-format", type=click.Choice(["text", "json"]), default="text")
    levels = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
    return formats(option("--log-level", type=levels, default="info")(command))


class _EnsembleSize(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "k|auto"

    def convert(self, value: Any, param: Any, ctx: Any) -> int | str:
        text = str(value).strip().lower()
        if text == "auto":
            return text
        if not (text.isdecimal() and len(text) < 10 and int(text) >= 1):
            self.fail(f"{value!r} is not a size. Give a whole number from 1, or auto.", param, ctx)
        return int(text)


K = _EnsembleSize()


def say(text: str) -> None:
    """Progress and warnings go to standard error, so that standard output stays the result."""
    click.echo(text, err=True)


def report(as_json: bool, value: Any, text: str, warnings: Iterable[str] = ()) -> None:
    click.echo(json.dumps(value, allow_nan=False) if as_json else text)
    for warning in warnings:
        say(f"Warning: {warning}")


def policy_options(command: Command) -> Command:
    """The parts of a policy, each None unless given."""
    for decorate in (
        option(
            "--precision",
            type=Number(0, 1, max_open=True),
            help="Mark as sure only answers that are right this often, such as 0.99; 0 lifts it.",
        ),
        option(
            "--max-latency-ms", type=Number(0, 1e7), help="Leave out slower devices; 0 lifts it."
        ),
        option(
            "--tolerance",
            type=Number(0, 1),
            help="What --k auto may give up.  [0.002; 0.005 for cascade]",
        ),
        option(
            "--standbys",
            type=click.IntRange(0, 1000),
            help="Warm spare members.  [2; 0 for cascade]",
        ),
        option("--seed", type=SEED, help="For the methods random and pareto.  [0]"),
        option(
            "--method",
            help="As in `covey select`.  [the pool's; else soft-margin, or pareto for tables]",
        ),
        option(
            "--k", type=K, help="How many members vote.  [the pool's; else 3, or auto for tables]"
        ),
    ):
        command = decorate(command)
    return command


class Number(click.FloatRange):
    """A range of floats that also refuses NaN, and knows a percentage given for a share."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        typed = str(value).removesuffix("%").strip()
        if self.max == 1 and re.fullmatch(r"[1-9]\d(\.\d+)?", typed):
            self.fail(f"Give a share, such as {float(typed) / 100:g} for {typed}%.", param, ctx)
        number = super().convert(value, param, ctx)
        return number if number == number else self.fail("NaN is not a number.", param, ctx)
