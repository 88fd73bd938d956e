"""A pool: a folder of members, labelled samples and scores."""

from covey_core.pool.reading import MANIFEST, Pool, Scored

__all__ = ["MANIFEST", "Pool", "Scored"]
