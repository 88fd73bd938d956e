"""Which stored state each pool gets, as the folders given to `covey serve` change."""

import pytest
from sqlalchemy import create_engine

from covey_server.deployments.keys import key_for, keys_at_start
from covey_server.storage.records import Change, Launch, Policy
from covey_server.storage.schema import DEPLOYMENTS, metadata
from covey_server.storage.store import Store


@pytest.fixture
def store():
    engine = create_engine("sqlite://")
    with engine.begin() as connection:
        metadata.create_all(connection)
        yield Store(connection)
    engine.dispose()


def serve(store, *titles):
    given, uploaded = keys_at_start(store, titles)
    for key in given.values():
        store.put(DEPLOYMENTS, key, Launch(Change(), ""))
    return given | uploaded


def deploy(store, title):
    store.put(DEPLOYMENTS, key := key_for(store, title), Launch(Change(), "", uploaded=True))
    return key


def test_a_pool_keeps_its_state_wherever_it_stands(store):
    keys = serve(store, "door", "feeder")
    assert serve(store, "feeder", "door") == keys
    assert serve(store, "feeder") == {"feeder": keys["feeder"]}
    assert serve(store, "new", "feeder", "door") == keys | {"new": "new"}


def test_a_renamed_default_carries_on_and_its_old_name_starts_afresh(store):
    serve(store, "door", "feeder")
    serve(store, "feeder")
    assert serve(store, "feeder-2") == {"feeder-2": "feeder"}
    key = deploy(store, "feeder")
    assert key not in ("", "feeder")
    assert serve(store, "feeder-2") == {"feeder-2": "feeder", "feeder": key}


def test_a_pool_that_was_only_tried_under_its_own_name_carries_on_as_the_default(store):
    serve(store, "v1")
    store.drop_deployment(deploy(store, "v2"))
    assert serve(store, "v2") == {"v2": ""}


def test_state_from_before_keys_were_stored_is_the_first_folders(store):
    store.put(DEPLOYMENTS, "", Launch(Change(), ""))
    store.put(DEPLOYMENTS, "sent", Launch(Change(), "", uploaded=True))
    assert serve(store, "any", "other") == {"any": "", "other": "other", "sent": "sent"}


def test_pools_that_were_sent_keep_their_order_and_no_folder_takes_their_state(store):
    assert serve(store) == {}
    keys = {title: deploy(store, title) for title in ("zebra", "ant")}
    assert list(serve(store).items()) == list(keys.items())
    assert serve(store, "door") == {"door": "", **keys}
    assert list(serve(store)) == ["zebra", "ant"]


def test_with_no_folder_named_a_pool_that_was_deployed_over_one_is_served(store):
    keys = serve(store, "door", "feeder")
    store.push_policy(keys["door"], Policy(1, "sent", "folder", "mdm", 1), Launch(Change(), ""))
    assert serve(store) == {"door": keys["door"]}
