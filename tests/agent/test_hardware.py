"""What the agent makes of /sys, laid out here as a Pi's and a Jetson's kernels lay it out."""

import pytest

from covey_agent import hardware

MODEL = "sys/firmware/devicetree/base/model"
ZONE = "sys/class/thermal/thermal_zone"
COOLER = "sys/class/thermal/cooling_device"
PI = {
    MODEL: "Raspberry Pi 4 Model B Rev 1.4\0",
    f"{ZONE}0/type": "cpu-thermal\n",
    f"{ZONE}0/temp": "54530\n",
    "sys/class/hwmon/hwmon1/name": "rpi_volt\n",
    "sys/class/hwmon/hwmon1/in0_lcrit_alarm": "0\n",
    f"{COOLER}0/type": "pwm-fan\n",
    f"{COOLER}0/cur_state": "3\n",
}
JETSON = {
    MODEL: "NVIDIA Jetson Orin Nano Developer Kit\0",
    "sys/firmware/devicetree/base/compatible": "nvidia,p3767-0005\0nvidia,tegra234\0",
    f"{ZONE}0/temp": "48000\n",
    f"{ZONE}1/temp": "-256000\n",
    f"{ZONE}2/temp/unreadable": "",
    f"{ZONE}3/temp": "61200\n",
    f"{ZONE}4/type": "PMIC-Die\n",
    f"{ZONE}4/temp": "100000\n",
    f"{COOLER}0/type": "cpufreq-cpu0\n",
    f"{COOLER}0/cur_state": "0\n",
}


@pytest.fixture
def describe(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "ROOT", tmp_path)
    monkeypatch.setattr(hardware, "_provider_warning", "")

    def with_files(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return hardware.describe()

    return with_files


def test_what_linux_does_not_expose_is_left_out(describe):
    assert describe({}).keys() == {"machine", "cores"}


def test_a_sound_pi_has_no_warning_though_its_fan_turns(describe):
    facts = describe(PI)
    assert (facts["board"], facts["temperature_c"]) == ("Raspberry Pi 4 Model B Rev 1.4", "55")
    assert not facts.keys() & {"throttled", "warning"}
    assert not hardware.is_jetson()


def test_throttling_is_reported_only_while_it_lasts(describe):
    describe(PI)
    facts = describe({"sys/class/hwmon/hwmon1/in0_lcrit_alarm": "1\n", f"{ZONE}0/temp": "83000"})
    assert facts["throttled"] == "under-voltage, heat"
    assert "power supply" in facts["warning"] and "fan" in facts["warning"]
    assert "throttled" not in describe(PI)


def test_a_jetson_reports_its_hottest_real_sensor(describe):
    facts = describe(JETSON)
    assert facts["temperature_c"] == "61" and "throttled" not in facts
    assert hardware.is_jetson()
    assert describe({f"{COOLER}0/cur_state": "2\n"})["throttled"] == "heat"


def test_a_container_finds_the_board_without_the_device_tree(describe):
    cpuinfo = "model name\t: ARMv8\nModel\t\t: Raspberry Pi 5 Model B Rev 1.0\n"
    assert describe({"proc/cpuinfo": cpuinfo})["board"] == "Raspberry Pi 5 Model B Rev 1.0"
