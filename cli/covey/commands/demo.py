"""`covey demo`."""

import shlex
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from covey.options import json_option, option, report, say
from covey_core.text import percent

if TYPE_CHECKING:
    from covey.client import Client
    from covey.demo_fleet import DemoFleet

_BATCH = 200


@click.command()
@option("--devices", type=click.IntRange(1, 32), default=5, help="Agent processes to start.")
@option("--k", type=click.IntRange(1, 8), default=3, help="How many of the 8 members vote.")
@option("--port", type=click.IntRange(0, 65535), default=8000)
@option("--exit", "then_exit", is_flag=True, help="End after the report.")
@json_option
def demo(devices: int, k: int, port: int, then_exit: bool, as_json: bool) -> None:
    """Run a whole fleet on this machine, on a bundled Fashion-MNIST pool."""
    import importlib.util

    from covey.demo_fleet import DemoFleet

    if importlib.util.find_spec("fastapi") is None:
        raise ModuleNotFoundError(name="fastapi")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), DemoFleet() as fleet:
        say(f"Starting a coordinator and {devices} agents.")
        client = fleet.start(devices, k, port)
        result = {**_measure(client, fleet), "url": fleet.url}
        report(as_json, result, _report_text(result))
        if not then_exit:
            _stay_up(client, fleet, as_json)


def _stay_up(client: "Client", fleet: "DemoFleet", as_json: bool) -> None:
    from covey.demo_camera import SECONDS_A_PICTURE, DemoCamera
    from covey.demo_fleet import DATA
    from covey_core.arrays import read_npz

    pictures = read_npz(DATA / "held_out.npz", ("images",))["images"]
    camera = DemoCamera(fleet.folder / "camera", pictures)
    camera.add_to(client)
    click.echo(_invitation(fleet, client.ensemble().validation_accuracy), err=as_json)
    while True:
        time.sleep(SECONDS_A_PICTURE)
        fleet.require_running("coordinator")
        camera.show_next()


def _measure(client: "Client", fleet: "DemoFleet") -> dict[str, Any]:
    """The first voter is the best single member: selection starts with the most accurate."""
    from covey.demo_fleet import DATA
    from covey_core.arrays import read_npz
    from covey_core.errors import CoveyError
    from covey_core.inputs.picture.decoding import to_png

    held_out = read_npz(DATA / "held_out.npz", ("images", "labels"))
    pictures, labels = [to_png(image) for image in held_out["images"]], held_out["labels"].tolist()
    (fleet.folder / "picture.png").write_bytes(pictures[0])
    ensemble = client.ensemble()
    best = ensemble.members[0].name
    together = alone = 0
    for start in range(0, len(pictures), _BATCH):
        answers = client.predict_batch(
            pictures[start : start + _BATCH], explain=True, timeout_ms=60_000
        )
        for answer, label in zip(answers, labels[start:], strict=False):
            if isinstance(answer, CoveyError):
                raise answer
            together += answer.index == label
            alone += any(v["member"] == best and v["index"] == label for v in answer.votes)
    return {
        "pictures": len(pictures),
        "best_member": {"name": best, "accuracy": alone / len(pictures)},
        "ensemble": {
            "members": [{"name": m.name, "devices": m.devices} for m in ensemble.members],
            "accuracy": together / len(pictures),
            "degraded": ensemble.degraded,
        },
    }


def _report_text(result: dict[str, Any]) -> str:
    best, ensemble = result["best_member"], result["ensemble"]
    voters = ", ".join(f"{m['name']} on {' and '.join(m['devices'])}" for m in ensemble["members"])
    return (
        f"Accuracy on {result['pictures']:,} held-out Fashion-MNIST pictures, sent through REST:\n"
        f"  best single member  {percent(best['accuracy'])}  {best['name']}\n"
        f"  selected ensemble   {percent(ensemble['accuracy'])}  {voters}"
    )


def _invitation(fleet: "DemoFleet", validation: float | None) -> str:
    state, picture = shlex.quote(str(fleet.state)), shlex.quote(f"@{fleet.folder / 'picture.png'}")
    return (
        f"\nThe fleet is up until Ctrl-C. In another terminal, try:\n\n"
        f"  curl --data-binary {picture} {fleet.url}/v1/predict\n"
        f"  covey status --state {state}\n"
        f"  covey reselect --k 5 --state {state}\n\n"
        "A camera shows those pictures in a shop's window, and a sensor says what is there:\n\n"
        f"  covey sensor list --state {state}\n"
        f"  covey events --state {state}\n\n"
        "Its answers are kept. Label doubtful ones on the review page, and learn from them:\n\n"
        f"  {fleet.url}/?view=review#token={fleet.admin_token}\n"
        f"  covey retrain --state {state}\n\n"
        f"The dashboard says {percent(validation)}, since it measures on other pictures: the "
        "pool's own samples.\n"
        f"Dashboard: {fleet.url}/#token={fleet.admin_token}"
    )
