import asyncio

import pytest

from covey_core.waiting import until_set, within


@pytest.mark.parametrize("turns", range(3))
def test_a_cancellation_that_comes_with_the_event_is_not_lost(turns):
    async def check():
        event = asyncio.Event()
        waiting = asyncio.create_task(until_set(event, 3600))
        for _ in range(3):
            await asyncio.sleep(0)
        event.set()
        for _ in range(turns):
            await asyncio.sleep(0)
        assert waiting.cancel()
        await asyncio.wait([waiting])
        assert waiting.cancelled()

    asyncio.run(check())


def test_work_gives_its_result_in_time_and_is_cancelled_after_it():
    async def check():
        assert await within(3600, asyncio.sleep(0, "done")) == "done"
        endless = asyncio.Future()
        with pytest.raises(asyncio.TimeoutError):
            await within(0, endless)
        assert endless.cancelled()

    asyncio.run(check())
