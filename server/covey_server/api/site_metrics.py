"""Each camera's, sensor's and output's metrics, read when Prometheus asks."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from covey_server.sensors.site import Site


class SiteMetrics:
    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[Metric]:
        cameras, sensors = self._site.cameras.items(), self._site.sensors.items()
        online = {name: camera.problem is None for name, camera in cameras}
        yield _family(GaugeMetricFamily, "camera_up", "1 while it is online.", online)
        frames = {name: camera.frames for name, camera in cameras}
        yield _family(CounterMetricFamily, "camera_frames", "Frames looked at.", frames)
        available = {name: sensor.state is not None for name, sensor in sensors}
        yield _family(GaugeMetricFamily, "sensor_up", "1 while it has a state.", available)
        looks = {name: sensor.looks for name, sensor in sensors}
        yield _family(CounterMetricFamily, "sensor_looks", "Looks at its region.", looks)
        asks = {name: sensor.asks for name, sensor in sensors}
        yield _family(CounterMetricFamily, "sensor_asks", "Looks that its pool was asked.", asks)
        events = {name: sensor.events for name, sensor in sensors}
        yield _family(CounterMetricFamily, "sensor_events", "Events.", events)
        working = {kind: not output.problem for kind, output in self._site.outputs.open.items()}
        yield _family(GaugeMetricFamily, "output_up", "1 unless its last use failed.", working)


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    text: str,
    values: Mapping[str, float],
) -> Metric:
    """Its label is the first word of its name."""
    family = kind(f"covey_{name}", text, labels=[name.partition("_")[0]])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
