"""Table models from their real converters answer as their own `predict_proba` does."""

import numpy as np
import onnx
import onnxmltools
import pytest
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from covey_core.pool import Pool
from harness.fleet import Fleet
from tests.export import toys
from tests.export.toys import answers, covey_json, refusal

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)
WORDS = np.array(["low", "mid", "high"])
NEW = ("--columns", "a,b,c", "--target", "kind")
MODELS = {
    "logistic": lambda: make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
    "tree": lambda: tree.DecisionTreeClassifier(max_depth=3, random_state=0),
    "forest": lambda: ensemble.RandomForestClassifier(5, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
    "perceptron": lambda: neural_network.MLPClassifier((8,), max_iter=20, random_state=0),
    "neighbours": neighbors.KNeighborsClassifier,
    "bayes": naive_bayes.GaussianNB,
    "lightgbm": lambda: LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1),
    "xgboost": lambda: XGBClassifier(n_estimators=5, n_jobs=1),
}


def labels(classes=3, rows=ROWS):
    return np.digitize(rows[:, 0] - rows[:, 1], [-0.6, 0.6][: classes - 1])


def exported(path, model, rows=ROWS, **options):
    types = [("input", FloatTensorType([None, rows.shape[1]]))]
    if isinstance(model, LGBMClassifier):
        graph = onnxmltools.convert_lightgbm(model, initial_types=types, **options)
    elif isinstance(model, XGBClassifier):
        graph = onnxmltools.convert_xgboost(model, initial_types=types)
    else:
        graph = to_onnx(model, rows[:1], options=options or None)
    onnx.save(graph, path)
    return path


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("classes", "options"), [(2, {}), (3, {}), (3, {"zipmap": False})])
def test_a_member_gives_predict_proba_under_the_models_own_labels(tmp_path, name, classes, options):
    y = labels(classes) if name == "xgboost" else WORDS[labels(classes)]
    model = MODELS[name]().fit(ROWS, y)
    path = exported(tmp_path / "m.onnx", model, **options)
    report = covey_json("pool", "add", tmp_path / "pool", path, *NEW, "--task", "classes")
    assert report["classes"] == list(map(str, model.classes_))
    assert answers(tmp_path / "pool", ROWS) == pytest.approx(model.predict_proba(ROWS), abs=1e-4)
    member = onnx.load(next(tmp_path.glob("pool/members/*")))
    assert member.ir_version == 8


@pytest.fixture
def table(tmp_path):
    """A pool that covey trained, with a text column."""
    shades = np.array(["dark", "pale"])[(ROWS[:, 2] > 0).astype(int)]
    lines = map("{},{},{},{}".format, ROWS[:, 0], ROWS[:, 1], shades, WORDS[labels()])
    (tmp_path / "t.csv").write_text("\n".join(["a,b,shade,kind", *lines]))
    arguments = ("--target", "kind", "--members", 1, "--epochs", 1)
    covey_json("train", tmp_path / "t.csv", "--out", tmp_path / "pool", *arguments)
    return np.column_stack([ROWS[:, :2], ROWS[:, 2] > 0]).astype(np.float32)


def test_table_models_vote_beside_coveys_own(tmp_path, table):
    pool = tmp_path / "pool"
    same = MODELS["lightgbm"]().fit(table, WORDS[labels()])
    report = covey_json("pool", "add", pool, exported(tmp_path / "same.onnx", same))
    assert "a, b, shade [dark=0, pale=1]" in report["notes"][0]
    assert answers(pool, table) == pytest.approx(same.predict_proba(table), abs=1e-4)

    dummies = np.column_stack([table[:, 1], table[:, 2], 1 - table[:, 2], table[:, 0]])
    other = MODELS["logistic"]().fit(dummies, WORDS[labels()])
    path = exported(tmp_path / "other.onnx", other, dummies)
    assert "--columns" in refusal("pool", "add", pool, path)
    assert "'z'" in refusal("pool", "add", pool, path, "--columns", "a,b,z,shade")
    covey_json("pool", "add", pool, path, "--columns", "B, shade=pale, shade_dark, a")
    assert answers(pool, table) == pytest.approx(other.predict_proba(dummies), abs=1e-4)
    with Fleet(tmp_path, pool, "--k", 3, "--standbys", 0) as fleet:
        fleet.add(3)
        row = {
            "a": float(table[0, 0]),
            "b": float(table[0, 1]),
            "shade": ["dark", "pale"][int(table[0, 2])],
        }
        answer = fleet.http.post("/v1/predict?mode=all", json=row).json()
    own = answers(pool, table[:1], 0)
    vote = (own + same.predict_proba(table[:1]) + other.predict_proba(dummies[:1]))[0] / 3
    assert answer["probabilities"] == pytest.approx(vote, abs=1e-4)

    picture = toys.linear_model(tmp_path / "picture.onnx")
    assert "needs a batch of rows" in refusal("pool", "add", pool, picture)
    covey_json(
        "pool",
        "add",
        tmp_path / "new",
        tmp_path / "same.onnx",
        "--target",
        "kind",
        "--columns",
        tmp_path / "t.csv",
    )
    assert Pool.open(tmp_path / "new").input == Pool.open(pool).input
    assert covey_json("pool", "score", tmp_path / "new", tmp_path / "t.csv")["samples"] == 120


def test_numeric_labels_go_by_value_and_codes_by_place(tmp_path):
    graded = MODELS["tree"]().fit(ROWS, labels() + 1)
    covey_json("pool", "add", tmp_path / "pool", exported(tmp_path / "a.onnx", graded), *NEW)
    coded = MODELS["xgboost"]().fit(ROWS, labels())
    report = covey_json("pool", "add", tmp_path / "pool", exported(tmp_path / "b.onnx", coded))
    assert report["classes"] == ["1", "2", "3"] and "pool's order" in report["warnings"][0]
    assert answers(tmp_path / "pool", ROWS) == pytest.approx(coded.predict_proba(ROWS), abs=1e-4)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (svm.LinearSVC(), {}, "--output"),
        (linear_model.SGDClassifier(random_state=0), {}, "--output"),
        (svm.SVC(), {}, "--output"),
        (linear_model.LinearRegression(), {}, "regressor"),
        (neural_network.MLPRegressor(hidden_layer_sizes=(2,), max_iter=2), {}, "--output"),
        (linear_model.LogisticRegression(), {"zipmap": "columns"}, "several outputs"),
    ],
)
def test_scores_that_are_no_probabilities_are_refused(tmp_path, model, options, cause):
    path = exported(tmp_path / "m.onnx", model.fit(ROWS, labels()), **options)
    assert cause in refusal("pool", "add", tmp_path / "pool", path, *NEW)


def test_a_new_pool_needs_the_names_of_its_columns(tmp_path):
    path = exported(tmp_path / "m.onnx", MODELS["tree"]().fit(ROWS, labels()))
    assert "--columns" in refusal("pool", "add", tmp_path / "pool", path)
    assert "pictures" in refusal("pool", "add", tmp_path / "pool", path, *NEW, "--size", 8)
