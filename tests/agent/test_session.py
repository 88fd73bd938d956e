"""A session on a stream that is two queues."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np

from covey_agent.loading import Loaded
from covey_agent.session import Session
from covey_core.arrays import MAIN
from covey_core.link import fleet_pb2 as pb
from covey_core.link import protocol


def test_a_member_leaves_the_event_loop_while_it_is_slow():
    seconds, inline = [0.05, 0.05, *5 * [0]], []

    def outputs(batch, _):
        inline.append(threading.current_thread() is threading.main_thread())
        time.sleep(seconds[len(inline) - 1])
        return {MAIN: batch}

    async def serve():
        asked, said = asyncio.Queue(), asyncio.Queue()
        stream = SimpleNamespace(read=asked.get, write=said.put, cancel=lambda: None)
        shelf = {"m": Loaded(SimpleNamespace(outputs=outputs), 1, item_ms=0.1)}
        with ThreadPoolExecutor(1) as worker:
            task = asyncio.create_task(
                Session(stream, shelf, worker, pb.Status).run(pb.Hello(), int)
            )
            batch = pb.Batch(member="m", input=protocol.to_tensor(np.zeros((1, 2), np.float32)))
            for _ in seconds:
                await asked.put(pb.ToAgent(batch=batch))
                while not (await said.get()).HasField("reply"):
                    pass
                await asyncio.sleep(0.01)
            task.cancel()

    asyncio.run(serve())
    assert inline[:3] == [True, False, False] and any(inline[3:])
