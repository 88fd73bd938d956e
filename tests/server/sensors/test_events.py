import asyncio
from contextlib import closing

from covey_cameras.outputs.base import Event
from covey_server.sensors.events import EventLog
from covey_server.storage.database import Database


def test_each_sensor_keeps_its_own_latest_events_and_pages_miss_none(tmp_path):
    async def states(log, sensor=None, since=None):
        found, before = await log.page(sensor, since, None, 2)
        while before:
            more, before = await log.page(sensor, since, before, 2)
            found += more
        return [event.state for event in found]

    async def check(log):
        log.add(Event("quiet", 5.0, "state", "q", None, "pool", None))
        for number, time in enumerate([6.0, 7.0, 8.0, 9.0, 9.0]):
            log.add(Event("busy", time, "state", str(number), None, "pool", None))
        assert await states(log) == ["4", "3", "2", "q"]
        assert await states(log, "busy", since=9.0) == ["4", "3"]
        await log.forget("busy")
        assert await states(log) == ["q"]

    with closing(Database(None, tmp_path)) as database:
        database.set_up(lambda store: None)
        asyncio.run(check(EventLog(database, most=3)))
