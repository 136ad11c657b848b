import psutil
import pytest

from common import files
from common.errors import ConfigError
from common.runs.record import Record
from experiments.studies import STUDIES
from experiments.studies.folder import StudyFolder
from experiments.studies.plan import Plan
from tests.helpers import TINY_CVL, as_flags, command, refuses, snapshot, start, succeeds, wait_for

SETTINGS = TINY_CVL | {"dataset": "digits", "train_size": 64, "epochs": 2, "tsne_images": 30}
FLAGS = ["--quick", "--jobs=2", *as_flags(SETTINGS)]


@pytest.mark.parametrize(("study", "paper", "in_all"), [("cvl", 26, 112), ("bcaps", 55, 173)])
def test_the_protocols_have_their_runs(study, paper, in_all):
    plan = Plan(STUDIES[study])
    assert [len(plan.configs(extras)) for extras in (False, True)] == [paper, in_all]
    assert len(set(plan.configs(True).values())) == in_all
    assert set(map(plan.config, plan.study.runs)) == set(plan.configs(True).values())


@pytest.mark.parametrize(("study", "count"), [("cvl", 6), ("bcaps", 55)])
def test_quick_keeps_every_row_with_one_seed(study, count):
    configs = Plan(STUDIES[study], quick=True).configs(extras=False).values()
    assert len(configs) == count
    assert all(c.train_size >= 10_000 and getattr(c, "epochs", 2) >= 2 for c in configs)


@pytest.mark.parametrize(
    ("choices", "measured"),
    [({}, False), ({"quick": True}, True), ({"overrides": {"final_statistics": True}}, True)],
)
def test_a_studys_own_default_yields_to_a_flag_and_to_quick(choices, measured):
    for name in ("bcaps", "generation", "routings"):
        configs = Plan(STUDIES[name], **choices).configs(extras=False).values()
        assert {c.final_statistics for c in configs if c.model == "bcaps"} == {measured}


def test_an_override_reaches_every_run_unless_the_study_varies_it():
    overrides = {"epochs": 3, "dataset": "digits", "kl_weight": 0.5}
    plan = Plan(STUDIES["bcaps"], overrides=overrides)
    configs = plan.configs(extras=False).values()
    assert len(configs) == 32
    assert all(config.to_dict().items() >= overrides.items() for config in configs)
    with pytest.raises(ConfigError, match="kl_weight is varied"):
        plan.configs(extras=True)


@pytest.mark.parametrize(
    ("choices", "pinned"),
    [
        ({}, 25),
        ({"overrides": {"routings": 1, "dataset": "mnist"}}, 25),
        ({"overrides": {"transform_std": 0.1, "capsule_reduction": "sum"}}, 0),
        ({"overrides": {"dataset": "digits"}}, 0),
        ({"overrides": {"num_clusters": 20}}, 0),
        ({"overrides": {"encoder_start": "seeded"}}, 0),
        ({"quick": True}, 0),
        ({"version": 1}, 0),
    ],
)
def test_a_pin_holds_on_the_papers_task_alone(choices, pinned):
    configs = Plan(STUDIES["cvl"], **choices).configs(extras=True)
    drawn = [config for name, config in configs.items() if "_drawn-" in name]
    starts = [(each.encoder_start, each.transform_std, each.capsule_reduction) for each in drawn]
    assert starts == [("drawn", 0.1, "sum")] * pinned
    assert len(set(configs.values())) == len(configs)


@pytest.mark.parametrize(("overrides", "floor"), [({}, 0), ({"prototype_floor": 0.2}, 0.2)])
def test_a_flag_replaces_a_default_of_a_pin_and_keeps_its_rows(overrides, floor):
    configs = Plan(STUDIES["cvl"], overrides=overrides).configs(extras=True)
    floors = [config.prototype_floor for name, config in configs.items() if "_drawn-" in name]
    assert floors == [floor] * 25


@pytest.mark.slow
def test_a_study_survives_a_kill_and_a_failure_and_repeats_nothing(tmp_path):
    folder = StudyFolder(tmp_path / "my study")
    flags = (*FLAGS, f"--out={folder.path}")
    first = folder.run("digits-alpha_0.7_0.3-seed0")

    with start("-m", "experiments.reproduce_cvl", *flags) as process:
        wait_for(lambda: first.finished or process.poll() is not None)
        refuses(command("rebuild_report", f"--studies={folder.path}"), "in use")
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.communicate()  # It returns once no orphan holds the pipes.
    assert children
    wait_for(
        lambda: not any(child.is_running() and child.status() != "zombie" for child in children)
    )
    finished = snapshot(first.path)

    blocked = folder.run("digits-alpha_0.33_0.33_0.33-seed0")
    with files.locked(blocked.path):
        failed = command("reproduce_cvl", *flags)
    assert failed.returncode == 1
    assert "1 of 6 runs failed" in failed.stderr.splitlines()[-1]
    report = (folder.path / "report.md").read_text(encoding="utf-8")
    assert any(
        "| yours |" in row or "| ours |" in row for row in report.splitlines() if "in use" in row
    )

    assert succeeds(command("reproduce_cvl", *flags)).strip() == str(folder.path / "report.html")
    report = (folder.path / "report.md").read_text(encoding="utf-8")
    assert "failed" not in report.lower().replace("failed runs", "").replace("failed-runs", "")
    assert "no reproduction" in report[:300]
    assert report.count("](figures/") == 7
    assert snapshot(first.path) == finished
    assert Record.read(blocked.path).config["decoder_units"] == 7

    before = snapshot(folder.path)
    refuses(command("reproduce_cvl", *flags, "--epochs=3"), "epochs=2", "epochs=3", "--out")
    assert snapshot(folder.path) == before
