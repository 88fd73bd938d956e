"""The program that a coordinator runs to retrain: an order comes in, and a result goes out."""

import os
import sys
from contextlib import suppress

import msgspec

from covey_core.errors import CoveyError
from covey_core.retraining import DescribingOrder, RetrainingOrder

COMMAND = (sys.executable, "-m", __name__)


def main() -> None:
    from covey_export.training.describing import describe_inputs
    from covey_export.training.retraining import retrain

    with suppress(AttributeError, OSError):
        os.nice(10)  # answers come first
    order = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=RetrainingOrder | DescribingOrder)
    try:
        result = retrain(order) if isinstance(order, RetrainingOrder) else describe_inputs(order)
    except (CoveyError, OSError) as error:
        sys.exit(f"\n{error}")
    sys.stdout.buffer.write(msgspec.msgpack.encode(result))


if __name__ == "__main__":
    main()
