"""What the models learn from tables and LIBSVM, and what their files hold."""

import numpy as np
import people
import pytest
from launch import SHARDWELL, TWO_HOSTS, fail
from scorer import Scorer, row_key

MODELS = ["linear", "mlp", "wide-deep"]


def assert_same_answers(printed, expected):
    assert [row[:-1] for row in printed] == [row[:-1] for row in expected]
    numbers = [float(row[-1]) for row in printed]
    np.testing.assert_allclose(numbers, [row[-1] for row in expected], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("flags", ["--resample 0.3", "--label score", "--label user_id"])
def test_numpy_scores_a_csv_model_as_predict_does(train, customers, tmp_path, model, flags):
    task = ["--task", "classification"] * ("user_id" in flags)
    result = train(customers, "--model", model, "--epochs", 2, *flags.split(), *task)
    rows = list(people.rows(50, seed=1))
    rows[0][:2] = ["1003.0", "Zu\u0308rich"]
    rows[1][1:3] = ["never seen", "1e12"]
    scorer = Scorer(result.model)
    printed = result.predict(people.write(tmp_path / "new.csv", rows))
    assert_same_answers(printed, [scorer.csv(row) for row in rows])


@pytest.mark.parametrize("model", MODELS)
def test_numpy_scores_a_libsvm_model_as_predict_does(train, tmp_path, model):
    held = people.write_libsvm(tmp_path / "held", 300, seed=1)
    data = people.write_libsvm(tmp_path / "data", 4000)
    result = train(data, "--model", model, "--validation", held)
    assert result.history["val_auc"][-1] > 0.93
    scorer = Scorer(result.model)
    assert scorer.encoding["indices"] == [1]
    assert_same_answers(result.predict(held), list(map(scorer.libsvm, held.open())))
    for name, ids in scorer.tensors.items():
        if name.endswith(".ids"):
            assert sorted(ids) == list(range(2, 200))
            assert list(row_key(ids)) == sorted(row_key(ids))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_defaults_learn(train, tmp_path, model, mode):
    data = people.write(tmp_path / "data.csv", people.rows(3000))
    result = train(data, "--model", model, "--mode", mode, "--validation-split", 0.3, ranks=3)
    assert result.history["val_auc"][-1] > 0.8
    assert (result.summary["train_rows"], result.summary["validation_rows"]) == (2100, 900)


def test_a_regression_is_reported_in_the_labels_units(train, tmp_path):
    x = np.random.default_rng(0).normal(size=(2000, 2))
    y = 5e5 + 3e4 * x[:, 0] * x[:, 1]
    data = people.write(tmp_path / "data.csv", np.column_stack([x, y]), header=None)
    result = train(data, "--validation", data, "--dropout", 0)
    best = result.summary["model_epoch"] - 1
    errors = np.array(result.predict(data), float)[:, 0] - y
    assert result.history["val_loss"][best] == pytest.approx(np.mean(errors**2), rel=1e-3)
    assert result.history["val_mae"][best] == pytest.approx(np.mean(np.abs(errors)), rel=1e-3)
    assert result.history["val_rmse"][best] < 3e3


def test_the_model_has_the_same_bits_in_every_layout(train, customers):
    job = ["--model", "wide-deep", "--hidden", 8, "--epochs", 2, "--clip-norm", 0.5]
    job += ["--admit-after", 3, "--evict-after", 4, "--validation-split", 0.2]
    expected = train(customers, *job, "--ps", "colocated", ranks=2).model.read_bytes()
    for ps, transport in (1, "one-sided"), (2, "two-sided"), (3, "one-sided"):
        result = train(customers, *job, "--ps", ps, "--transport", transport, ranks=ps + 2)
        assert result.model.read_bytes() == expected
    assert train(customers, *job, via=[TWO_HOSTS]).model.read_bytes() == expected


def test_ten_sgd_steps_agree_for_any_number_of_workers(train, customers):
    job = ["--model", "wide-deep", "--optimizer", "sgd", "--lr", 0.1]
    job += ["--epochs", 1, "--steps-per-epoch", 10, "--resample", 0.4]
    one, three = train(customers, *job).weights, train(customers, *job, ranks=4).weights
    for name, expected in one.items():
        np.testing.assert_allclose(three[name], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["momentum", "adamw", "rmsprop", "ftrl", "rowwise-adagrad"])
def test_tables_learn_with(train, tmp_path, name):
    data = people.write(tmp_path / "data.csv", [[f"u{i % 50}", i % 2] for i in range(2000)], None)
    result = train(data, "--model", "linear", "--table-optimizer", name, "--table-lr", 0.1)
    assert result.history["auc"][-1] > 0.99


def test_scales_and_rows_come_from_the_training_data_alone(train, customers, tmp_path):
    odd = [["7", "Mars", "1e9", "1", "500", label] for label in ("yes", "no")]
    held = people.write(tmp_path / "held.csv", odd)
    plain = train(customers, "--epochs", 1)
    validated = train(customers, "--epochs", 1, "--validation", held)
    assert validated.model.read_bytes() == plain.model.read_bytes()
    assert validated.summary["shards"][0]["rows"] == 40 + len(people.CITIES)


@pytest.fixture
def visitors(tmp_path):
    """Ten regulars in half of the rows, and in each other row an id that never comes again."""
    rows = [
        [f"regular {i // 2 % 10}" if i % 2 else f"guest {i}", i % 3 % 2] for i in range(160_000)
    ]
    return people.write(tmp_path / "visitors.csv", rows, ["visitor", "y"])


def test_admission_and_eviction_keep_a_table_small(train, visitors):
    def rows(*flags):
        return train(visitors, "--hidden", 4, "--validation-split", 0, *flags).summary["shards"][0][
            "rows"
        ]

    assert rows() == 80_010  # One epoch, since most ids are rare.
    assert rows("--admit-after", 2) == 10
    assert 1000 < rows("--evict-after", 10) < 1500


def test_a_table_at_its_memory_limit_evicts_or_ends_the_job_with_a_clear_error(train, visitors):
    job = ["--hidden", 4, "--epochs", 1, "--memory-limit", "2M"]
    result = train(visitors, *job, "--evict-when-full", ranks=3)
    assert 1 << 20 < result.summary["shards"][0]["bytes"] <= 2 << 20
    assert len(result.weights["embedding.ids"]) == result.summary["shards"][0]["rows"]

    with pytest.raises(AssertionError, match=r'ps 0 \(rank 0.*"embedding" is full.*2.0 MiB'):
        train(visitors, *job, ranks=3)
    assert "not a size" in fail(2, SHARDWELL, "train", "--data", visitors, "--memory-limit", 20)
