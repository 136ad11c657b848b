import re
from pathlib import Path

import pytest

from common.runs.record import Record
from tests.helpers import command, succeeds


@pytest.mark.slow
def test_the_demo_uses_every_cluster_and_its_page_leads_to_its_runs(tmp_path):
    page = Path(succeeds(command("demo", f"--out={tmp_path}")).strip())
    metrics = Record.read(tmp_path / "runs" / "digits-cvl-seed0").metrics
    assert min(metrics["cluster_sizes"]) >= 10
    assert metrics["accuracy_activation"] > 0.65  # Another CPU rounds otherwise, and moves it.
    assert metrics["losing_activation"] < 0.4 < metrics["winning_activation"]
    text = page.read_text(encoding="utf-8")
    assert text.count("data:image/png") == 4
    assert f"CVL puts {100 * metrics['accuracy_activation']:.1f}% of the images" in text
    links = re.findall(r'href="([^#].*?)"', text)
    assert [(tmp_path / link).exists() for link in links] == [True] * 11
    gallery = (tmp_path / "runs" / "digits-cvl-seed0" / "gallery.html").read_text(encoding="utf-8")
    assert 'href="../../report.html"' in gallery
