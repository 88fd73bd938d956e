"""Under which key each deployment's policies, generations and history are stored.

A key follows its pool's name, so the order of the folders may change between starts. Only a first
folder of a new name takes over another's: that of the last default, if that is no longer given.
"""

from collections.abc import Sequence

from covey_server.storage.records import Keys, Launch
from covey_server.storage.schema import DEPLOYMENTS, SETTINGS
from covey_server.storage.store import Store

_RECORD = "deployment_keys"
_FIRST = ""  # the key of the first deployment that a database had


def keys_at_start(store: Store, titles: Sequence[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Keys by title: of the folders, the default one first, and of what `covey deploy` added."""
    stored = store.deployments()
    known = store.get(SETTINGS, _RECORD, Keys) or Keys("", {k: k for k in (_FIRST, *stored)})
    keys = dict(known.by_title)
    if keys.get(titles[0]) not in stored and known.default not in titles:
        keys[titles[0]] = keys.pop(known.default)
    given = {title: _claim(keys, title) for title in titles}
    store.put(SETTINGS, _RECORD, Keys(titles[0], keys))
    launches = {t: store.get(DEPLOYMENTS, keys[t], Launch) for t in sorted(keys.keys() - given)}
    return given, {title: keys[title] for title, last in launches.items() if last and last.uploaded}


def key_for(store: Store, title: str) -> str:
    known = store.get(SETTINGS, _RECORD, Keys)
    assert known is not None
    key = _claim(known.by_title, title)
    store.put(SETTINGS, _RECORD, known)
    return key


def _claim(keys: dict[str, str], title: str) -> str:
    key = title
    while title not in keys and key in keys.values():
        key += "+"  # which no title holds
    return keys.setdefault(title, key)
