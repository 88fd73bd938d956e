"""The `covey` command: finds the subcommand, and turns a user's mistake into one message."""

import atexit
import gc
import importlib.util
import io
import os
import sys
from typing import Any

import click

from covey_core import __version__
from covey_core.errors import CoveyError

# name: (its module in covey.commands, the extra that it needs)
_COMMANDS = {
    "demo": ("demo", "server"),
    "train": ("train", "server"),
    "audit": ("audit", "server"),
    "pool": ("pool", "pool"),
    "select": ("select", "server"),
    "study": ("study", "pool"),
    "serve": ("serve", "server"),
    "token": ("token", "server"),
    "agent": ("agent", "agent"),
    "doctor": ("doctor", "agent"),
    "predict": ("predict", "client"),
    "evaluate": ("evaluate", "server"),
    "status": ("status", "client"),
    "reselect": ("admin", "client"),
    "rollback": ("admin", "client"),
    "device": ("admin", "client"),
    "create": ("create", "client"),
    "deploy": ("deploy", "client"),
    "export": ("export", "server"),
    "undeploy": ("deploy", "client"),
    "camera": ("sensors", "client"),
    "sensor": ("sensors", "client"),
    "events": ("sensors", "client"),
    "output": ("sensors", "client"),
    "backup": ("backup", "server"),
    "restore": ("backup", "server"),
    "history": ("history", "client"),
    "label": ("history", "client"),
    "retrain": ("history", "client"),
}

# Libraries that only some uses of a command need.
_EXTRAS = {"psycopg": "postgres", "torch": "train", "torchvision": "train", "matplotlib": "pool"}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name, (module, _) in _COMMANDS.items() if _is_installed(module)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        if not _is_installed(_COMMANDS[cmd_name][0]):
            raise click.ClickException(
                f"Only the agent is installed here. Run `covey {cmd_name}` on another machine."
            )
        module = importlib.import_module(f"covey.commands.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CoveyError as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:
            command = str(ctx.invoked_subcommand)
            extra = _EXTRAS.get(str(error.name).partition(".")[0], _COMMANDS[command][1])
            raise click.ClickException(
                f"`covey {command}` needs the '{extra}' extra ({error.name} is missing). "
                f'In a checkout of covey, run: pip install ".[{extra}]"'
            ) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            subject = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{subject}{error.strerror or error}") from error


def _is_installed(module: str) -> bool:
    """The wheel that the coordinator serves to devices holds only the agent's commands."""
    return importlib.util.find_spec(f"covey.commands.{module}") is not None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="covey")
def cli() -> None:
    """Ensemble serving for small devices.

    Try `covey demo`. Every option also comes from a variable: --grpc-port from COVEY_GRPC_PORT.
    """


def main() -> None:
    # These must be set before the libraries load. gRPC would print its own account of every
    # reconnection, its own resolver cannot find `.local` names, and a server's or a head's arrays
    # are too small to gain from OpenBLAS's threads.
    os.environ.setdefault("GRPC_DNS_RESOLVER", "native")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if sys.platform == "linux":
        # gRPC's older poller has one thread hop less for each message, which is an eighth of a
        # lone request's time. A gRPC that no longer has it ignores these names.
        os.environ.setdefault("GRPC_EXPERIMENTS", "-event_engine_client,-event_engine_listener")
    if sys.argv[1:2] in (["agent"], ["serve"], ["demo"], ["train"]):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot carry every sign
        sys.stdout.reconfigure(errors="replace")
    # The libraries' objects stay for good, and the rest are mostly freed by count. Collecting
    # rarely, and not at the exit, saves a short command a quarter of its time.
    gc.set_threshold(20_000, 10, 10)
    atexit.register(gc.freeze)
    cli(prog_name="covey")
