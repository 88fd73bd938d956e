"""Under which key each deployment's policies, generations and history are stored.

A key follows its pool's name, so the order of the folders may change between starts. Only a first
folder of a new name takes over another's: that of the last first folder, if it is not given.
"""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from covey_server.storage.records import Keys, Launch
from covey_server.storage.schema import DEPLOYMENTS, SETTINGS
from covey_server.storage.store import Store

_RECORD = "deployment_keys"
_FIRST = ""  # the key of the first deployment that a database had


def keys_at_start(store: Store, titles: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Keys by title: of the folders, and then of the pools that are served without one."""
    stored = store.deployments()
    known = store.get(SETTINGS, _RECORD, Keys) or Keys("", {k: k for k in (_FIRST, *stored)})
    keys = dict(known.by_title)
    default = titles[0] if titles else known.default
    renamed = known.default not in titles and keys.get(default) not in stored
    if titles and renamed and not _was_sent(store, keys[known.default]):
        keys[default] = keys.pop(known.default)
    given = {title: _claim(keys, title) for title in titles}
    store.put(SETTINGS, _RECORD, Keys(default, given | keys))
    return given, {
        title: key
        for title, key in keys.items()
        if title and title not in given
        if _was_sent(store, key) or (not titles and _left_its_folder(store, key))
    }


def key_for(store: Store, title: str) -> str:
    """The key of a pool that has just arrived. It goes last in the order of the next start."""
    known = store.get(SETTINGS, _RECORD, Keys)
    assert known is not None
    key = _claim(known.by_title, title)
    known.by_title[title] = known.by_title.pop(title)
    store.put(SETTINGS, _RECORD, known)
    return key


def detach_from_folders(store: Store, only: Collection[str] | None) -> None:
    """Have the pools of these keys, or all, served even if no folder is given for them.

    State from before titles were stored still needs its folder, which gives it one.
    """
    known = store.get(SETTINGS, _RECORD, Keys)
    for title, key in known.by_title.items() if known else ():
        launch = store.get(DEPLOYMENTS, key, Launch)
        if title and launch and (only is None or key in only):
            store.put(DEPLOYMENTS, key, replace(launch, uploaded=True))


def _was_sent(store: Store, key: str) -> bool:
    launch = store.get(DEPLOYMENTS, key, Launch)
    return launch is not None and launch.uploaded


def _left_its_folder(store: Store, key: str) -> bool:
    """Whether a deploy or a retraining has put another version in the place of the folder's."""
    policies = store.policies(key)
    return bool(policies) and policies[-1].pool != policies[-1].source


def _claim(keys: dict[str, str], title: str) -> str:
    key = title
    while title not in keys and key in keys.values():
        key += "+"  # which no title holds
    return keys.setdefault(title, key)
