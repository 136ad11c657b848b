"""The recorded reports as a reader meets them: their summaries, their numbers and their pages."""

import re

import pytest

from experiments import report
from experiments.report import contents, pages, summaries, verdicts
from experiments.report.results import Results
from experiments.studies import reports
from experiments.studies.bcaps import claims as bcaps_claims
from experiments.studies.cvl import claims as cvl_claims
from experiments.studies.cvl.protocol import TABLE_2
from experiments.studies.folder import StudyFolder
from tests import browser

REPORTS = sorted(report.RECORDED.glob("*/report.md"))
NUMBER = re.compile(r"[+−]?\d[\d,]*(?:\.\d+)?(?<!,)")
RESTS_ON = {
    "cvl": [
        cvl_claims.BEATS_KMEANS,
        cvl_claims.THIRDS_FAIL,
        *cvl_claims.ADVICE,
        *map(cvl_claims.match_title, TABLE_2),
    ],
    "bcaps": [
        bcaps_claims.reading_title("the authors' code"),
        bcaps_claims.lead_title("mnist"),
        bcaps_claims.lead_title("mnist") + bcaps_claims.WITH_EXPECTED_Z,
        *map(bcaps_claims.cause_title, bcaps_claims.CONTROLS),
        *map(bcaps_claims.noise_title, ("std", "log_variance")),
    ],
}


@pytest.mark.parametrize("study", RESTS_ON)
def test_a_summary_is_refused_once_a_verdict_that_it_rests_on_changes(study, monkeypatch):
    results, content = Results(StudyFolder(report.RECORDED / study)), reports.CONTENTS[study]
    judged = content.claims(results)
    recorded = {row.claim: row.kind for group in judged.values() for row in group}
    summary = summaries.whole(content.summary, results, judged)
    assert summary in (report.RECORDED / study / "report.md").read_text("utf-8")
    for claim in RESTS_ON[study]:
        other = verdicts.FAILS if recorded[claim] == verdicts.HOLDS else verdicts.HOLDS
        monkeypatch.setattr(judged, "verdict", (recorded | {claim: other}).get)
        with pytest.raises(summaries.NotBorneOut):
            summaries.whole(content.summary, results, judged)


def cells_of(text):
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("|")]


def value(number):
    return float(number.replace("−", "-").replace(",", ""))


@pytest.mark.parametrize("study", ["cvl", "bcaps", "guided", "generation"])
def test_every_number_of_a_verdict_stands_where_it_links_to(study):
    page = (report.RECORDED / study / "report.md").read_text("utf-8")
    anchors = (heading.anchor for heading in contents.headings(page))
    sections = dict(zip(anchors, re.split(r"(?m)^#+ .*", page)[1:], strict=True))
    tested = (verdicts.HOLDS, verdicts.FAILS, verdicts.UNDECIDED, verdicts.ONE_SEED)
    rows = [row for row in cells_of(page) if row[1:] and row[1] in tested and len(row) < 5]
    assert len(rows) > 10
    for claim, _, evidence, link in rows:
        section = sections[re.fullmatch(r"\[.*\]\(#(.*)\)", link)[1]]
        assert set(NUMBER.findall(evidence)) <= set(NUMBER.findall(section)), claim
        for _, *cells in cells_of(section.partition("behind the verdicts")[2]):
            if len(cells) == 3 and all(map(NUMBER.match, cells)):
                difference, first, second = (NUMBER.match(cell)[0] for cell in cells)
                rounding = 1.51 / 10 ** len(first.partition(".")[2])
                assert abs(value(first) - value(second) - value(difference)) < rounding, claim


def page_of(markdown, folder):
    """Writes a recorded report with today's template."""
    figures = {f"figures/{x.name}": x.read_bytes() for x in markdown.parent.glob("figures/*")}
    page = folder / f"{markdown.parent.name}.html"
    page.write_text(pages.to_html(markdown.read_text("utf-8"), figures), encoding="utf-8")
    return page


# Links are most of a page's stops and have no script, so the walk skips all but the last.
THIN_OUT = "for (const link of [...document.links].slice(0, -1)) link.tabIndex = -1;"
SCROLL_INTO = """table => {
  table.parentElement.scrollLeft = 1000;
  scrollBy(0, table.getBoundingClientRect().top + 200);
  return new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
}"""


@browser.needed
def test_tab_passes_through_each_page_and_a_phone_shows_figures_and_labels(tmp_path):
    written = {path.parent.name: page_of(path, tmp_path) for path in REPORTS}
    phone = {"width": 380, "height": 700}
    with browser.opened(written["cvl"], tmp_path / "profile", viewport=phone) as tab:
        table = tab.locator("table", has_text="By activation: best")
        table.evaluate(SCROLL_INTO)
        assert abs(table.locator("thead").bounding_box()["y"]) < 2
        name, source = (table.locator("td").nth(i).bounding_box() for i in (0, 1))
        assert 0 < name["x"] + name["width"] <= source["x"] + 1 < 190
        tab.locator("img").first.press("Enter")
        assert tab.locator("img.enlarged").count() == 1

        for study, page in written.items():
            tab.goto(page.as_uri())
            assert tab.evaluate("document.documentElement.scrollWidth") <= 380, study
            assert tab.evaluate("[...document.images].every(image => image.width < 380)"), study
            tab.evaluate(THIN_OUT)
            stops = tab.locator('a:visible:not([tabindex="-1"]), [tabindex="0"]')
            for _ in range(stops.count()):
                tab.keyboard.press("Tab")
            assert stops.last.evaluate("last => last === document.activeElement"), study
