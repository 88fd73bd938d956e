"""`covey serve`."""

import sys
from pathlib import Path
from typing import Any

import click

from covey.options import PATH, STATE, Number, log_options, option, policy_options, secret_option

_PORT = click.IntRange(0, 65535)
_COUNT = click.IntRange(1)


@click.command()
@click.argument("pools", metavar="[POOL]...", type=PATH, nargs=-1)
@option("--state", type=PATH, default=STATE, help="Holds the database, CA and admin token.")
@option("--agent", is_flag=True, help="Also run an agent here, so that one machine is enough.")
@policy_options
@option("--host", default="127.0.0.1", help="0.0.0.0 lets other machines connect.")
@option("--port", type=_PORT, default=8000, help="For REST.")
@option("--grpc-port", type=_PORT, default=8001, help="For agents.")
@option("--advertise", multiple=True, help="The HOST[:PORT] that join tokens carry; repeatable.")
@option(
    "--mode",
    type=click.Choice(["all", "early", "cascade"]),
    help="Unless a request says.  [default: cascade if that is the method, else all]",
)
@option(
    "--timeout-ms", type=click.IntRange(1, 600_000), default=5000, help="Unless a request says."
)
@option("--quorum", type=_COUNT, default=1, help="The fewest votes that make an answer.")
@option(
    "--patience-ms", type=click.IntRange(200), default=1000, help="Set aside a device this overdue."
)
@option("--cascade-disagreement", type=Number(0, 0.5), default=0.002, help="With the full vote.")
@option("--false-alarms", type=Number(0, 0.5), default=0.05, help="Of the flag `unfamiliar`.")
@option("--send-pixels", is_flag=True, help="Decode every picture here, and none on devices.")
@option("--max-body-mb", type=Number(0.001, 4096), default=32)
@option("--max-pixels", type=click.IntRange(1, 170_000_000), default=64_000_000)
@option("--max-decode-mb", type=_COUNT, default=640, help="Memory for decoding, all told.")
@option("--max-batch", type=_COUNT, default=256, help="Files or rows in one request.")
@option("--max-queued", type=_COUNT, default=512, help="Requests waiting at once.")
@option("--max-queued-mb", type=Number(0.001, 1e6), default=256, help="Their bodies together.")
@option("--max-downloads", type=_COUNT, default=4, help="Members being shipped at once.")
@option("--history", is_flag=True, help="Keep answers with their inputs, to review and learn.")
@option("--history-mb", type=Number(0.01, 1e7), default=1024, help="The most for each pool.")
@secret_option("--mqtt", "Publish sensors to this broker: mqtt://USER:PASSWORD@HOST.")
@secret_option("--webhook", "Post each event of a sensor to this URL.")
@secret_option("--frigate", "Name this Frigate's objects: https://USER:PASSWORD@HOST:8971.")
@option("--zmq", metavar="ADDRESS", help="Be Frigate's detector here, with no key: 0.0.0.0:5555.")
@secret_option("--admin-token", "Otherwise one is made in the state folder.")
@secret_option("--api-key", "Callers must show one of these keys, split by commas or lines.")
@secret_option("--database", "A postgresql:// URL, in place of SQLite in the state folder.")
@option("--tls-cert", type=PATH, help="Serve HTTPS with this PEM certificate.")
@option("--tls-key", type=PATH, help="Its private key.")
@option("--access-log", is_flag=True, help="Log every request.")
@log_options
def serve(pools: tuple[Path, ...], state: Path, **given: Any) -> None:
    """Run the coordinator: place members on devices, and vote on their replies.

    The first POOL is the default one. Pools that `covey deploy` sent are served too, so none need
    be named. The policy is stored. On a later start, only flags that have changed override it.
    """
    from covey_core import logs
    from covey_export.training import worker
    from covey_server.app import run
    from covey_server.settings import Limits, Network, ServingOptions, Settings
    from covey_server.storage.records import Change

    if given["tls_key"] and not given["tls_cert"]:
        raise click.UsageError("--tls-key needs --tls-cert.")
    logs.configure(given["log_format"], given["log_level"])
    settings = Settings(
        pools=pools,
        history_bytes=int(given["history_mb"] * 2**20),
        history=given["history"],
        outputs={kind: given[kind] for kind in ("mqtt", "webhook") if given[kind]},
        frigate=given["frigate"],
        zmq=given["zmq"],
        local_agent=(sys.executable, "-m", "covey.child", "agent") if given["agent"] else (),
        retraining_worker=worker.COMMAND,
        state=state,
        launch=Change(**{name: given[name] for name in Change.__struct_fields__}),
        network=Network(**{name: given[name] for name in Network.__dataclass_fields__}),
        limits=Limits(
            body_bytes=int(given["max_body_mb"] * 2**20),
            pixels=given["max_pixels"],
            decode_bytes=given["max_decode_mb"] << 20,
            batch_items=given["max_batch"],
            queued_requests=given["max_queued"],
            queued_bytes=int(given["max_queued_mb"] * 2**20),
            parallel_downloads=given["max_downloads"],
        ),
        serving=ServingOptions(
            mode=given["mode"],
            timeout=given["timeout_ms"] / 1000,
            quorum=given["quorum"],
            patience=given["patience_ms"] / 1000,
            cascade_disagreement=given["cascade_disagreement"],
            false_alarms=given["false_alarms"],
            send_pixels=given["send_pixels"],
        ),
        database=given["database"],
        admin_token=given["admin_token"],
        api_keys=tuple((given["api_key"] or "").replace(",", " ").split()),
        access_log=given["access_log"],
    )
    run.serve(settings)
