"""A coordinator that starts with no pool."""

import signal

from harness.fleet import DEMO, Fleet, covey, until
from harness.traffic import demo_part, held_out

PICTURE = held_out()[1][0]


def names(fleet):
    return [pool["name"] for pool in fleet.http.get("/v1/pools").json()]


def test_it_takes_devices_says_what_to_do_and_serves_what_arrives(tmp_path):
    zebra, ant = demo_part(tmp_path / "zebra", [0]), demo_part(tmp_path / "ant", [1])
    with Fleet(tmp_path, None, "--k", 3) as fleet:
        fleet.agent("d0")
        until(lambda: fleet.in_state("idle") == ["d0"])
        assert "covey deploy POOL" in fleet.log("coordinator") and names(fleet) == []
        for route in (
            "POST /v1/predict",
            "GET /v1/ensemble",
            "GET /readyz",
            "GET /v2/health/ready",
        ):
            refused = fleet.http.request(*route.split())
            assert (refused.status_code, refused.json()["code"]) == (503, "no_pool")
        assert fleet.http.get("/readyz?active").is_success
        assert fleet.metric('covey_devices{state="idle"}') == 1
        status = fleet.covey("status").stdout
        assert "covey deploy POOL" in status and "d0" in status
        assert fleet.admin("POST", "devices/d0/drain")["state"] == "drained"
        fleet.admin("POST", "devices/d0/resume")

        fleet.covey("deploy", zebra)
        fleet.covey("deploy", ant, "--pool=ant")
        fleet.kill("coordinator")
        fleet.start()
        assert names(fleet) == ["zebra", "ant"]
        until(lambda: fleet.http.get("/readyz").is_success)
        assert fleet.predict(PICTURE)["voters"][0].startswith("zebra")
        assert "`covey deploy POOL`" in fleet.ensemble()["warnings"][0]  # which works:
        covey("pool", "score", zebra, DEMO / "held_out.npz")
        fleet.covey("deploy", zebra)
        assert fleet.ensemble()["validation_accuracy"] > 0.8

        fleet.admin("DELETE", "pools/zebra")
        assert fleet.predict(PICTURE)["voters"][0].startswith("ant")
        fleet.admin("DELETE", "pools/ant")
        until(lambda: fleet.in_state("idle") == ["d0"])
        fleet.kill("d0", signal.SIGTERM)
        assert fleet.processes["d0"].wait(60) == 0
        until(lambda: "d0 left" in fleet.log("coordinator"))


def test_a_sensor_does_not_fall_back_on_a_pool_that_was_made_for_another(tmp_path):
    (frames := tmp_path / "frames").mkdir()
    with Fleet(tmp_path, None) as fleet:
        fleet.admin("PUT", "cameras/yard", source=str(frames))
        fleet.admin("PUT", "sensors/gate", camera="yard", classes=["open", "closed"])
        refused = fleet.covey("sensor", "add", "bin", "--camera=yard", check=False)
        assert "--classes" in refused.stderr and "--pool" in refused.stderr
        assert fleet.admin("PUT", "sensors/bin", camera="yard", pool="gate")["pool"] == "gate"
