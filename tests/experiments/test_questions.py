"""The rules of the questions, on made-up records."""

import pytest

from common.runs import provenance
from common.runs.folder import RunFolder
from common.runs.record import Record
from common.training import run as training
from cvl import CVLConfig
from experiments.report.results import Results
from experiments.run import method_of
from experiments.studies import jobs, reports
from experiments.studies.folder import RunsFolder, StudyFolder
from experiments.studies.plan import Plan
from experiments.studies.questions.protocol import QUESTIONS
from experiments.studies.questions.report import REPORTS
from tests.experiments.records import ORIGIN
from tests.helpers import command, dataset, refuses

# Which runs differ from their baseline, in each study.
IS_TREATED = {
    "mixers": lambda config: len(config.alpha) > 1,
    "routings": lambda config: config.routing == "em",
    "depth": lambda config: config.sampling == "standard_normal",
    "robustness": lambda config: config.encoder == "capsule",
    "normalisation": lambda config: config.batch_norm != "none",
}


def made_up(path, name, effect, **options):
    """Every score is 0.3, plus an effect of the seed that only pairing removes."""
    plan, folder = Plan(QUESTIONS[name].study, **options), StudyFolder(path)
    with folder.claim(plan):
        for run, config in plan.configs(extras=True).items():
            score = 0.3 + config.seed / 40
            score += IS_TREATED[name](config) * (effect + (-1) ** config.seed / 1e4)
            keys = ("accuracy_activation", "accuracy_reconstruction", "mse", "ssim")
            metrics = dict.fromkeys(keys, score)
            metrics["robustness"] = [
                {"disturbance": disturbance, "strength": strength, "mse": 0.01 + score * strength}
                for disturbance in ("noise", "fgsm", "pgd")
                for strength in (0.0, 0.1)
            ]
            history = [{"epoch": 1, "test_mse": score}]
            folder.run(run).path.mkdir(parents=True)
            record = Record(config.model, config.to_dict(), metrics, ORIGIN, history, {})
            record.write(folder.run(run).path)
    return folder


@pytest.mark.parametrize(
    ("name", "if_higher", "if_level", "if_lower"),
    [
        ("mixers", "it helps", "no difference shows", "it harms"),
        (
            "routings",
            "CVL does better with EM routing, and B-Caps does worse with EM routing",
            "no difference shows in CVL, and no difference shows in B-Caps",
            "CVL does worse with EM routing, and B-Caps does better with EM routing",
        ),
        ("depth", "it cannot", "it can", "it can"),
        ("robustness", "No, it is less robust", "No difference shows", "Yes"),
        ("normalisation", "it slows learning", "no difference shows", "it speeds learning up"),
    ],
)
def test_each_rule_follows_the_sign_of_the_paired_difference(
    tmp_path, name, if_higher, if_level, if_lower
):
    for effect, verdict in ((0.01, if_higher), (0, if_level), (-0.01, if_lower)):
        folder = made_up(tmp_path / str(effect), name, effect)
        assert REPORTS[name].answer(Results(folder)).verdict.endswith(verdict)
    reports.write(folder)
    opening = (folder.path / "report.md").read_text("utf-8").partition("\n## ")[0]
    assert f"{if_lower}.**" in opening and "figures/summary.png" in opening
    page = (folder.path / "report.md").read_text("utf-8")
    for term, explained in (("PGD", "PGD"), ("FGSM", "FGSM"), ("EM", "EM routing"), ("L =", "L")):
        assert (f" {term} " in page) == (f"- **{explained}** " in page), term


@pytest.mark.parametrize(("name", "runs"), [("mixers", 80), ("routings", 40)])
def test_a_study_of_format_3_keeps_its_short_runs_and_says_so(tmp_path, name, runs):
    for version, epochs, words in ((3, 4, "After 1,000 steps, "), (4, 20, "After 20 epochs, ")):
        results = Results(made_up(tmp_path / str(version), name, 0.01, version=version))
        assert [run.config["epochs"] for run in results.records.values()] == [epochs] * runs
        assert REPORTS[name].answer(results).verdict.startswith(words)


def test_a_quick_study_has_tables_and_no_answer(tmp_path):
    reports.write(made_up(tmp_path, "routings", 0.01, quick=True))
    text = (tmp_path / "report.md").read_text("utf-8")
    assert "| EM routing | 1 | 31.0 |" in text and "against dynamic routing" not in text


def test_an_unknown_question_and_a_flag_of_the_other_model_are_refused():
    refuses(command("question", "speed"), "mixers")
    refuses(command("question", "mixers", "--latent_dim=3"), "--latent_dim")


@pytest.mark.parametrize("is_dirty", [False, True])
def test_a_reused_training_names_its_own_commit(monkeypatch, is_dirty):
    monkeypatch.setattr(provenance, "source", lambda: {"commit": "new", "dirty": False})
    origin = provenance.of_scoring_alone({"commit": "old", "dirty": is_dirty})
    assert origin == {"commit": "new", "training_commit": "old", "dirty": is_dirty}


def test_a_cvl_run_reuses_a_finished_training_whose_strides_were_fitted_to_the_images(tmp_path):
    config = CVLConfig(num_clusters=3, epochs=1, tsne_images=0, decoder_units=4).resolved()
    donors, target = RunsFolder(tmp_path / "donors"), RunFolder(tmp_path / "target")
    training.train(method_of(config), config, dataset(), donors.run("first"), threads=1)
    jobs._reuse_training(config, target, donors)
    assert target.begun and target.check(config).strides
