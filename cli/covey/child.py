"""`python -m covey.child ARGS`: the covey command, ended as soon as its standard input closes.

The demo and `serve --agent` start processes this way, so that even `kill -9` leaves none behind.
"""

import os
import threading

from covey.main import main


def _end_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    main()
