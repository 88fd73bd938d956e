"""Giving the members of an older pool what members have today, with their answers unchanged."""

from collections.abc import Callable
from pathlib import Path

import onnx
from msgspec.structs import replace

from covey_core.arrays import FEATURES
from covey_core.inputs.kinds import kind_of
from covey_core.pool import Pool
from covey_core.pool.manifest import member_file
from covey_core.pool.scoring import Progress
from covey_core.pool.transactions import edit_pool
from covey_export.importing.classifiers import IMPORTERS
from covey_export.onnx.building import Builder
from covey_export.onnx.features import with_features
from covey_tasks import task_of


def upgrade_pool(
    folder: Path, warn: Callable[[str], None], progress: Progress | None = None
) -> list[str]:
    """The names of the members that changed. They keep their places, and the samples stay."""
    upgraded = []
    with edit_pool(folder, task_of) as editor:
        pool, members = Pool.open(folder), []
        importer = IMPORTERS.get(kind_of(pool.input).tag)
        for member in pool.members:
            lacks = member.backbone is None and all(e.name != FEATURES for e in member.extras)
            if lacks and importer and importer.gives_features:
                old = pool.checked(member_file(member.sha256)).read_bytes()
                cast = _cast_first(old)
                if not (new := with_features(cast, pool.probe(member)[0])):
                    warn(f"{member.name} gives no features: covey finds no last layer in it.")
                if (new := new or cast) != old:
                    editor.remove_members([member.name])
                    member = editor.add_member(
                        member.name,
                        new,
                        member.input,
                        origin=member.origin,
                        tolerance=member.tolerance,
                        progress=progress,
                    )
                    upgraded.append(member.name)
            members.append(member)
        editor.manifest = replace(editor.manifest, members=tuple(members))
    return upgraded


def _cast_first(member: bytes) -> bytes:
    """covey 0.1 reordered pixels before their Cast, which TensorRT refuses."""
    model = onnx.load_from_string(member)
    graph, builder = model.graph, Builder(model.graph)
    x, chain = graph.input[0].name, []
    while len(readers := [node for node in graph.node if x in node.input]) == 1:
        if readers[0].op_type not in ("Transpose", "Gather", "Identity"):
            break
        chain.append(readers[0])
        x = readers[0].output[0]
    if not chain or {node.op_type for node in readers} != {"Cast"}:
        return member
    chain[0].input[0] = builder.as_float(graph.input[0].name)
    graph.node.insert(0, builder.nodes[0])
    del graph.value_info[:]
    data: bytes = model.SerializeToString()
    return data
