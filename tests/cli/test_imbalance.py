"""Binary jobs with few positives: metrics, resampling, weights and early stopping."""

import numpy as np
import people
import pytest
from launch import SHARDWELL, fail
from sklearn import metrics

NAMES = ["loss", "accuracy", "tp", "fp", "tn", "fn", "precision", "recall", "auc", "prc"]


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    """Sorted by label, so that some workers validate on one class only."""
    folder = tmp_path_factory.mktemp("rare")
    held = sorted(people.rows(3001, seed=1, bias=-4), key=lambda row: row[-1])
    truth = np.array([row[-1] == "yes" for row in held])
    data = people.write(folder / "data.csv", people.rows(6000, bias=-4))
    return data, people.write(folder / "held.csv", held), truth


def probabilities(result, data):
    return np.array([float(row[1]) for row in result.predict(data)])


@pytest.mark.parametrize("flags", ["", "--resample 0.5", "--threshold 0.1", "--mode async"])
def test_the_metrics_are_scikit_learns_on_predicts_output(train, rare, flags):
    data, held, truth = rare
    result = train(data, "--validation", held, "--epochs", 2, *flags.split(), "--ps", 2, ranks=5)
    said = np.array([row[0] == "yes" for row in result.predict(held)])
    p = probabilities(result, held)
    (tn, fp), (fn, tp) = metrics.confusion_matrix(truth, said)
    expected = [metrics.log_loss(truth, p), np.mean(said == truth), tp, fp, tn, fn]
    expected += [metrics.precision_score(truth, said), metrics.recall_score(truth, said)]
    expected += [metrics.roc_auc_score(truth, p), metrics.average_precision_score(truth, p)]
    assert list(result.history) == NAMES + [f"val_{name}" for name in NAMES]
    assert [result.history[f"val_{name}"][-1] for name in NAMES] == pytest.approx(
        expected, abs=1e-3
    )
    assert sum(result.history[name][-1] for name in ["tp", "fp", "tn", "fn"]) == 6000


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_resampling_sets_the_share_and_probabilities_are_corrected_for_it(train, rare, positive):
    data, held, truth = rare
    job = ["--resample", 0.25, "--positive", positive, "--batch", 40, "--steps-per-epoch", 100]
    result = train(data, *job, "--model", "linear", "--validation", held, "--validation-steps", 5)
    history = result.history
    assert history["tp"][0] + history["fn"][0] == 1000
    assert sum(history[f"val_{name}"][0] for name in ["tp", "fp", "tn", "fn"]) == 200
    share = np.mean(truth == (positive == "yes"))
    assert probabilities(result, held).mean() == pytest.approx(share, abs=0.02)


def test_class_weights_and_resampling_raise_recall(train, rare):
    data, held, _ = rare

    def recall(*flags):
        return train(data, "--model", "linear", "--validation", held, *flags).history["val_recall"][
            -1
        ]

    assert (
        recall() + 0.1
        < recall("--class-weight", "YES=4, no=1")
        < recall("--class-weight", "balanced")
    )
    assert recall() + 0.1 < recall("--resample", 0.5)


def test_a_sample_of_weight_zero_teaches_nothing(train, tmp_path):
    rows = [[i % 2, 5, i % 2] for i in range(200)] + [[i % 2, 0, 1 - i % 2] for i in range(600)]
    data = people.write(tmp_path / "data.csv", rows, ["x", "w", "y"])
    result = train(data, "--weight", "w")
    assert [row[0] for row in result.predict(data)[:2]] == ["0", "1"]
    assert result.history["loss"][-1] < 0.01


@pytest.mark.parametrize(("monitor", "best"), [("val_loss", np.argmin), ("val_auc", np.argmax)])
def test_early_stopping_keeps_the_best_model(train, customers, rare, monitor, best):
    job = ["--validation", rare[1], "--model", "wide-deep"]
    stopped = train(customers, *job, "--epochs", 99, "--patience", 3, "--monitor", monitor, ranks=3)
    epoch = best(stopped.history[monitor]) + 1
    assert len(stopped.history[monitor]) == epoch + 3
    assert stopped.summary["model_epoch"] == epoch
    assert (
        stopped.model.read_bytes()
        == train(customers, *job, "--epochs", epoch, ranks=3).model.read_bytes()
    )


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--epochs 9 --patience 2", "by val_loss, but this job has only: loss, accuracy"),
        ("--resample 0.5 --label city --ignore churned --skip-bad-rows", "not have two classes"),
        ("--resample 1", "1 is not below 1"),
        ("--positive maybe", '"maybe" is not one of the labels: "no", "yes"'),
        ("--class-weight maybe=2", "is not LABEL=WEIGHT"),
        ("--validation-split 0.0001", "leaves none to validate on"),
        ("--epochs 9 --validation-steps 3", "give --validation"),
        ("--label chrned", 'has no column "chrned". It has "user_id", "city"'),
        ("--ignore 1-5", "no column is left to learn from"),
        ("--weight score", "is not a weight from 0 to 1e38"),
    ],
)
def test_a_choice_that_does_not_fit_the_data(customers, flags, expected):
    assert expected in fail(2, SHARDWELL, "train", "--data", customers, *flags.split())
