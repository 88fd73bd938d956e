"""What the device is and how it fares, as far as Linux tells. The installer uses this too."""

import os
import platform
import re
from functools import cache
from pathlib import Path

ROOT = Path("/")
# A Pi's firmware slows the cores from here on, without telling the kernel's thermal framework.
_PI_THROTTLES_FROM_C = 80
_SLOWING = ("cpufreq", "devfreq", "thermal-cpufreq", "thermal-devfreq")
_ADVICE = {
    "under-voltage": "under-voltage: use a stronger power supply or a shorter cable",
    "heat": "slowed by heat: add a heat sink or a fan",
}

_provider_warning = ""


def describe() -> dict[str, str]:
    """A few small reads. What the system does not expose is left out."""
    temperature = _temperature()
    throttled = _throttled(temperature)
    facts = {
        "machine": platform.machine(),
        "cores": str(os.cpu_count()),
        "board": _board(ROOT),
        "temperature_c": "" if temperature is None else f"{temperature:.0f}",
        "throttled": ", ".join(throttled),
        "warning": "; ".join(filter(None, [_provider_warning, *map(_ADVICE.get, throttled)])),
    }
    return {key: value for key, value in facts.items() if value}


def set_provider_warning(text: str) -> None:
    """Shown with the device until it is replaced, or cleared by an empty text."""
    global _provider_warning
    _provider_warning = text


def is_jetson() -> bool:
    """A container cannot see the device tree, but NVIDIA's runtime mounts the release file."""
    compatible = read(ROOT / "sys/firmware/devicetree/base/compatible")
    return "nvidia,tegra" in compatible or (ROOT / "etc/nv_tegra_release").exists()


@cache
def _board(root: Path) -> str:
    in_cpuinfo = re.search(r"(?m)^Model\s*: (.+)", read(root / "proc/cpuinfo"))
    return (
        read(root / "sys/firmware/devicetree/base/model")
        or (in_cpuinfo[1] if in_cpuinfo else "")
        or read(root / "sys/class/dmi/id/product_name")
    )


@cache
def _sensors(root: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """The files of temperatures, of alarms for low voltage, and of clocks slowed for heat."""

    def of_kind(pattern: str, label: str, kinds: tuple[str, ...]) -> list[Path]:
        found = (root / "sys/class").glob(pattern)
        return [path for path in found if read(path.with_name(label)).startswith(kinds)]

    # A Jetson's power controller has a zone too, which always reads 50 or 100 degrees.
    zones = set(of_kind("thermal/thermal_zone*/temp", "type", ("",)))
    return (
        sorted(zones - set(of_kind("thermal/thermal_zone*/temp", "type", ("PMIC",)))),
        of_kind("hwmon/hwmon*/in0_lcrit_alarm", "name", ("rpi_volt",)),
        of_kind("thermal/cooling_device*/cur_state", "type", _SLOWING),
    )


def _temperature() -> float | None:
    """That of the hottest zone."""
    readings = [number / 1000 for number in _numbers(_sensors(ROOT)[0])]
    return max((degrees for degrees in readings if -100 < degrees < 200), default=None)


def _throttled(temperature: float | None) -> list[str]:
    _, alarms, coolers = _sensors(ROOT)
    hot_pi = _board(ROOT).startswith("Raspberry Pi") and (temperature or 0) >= _PI_THROTTLES_FROM_C
    causes = {"under-voltage": any(_numbers(alarms)), "heat": hot_pi or any(_numbers(coolers))}
    return [cause for cause, present in causes.items() if present]


def _numbers(paths: list[Path]) -> list[int]:
    return [int(text) for text in map(read, paths) if re.fullmatch(r"-?[0-9]+", text)]


def read(path: Path) -> str:
    """Empty if it cannot be read. A sensor that is switched off may give None or an error."""
    try:
        return (path.read_bytes() or b"").decode(errors="replace").strip("\0 \n")
    except OSError:
        return ""
