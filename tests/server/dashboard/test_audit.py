"""Finding wrong training labels in Review, and mending them."""

from harness.fleet import ADMIN_TOKEN, Fleet
from harness.history import get
from tests.server.dashboard.pages import button, expect
from tests.server.feedback.using import picture, retrain, train


def test_one_tap_corrects_or_confirms_a_doubtful_label(visit, tmp_path, monkeypatch):
    monkeypatch.setenv("COVEY_DATA_DIR", str(tmp_path / "cache"))
    misfiled = {"red/wrong.png": picture("blue", 1), "green/odd.png": picture("red", 1)}
    with Fleet(tmp_path, train(tmp_path, also=misfiled), "--k", 1, "--history") as fleet:
        fleet.add(1)
        assert fleet.http.get("/v1/admin/review/suspects").status_code == 401
        page = visit(fleet, ADMIN_TOKEN, "/?view=review")
        page.get_by_text("Find wrong labels").click()
        wrong, odd = (page.locator("#suspects li", has_text=name) for name in misfiled)
        expect(wrong.locator("img")).to_be_visible()
        button(wrong, "It is blue").click()
        button(odd, "Keep green").click()
        expect(wrong).to_contain_text("Corrected to blue")
        expect(odd).to_contain_text("Confirmed as green")
        paths = [f"samples/{card.get_attribute('data-key')}" for card in (wrong, odd)]
        assert retrain(fleet, force=True)["state"] == "done"
        assert [get(fleet, path)["label"] for path in paths] == ["blue", "green"]
        left = [suspect["file"] for suspect in get(fleet, "review/suspects")["suspects"]]
        assert not [file for file in left if file.endswith(tuple(misfiled))]
