"""What `covey train` makes of a few hundred photos, with default settings.

    python -m benchmarks.photos TRAIN TEST --work FOLDER [--unlabelled FOLDER] [PART ...]

| Part | Measures |
|---|---|
| train | time and peak memory, with torch out of reach: with covey's cache empty, and then full |
| front | each member's accuracy and CPU time, beside logistic regression (needs scikit-learn) |
| tutor | through REST: MobileNetV2 alone from 60 labels, with a tutor and without, in five draws |
| audit | changed labels that `covey audit` finds, beside cleanlab on its scores (needs cleanlab) |
| export | how often the one ONNX file, and `covey.load`, give the label of `mode=all` |
| left-out | through REST: AUROC of `novelty`, with each class in turn left out of training |

Pools, features and finished draws stay in the work folder, so a run resumes. Run `train` twice on a
new machine: the first time includes the downloads.
"""

import argparse
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
from PIL import Image

from covey import load
from covey_core.datasets.pictures import load_dataset
from covey_core.pool import Pool
from covey_core.pool.scoring import cost_ms
from covey_core.runner import Runner
from covey_export.training.heads.backbones import backbone_of, sources_for
from covey_export.training.heads.features import features_of
from covey_export.training.pictures.trainer import obtain
from harness.fleet import Fleet, covey

DRAWS, FEW_LABELS, CHANGED, LOOKED_AT = 5, 60, 30, 45
WITHOUT_TORCH = (
    "import sys; sys.modules |= dict.fromkeys(['torch', 'torchvision', 'timm', 'transformers']); "
    "from covey.main import main; main()"
)
EVERY = 4  # beside a class that is left out, every fourth picture of the others is sent


def run_train(data, out, *options):
    """Seconds, CPU seconds, and the most memory that its processes held together."""
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-c", WITHOUT_TORCH, "train", data, "--out", out, *options]
    started, worked, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    with tempfile.TemporaryFile("w+") as log, psutil.Popen(command, stdout=log, stderr=log) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                tree = [run, *run.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in tree))
            time.sleep(0.05)
        if run.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(log.read())
    return time.perf_counter() - started, sum(os.times()[2:4]) - worked, peak


@contextmanager
def serving(pool, *options):
    """`covey serve`, with a device for each member that it chooses."""
    with tempfile.TemporaryDirectory() as folder, Fleet(folder, pool, *options) as fleet:
        fleet.add(json.loads(covey("select", pool, *options, "--json").stdout)["k"])
        yield fleet


def answers(fleet, pictures, **query):
    with ThreadPoolExecutor(2) as clients:
        return list(clients.map(lambda picture: fleet.predict(picture, **query), pictures))


def train(arguments):
    shutil.rmtree(arguments.work / "cache", ignore_errors=True)
    for cache in ("empty", "full"):
        seconds, cpu, peak = run_train(arguments.train, arguments.work / "pool")
        print(f"Cache {cache}: {seconds:.0f} s, {cpu:.0f} s of CPU, {peak / 1e9:.2f} GB at most.")


def front(arguments):
    pool, training = Pool.open(arguments.work / "pool"), load_dataset(arguments.train)
    test = load_dataset(arguments.test).aligned_to(training.classes)
    backbones = [backbone_of(pool, member) for member in pool.members]
    backbones += [obtain(source, print) for source in sources_for(arguments.backbone)]
    known, new = (features_of(backbones, data.inputs) for data in (training, test))
    members = {member.name: member for member in pool.members}
    print("| backbone | CPU ms | covey's head | logistic, last layer | logistic, all features |")
    for backbone in backbones:
        x, z, head = known[backbone.name], new[backbone.name], "–"
        runner = Runner(backbone.path, threads=1)
        if member := members.get(backbone.name):
            runner = pool.runner(member, threads=1)
            head = f"{(Runner(pool.model_path(member)).run(z).argmax(1) == test.labels).mean():.1%}"
        picture = np.zeros((1, *backbone.spec.shape), np.uint8)
        ms = np.median([cost_ms(runner, picture) for _ in range(9)])
        # The last layer's features come first, and have length 1.
        last = int((np.cumsum(np.square(x, dtype=np.float64).mean(axis=0)) < 1 + 1e-5).sum())
        plain, whole = (
            logistic(x[:, :width], training.labels).score(z[:, :width], test.labels)
            for width in (last, None)
        )
        print(f"| {backbone.name} | {ms:.0f} | {head} | {plain:.1%} | {whole:.1%} |", flush=True)


def logistic(features, labels):
    """With its regularisation chosen by cross-validation on the training pictures."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, StratifiedKFold

    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    grid = {"C": [1, 10, 100, 1000, 10_000]}
    return GridSearchCV(LogisticRegression(max_iter=2000), grid, cv=folds).fit(features, labels)


def kept(path, compute):
    """A result, computed once."""
    if not path.exists():
        path.write_text(json.dumps(compute()))
    return json.loads(path.read_text())


def link(folder, files, classes):
    """Class folders of links. A link's name is its file's, after its place in `files`."""
    shutil.rmtree(folder, ignore_errors=True)
    for number, (file, name) in enumerate(zip(files, classes, strict=True)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / f"{number}-{file.name}").symlink_to(file.resolve())
    return folder


def accuracy(fleet, test, **query):
    said = [answer["label"] for answer in answers(fleet, test.inputs, **query)]
    return float(np.mean(np.array(said) == np.array(test.classes)[test.labels]))


def tutor(arguments):
    """The labels are a plain random draw. The rest of TRAIN, and --unlabelled, have none."""
    files, test = load_dataset(arguments.train).inputs.paths, load_dataset(arguments.test)
    more = sorted(arguments.unlabelled.rglob("*.jpg")) if arguments.unlabelled else []
    work = arguments.work / "tutor"

    def draw(seed):
        order = [files[row] for row in np.random.default_rng(seed).permutation(len(files))]
        few, rest = order[:FEW_LABELS], [*order[FEW_LABELS:], *more]
        data = link(work / "labelled", few, [file.parent.name for file in few])
        unlabelled = link(work / "unlabelled", rest, ["all"] * len(rest))
        found = {}
        for name, options in (("alone", ()), ("tutored", ("--unlabelled", unlabelled))):
            run_train(data, work / "pool", *options)
            others = set(Pool.open(work / "pool").names) - {"mobilenetv2"}
            covey("pool", "remove", work / "pool", *others)
            with serving(work / "pool") as fleet:
                found[name] = accuracy(fleet, test)
        return found

    draws = []
    for seed in range(DRAWS):
        draws.append(kept(arguments.work / f"tutor-{seed}.json", partial(draw, seed)))
        print(f"Draw {seed}: {draws[-1]}", flush=True)
    for name in draws[0]:
        print(f"MobileNetV2, {name}: {np.mean([each[name] for each in draws]):.1%}")


def audit(arguments):
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    data, work = load_dataset(arguments.train), arguments.work / "audit"

    def draw(seed):
        generator, labels = np.random.default_rng(seed), data.labels.copy()
        changed = generator.permutation(len(labels))[:CHANGED]
        labels[changed] += generator.integers(1, len(data.classes), CHANGED)
        classes = np.array(data.classes)[labels % len(data.classes)]
        run_train(link(work / "data", data.inputs.paths, classes), work / "pool")
        pool = Pool.open(work / "pool")
        numbers = [int(Path(name).name.partition("-")[0]) for name in pool.samples().names]
        is_changed, scored = np.isin(numbers, changed), pool.both_splits()
        given = scored.labels, scored.outputs.mean(axis=0)
        suspects = json.loads(covey("audit", work / "pool", "--json").stdout)["suspects"]
        lists = {
            "covey audit": [suspect["row"] for suspect in suspects],
            "cleanlab's issues": find_label_issues(
                *given, return_indices_ranked_by="self_confidence", n_jobs=1
            ),
            "cleanlab's ranking of all": np.argsort(get_label_quality_scores(*given)),
        }
        return {k: [int(is_changed[v[:LOOKED_AT]].sum()), len(v)] for k, v in lists.items()}

    draws = [kept(arguments.work / f"audit-{n}.json", partial(draw, n)) for n in range(DRAWS)]
    for name in draws[0]:
        found, listed = np.transpose([each[name] for each in draws])
        print(f"{name}: {found} of {CHANGED} among its first {LOOKED_AT}; it lists {listed}.")


def export(arguments):
    test, work = load_dataset(arguments.test), arguments.work / "export"
    shutil.rmtree(work, ignore_errors=True)
    with serving(arguments.work / "pool") as fleet:
        served = [answer["index"] for answer in answers(fleet, test.inputs, mode="all")]
        for name in ("pool", "model.onnx"):
            print(fleet.covey("export", work / name).stdout, end="", flush=True)
    session, local = onnxruntime.InferenceSession(work / "model.onnx"), load(work / "pool")

    def in_file(data):
        pixels = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
        return session.run(None, {"input": pixels[None]})[0].argmax()

    for name, ask in (("The file", in_file), ("covey.load", lambda x: local.predict(x).index)):
        same = sum(ask(data) == index for data, index in zip(test.inputs, served, strict=True))
        print(f"{name} gives the served label for {same} of {len(served)}.", flush=True)


def left_out(arguments):
    test, areas = load_dataset(arguments.test), []
    for label, name in enumerate(test.classes):
        with tempfile.TemporaryDirectory() as scratch:
            data, pool = Path(scratch, "data"), Path(scratch, "pool")
            data.mkdir()
            for kept in set(test.classes) - {name}:
                (data / kept).symlink_to(arguments.train.resolve() / kept)
            run_train(data, pool)
            with serving(pool) as fleet:
                new, known = (
                    np.array([a["novelty"] for a in answers(fleet, (test.inputs[i] for i in rows))])
                    for rows in (
                        np.flatnonzero(test.labels == label),
                        np.flatnonzero(test.labels != label)[::EVERY],
                    )
                )
        areas.append((np.sign(new[:, None] - known).mean() + 1) / 2)
        print(f"Without {name}: AUROC {areas[-1]:.3f}", flush=True)
    print(f"Mean AUROC: {np.mean(areas):.3f}")


PARTS = {
    "train": train,
    "front": front,
    "tutor": tutor,
    "audit": audit,
    "export": export,
    "left-out": left_out,
}


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help="all, if none is named")
    parser.add_argument("--unlabelled", type=Path, help="a folder of further JPEGs, for tutor")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--backbone", action="append", default=[], help="a further one for front")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()}; use {', '.join(PARTS)}.")
    arguments.work.mkdir(parents=True, exist_ok=True)
    os.environ["COVEY_DATA_DIR"] = str(arguments.work / "cache")
    for part in arguments.parts or PARTS:
        if part in ("front", "export") and not (arguments.work / "pool").exists():
            run_train(arguments.train, arguments.work / "pool")
        PARTS[part](arguments)


if __name__ == "__main__":
    main()
