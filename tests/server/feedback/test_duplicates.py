"""What is folded as a near duplicate, and what becomes of it."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from covey_core.inputs.picture.decoding import to_png
from covey_core.inputs.picture.kind import PictureDisplay
from covey_server.feedback.duplicates import NearDuplicates, Scene
from covey_server.feedback.table import HistoryTable, Queue
from covey_server.storage.database import Database
from covey_server.storage.schema import HISTORY

WALL = np.random.default_rng(0).integers(110, 150, (180, 320, 3))


def frame(seed, light=0, door=None):
    pixels = WALL + light + np.random.default_rng(seed).normal(0, 6, WALL.shape)
    if door:
        x, y = door
        pixels[y : y + 24, x : x + 12] = 40  # half a percent of the view
    data = to_png(pixels.clip(0, 255).astype(np.uint8))
    features = np.ones(1)  # which tell no frame from another
    return Scene(data, "closed", 0, features, 0.1, PictureDisplay().sketch(data))


@given(st.integers(0, 308), st.integers(0, 156), st.integers(-15, 15))
def test_noise_and_light_are_folded_and_a_small_door_is_not(x, y, light):
    duplicates = NearDuplicates()
    frames = [frame(0), frame(1, light), frame(2, light, (x, y)), frame(3, 0, (x, y)), frame(4)]
    found = [duplicates.fold(number, each, "") for number, each in enumerate(frames)]
    assert found == [None, 0, None, 2, 0]


def test_every_duplicate_stays_within_reach_whatever_is_deleted(tmp_path):
    database = Database(None, tmp_path)
    same = dict.fromkeys(("deployment", "pool", "said", "shown", "answer"), "0")
    same |= dict.fromkeys(("unfamiliar", "offered", "verdict", "worth", "size", "priority"), 0)

    @given(st.lists(st.integers(1, 4), min_size=1), st.lists(st.sets(st.integers(1, 12))))
    def check(scenes, deletions):
        firsts = [scenes.index(scene) + 1 for scene in scenes]
        rows = [
            {**same, "id": i, "queue": Queue(i == first), "scene": None if i == first else first}
            for i, first in enumerate(firsts, 1)
        ]

        def work(store):
            table = HistoryTable(store, "0")
            table.add(rows)
            for numbers in deletions:
                table.remove(list(numbers))
            left = table.execute(HISTORY.select()).all()
            table.remove([row.id for row in left])
            return left

        left = database.set_up(work)
        queued = {scenes[row.id - 1]: row.id for row in left if row.queue == Queue.RANKED}
        assert all(queued[scenes[row.id - 1]] == (row.scene or row.id) for row in left)

    check()
    database.close()
