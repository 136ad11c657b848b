import csv

import numpy as np
import pytest
from keras import ops

from common import attacks
from cvl.evaluation import scores
from tests.helpers import close, command, refuses, succeeds


def test_on_a_linear_harm_both_attacks_reach_the_worst_corner(random):
    images, slopes = random.random((2, 5, 3, 3, 1), np.float32) - np.float32([0, 0.5]).reshape(
        2, 1, 1, 1, 1
    )

    def harm(images, slopes):
        return ops.sum(images * slopes, (1, 2, 3))

    changed = {name: x for name, _, x in attacks.disturbed(harm, images, slopes, [0.2])}
    worst = np.clip(images + 0.2 * np.sign(slopes), 0, 1)
    close(changed["fgsm"], worst)
    close(changed["pgd"], worst)
    assert 0 <= changed["noise"].min() < changed["noise"].max() <= 1
    assert np.std(changed["noise"] - images) == pytest.approx(0.2, rel=0.4)


def test_pgd_finds_a_peak_that_fgsm_steps_over():
    images = np.full((1, 2, 2, 1), 0.5, np.float32)

    def harm(images, peaks):
        return -ops.sum(ops.square(images - peaks), (1, 2, 3))

    changed = {name: x for name, _, x in attacks.disturbed(harm, images, images + 0.1, [0.3])}
    close(np.abs(changed["fgsm"] - images), np.full_like(images, 0.3))
    np.testing.assert_allclose(changed["pgd"], images + 0.1, atol=0.08)


def test_fgsm_finds_the_slope_that_a_flat_spot_at_the_clean_image_hides():
    images = np.zeros((1, 8, 8, 1), np.float32)

    def harm(images, _):
        return ops.square(ops.sum(images, (1, 2, 3)))

    for random_start, expected in {True: 0.1, False: 0.0}.items():
        found = attacks.disturbed(harm, images, images, [0.1], random_start)
        close({name: x for name, _, x in found}["fgsm"], images + expected)


def test_an_image_is_right_under_the_best_match_of_clusters_to_classes():
    labels, clusters = np.array([5, 5, 5, 9, 9, 9]), np.array([2, 2, 7, 7, 7, 4])
    assert scores.is_right(labels, clusters).tolist() == [True, True, False, True, True, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "score", "sign"), [("mnist-cvl", "same_cluster", -1), ("mnist-bcaps", "mse", 1)]
)
def test_attacks_harm_a_shipped_model_more_than_noise_does(tmp_path, model, score, sign):
    flags = [f"--model={model}", "--dataset=digits", "--test_size=64", "--strengths=0.1"]
    assert "| PGD |" in succeeds(command("robustness", *flags, cwd=tmp_path))
    with open(tmp_path / "robustness.csv") as file:
        harms = [sign * float(row[score]) for row in csv.DictReader(file)]
    clean, noise, fgsm, pgd = harms[0], *harms[3:]
    assert clean < fgsm and noise < fgsm <= pgd
    assert (tmp_path / "robustness.png").exists()


def test_a_bad_strength_and_a_missing_model_are_refused():
    refuses(command("robustness", "--model=mnist-cvl", "--strengths=2"), "--strengths")
    refuses(command("robustness"), "--model")
