"""The mixtures of the study of groupings."""

import numpy as np

from common.graph.duplicates import Duplicates
from experiments.studies.folder import StudyFolder
from experiments.studies.photos import jobs, trials
from grouping.config import GroupingConfig
from grouping.inputs.sources import Source


def test_the_mixtures_wait_for_their_sets_of_pictures(tmp_path):
    assert list(jobs.mixtures(list("abc"))) == ["a+b", "a+c", "b+c", "a+b+c"]
    sets = {"a": tmp_path, "b": tmp_path, "digits": None}
    last = jobs.missing(sets, 1, "tiny", StudyFolder(tmp_path))[-1]
    assert (last.name, last.needs) == ("mixtures", ("a", "b"))
    assert len(jobs.missing({"a": tmp_path}, 1, "tiny", StudyFolder(tmp_path))) == 1


def test_each_set_of_a_mixture_keeps_its_classes_and_its_copies():
    source = Source(rows := np.array([[1.0], [2], [2]]), list("xyz"))
    duplicates, labels = Duplicates.of_equal_rows(rows), np.array([0, 1, 1])
    part = trials.Data("photographs", source, duplicates, labels, GroupingConfig())
    mixture = trials.joined([part, part])
    assert mixture.labels.tolist() == [0, 1, 1, 2, 3, 3]
    assert mixture.duplicates.duplicate_of.tolist() == [-1, -1, 1, -1, -1, 4]
