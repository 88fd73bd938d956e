from types import SimpleNamespace

from covey_server.sensors.sensor import reading_of


def test_an_untaught_pool_asks_for_labels_only_while_it_is_not_learning():
    waiting, learning = (
        reading_of(SimpleNamespace(is_learning=busy), {"voters": []}).doubt
        for busy in (False, True)
    )
    assert "Label two frames" in waiting and "is learning" in learning
