"""Text columns and sparse matrices as inputs."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from fastapi.testclient import TestClient
from harness import mlplab, real_data, train
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from mlplab import MLPClassifier, MLPRegressor, load
from mlplab.inference.server import create_app

PHRASES = {"good": ["Great value", "质量很好", "sehr schön"], "bad": ["BROKE at once", "非常失望", "très déçu"]}
FILLERS = [f"item {number}" for number in range(40)] + ["这个东西", "我买了", "😀", "well,"]
QUICK = ("folds=3", "model.hidden=[32]", "trainer.max_epochs=15")


def reviews(rows, seed):
    random = np.random.default_rng(seed)
    labels = random.choice(list(PHRASES), rows)
    parts = ([random.choice(PHRASES[label]), *random.choice(FILLERS, 4)] for label in labels)
    texts = [" ".join(random.permutation(own)) for own in parts]
    return pl.DataFrame({"price": random.normal(size=rows), "review": texts, "y": labels})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    reviews(600, 0).write_csv(folder / "rows.csv")
    train(folder / "run", "dataset=table", f"dataset.path={folder / 'rows.csv'}", "dataset.target=y", *QUICK)
    return folder / "run"


def test_words_of_any_script_are_learned_and_reported(run):
    assert load(run).evaluate(reviews(300, 1)).scores["accuracy"] > 0.97
    unspaced = {"price": [0, 0], "review": ["这个东西质量很好我买了", "我买了这个东西非常失望"]}
    assert load(run).predict(unspaced)["prediction"].to_list() == ["good", "bad"]
    mlplab("report", run, "--full").ok()
    assert "<td>review</td><td>text</td>" in "".join((run / "report.html").read_text().split())


def test_onnxruntime_and_the_server_read_text_as_predict_does(run, tmp_path):
    texts = [*reviews(30, 2)["review"], "", "!", "a\nb  GREAT VALUE", "well, " * 700 + "broke at once"]
    expected = load(run).predict({"price": [0.0] * len(texts), "review": texts})["probability_good"].to_numpy()
    mlplab("export", run, "-o", tmp_path / "model.onnx").ok()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for rows in (slice(None), slice(30, 31)):
        feed = {"price": np.zeros(len(texts))[rows], "review": np.array(texts, dtype=object)[rows]}
        np.testing.assert_allclose(session.run(None, feed)[1][:, 1], expected[rows], atol=1e-4)
    with TestClient(create_app(load(run))) as client:
        answer = client.post("/predict", json={"rows": [{"price": 0, "review": text or None} for text in texts]})
    assert [row["probability_good"] for row in answer.json()["predictions"]] == pytest.approx(expected, abs=1e-5)


def test_tweets_are_classified_better_than_by_tf_idf_and_logistic_regression():
    tweets = pl.read_csv(real_data("tables", "airline_tweets.csv"), columns=["text", "airline_sentiment"])
    known, new = train_test_split(tweets.sample(5000, seed=0), test_size=0.4, random_state=0)
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression(C=4, max_iter=500))
    peer.fit(known["text"], known["airline_sentiment"])
    ours = MLPClassifier(max_epochs=15).fit(known.select("text"), known["airline_sentiment"])
    assert ours.score(new.select("text"), new["airline_sentiment"]) >= peer.score(new["text"], new["airline_sentiment"])


def test_a_narrow_sparse_matrix_is_its_dense_one():
    matrix = sparse.random(100, 6, density=0.4, random_state=0, format="csc")
    targets = matrix @ np.arange(6)
    dense, packed = (MLPRegressor(8, max_epochs=3).fit(rows, targets) for rows in (matrix.toarray(), matrix))
    np.testing.assert_array_equal(packed.predict(matrix), dense.predict(matrix.toarray()))


def test_a_wide_sparse_matrix_keeps_its_values_and_signs():
    random = np.random.default_rng(0)
    matrix = sparse.random(4000, 600, density=0.02, random_state=0, data_rvs=random.standard_normal, format="csr") * 1e9
    targets = matrix @ random.normal(size=600)
    model = MLPRegressor(32, max_epochs=15, folds=3).fit(matrix[:3500], targets[:3500])
    assert model.score(matrix[3500:], targets[3500:]) > 0.7
    np.testing.assert_allclose(model.predict(matrix[:5].toarray()), model.predict(matrix[:5]))
    assert model.predict(matrix[0]) == pytest.approx(model.predict(matrix[:5])[0], rel=1e-4)
    assert np.isfinite(model.predict(sparse.csr_matrix((2, 600)))).all()
