import json

import numpy as np
import pytest
from scipy.stats import binomtest, mannwhitneyu

from model_runtime.answers import answer, option_keys
from policies.intervals import auc, calibration, proportion
from policies.judging import Judge, RecordVerdict, Subject
from policies.loading import BUILTIN, load_policy
from tests.policies.scripted import Scripted
from tests.tamis.evaluation.rig import EXAMPLES, Echo, lines, mail, run, write


def test_records_and_their_stored_verdicts_give_the_same_right_figures(tmp_path, policy, echo):
    records = write(tmp_path / "in.jsonl", mail([0.1, 0.2, 0.3, 0.6, 0.7], [0.4, 0.5, 0.9]))
    [figures] = lines(run("eval", records, "--policy", policy, "--flips", 0))
    [test] = figures["questions"]["spam"]["tests"]
    values = [test[name]["value"] for name in ("precision", "recall", "false_alarms", "auc")]
    assert values == pytest.approx([2 / 4, 2 / 3, 2 / 5, 11 / 15])
    assert figures["actions"] == {"pass": {"pass": 3, "block": 2}, "block": {"pass": 1, "block": 2}}
    for name in "verdicts.jsonl.gz", "verdicts.parquet":
        run("decide", "--policy", policy, records, "-o", tmp_path / name)
        assert lines(run("eval", tmp_path / name, "--policy", policy, "--labels", records)) == [figures]


def test_whatever_is_left_out_is_counted_and_shown(tmp_path, policy, echo):
    records = [{"id": 1, "p": 0.9}, {"id": 1, "p": 0}, {"id": 2, "p": None}, {"id": 3}, {"id": 4, "p": 0}, "{"]
    labels = [{"id": name, "labels": {"spam": "Yes", "tone": 1}} for name in ("1", 2.0, 3, "<b>\x1b")]
    arguments = "--labels", write(tmp_path / "l.jsonl", labels), "--report", tmp_path / "r.html", "--policy", policy
    result = run("eval", write(tmp_path / "in.jsonl", records), *arguments)
    [figures] = lines(result)
    counts = {"scored": 2, "unlabelled": 1, "repeated": 1, "dead_letters": 2, "labelled_dead_letters": 1}
    assert figures["coverage"].items() >= (counts | {"unmatched_labels": 1, "unknown_questions": {"tone": 4}}).items()
    assert (figures["questions"]["spam"]["unanswered"], figures["agreement"]["value"]) == (1, 0.5)
    assert result.exit_code == 1
    report = (tmp_path / "r.html").read_text()
    for text in result.stderr, report:
        assert all(words in text for words in ("no label", "match no record", "Dead letters", "no answer to spam"))
    assert "\x1b" not in result.stderr
    assert "&lt;b&gt;" in report


def test_a_label_field_never_reaches_the_model(tmp_path, policy, echo):
    records = write(tmp_path / "in.jsonl", [{"id": "a", "p": 0.1, "truth": "Junk mail", "note": "to zoe@example.org"}])
    flags = "--policy", policy, "--label-field", "spam=truth"
    assert "in.jsonl:1: spam: the label is not one of" in run("eval", records, *flags).stderr
    flags += "--label-names", write(tmp_path / "names.json", [{"Junk mail": True}]), "--report", tmp_path / "r.html"
    assert lines(run("eval", records, *flags))[0]["actions"] == {"block": {"pass": 1}}
    assert not any("truth" in state for state in echo.states)
    assert "to [EMAIL]" in (tmp_path / "r.html").read_text()

    run("decide", "--policy", policy, records, "-o", tmp_path / "leaked.jsonl")
    assert "was shown the label" in run("eval", tmp_path / "leaked.jsonl", "--labels", records, *flags).stderr


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        ([{"id": "other", "label": 1}], [], "no label matches"),
        ([{"label": 1}], [], "l.jsonl:1: a label needs an id"),
        ([{"id": "m0"}], [], "found no label"),
        ([{"id": "m0", "label": 1}], ["--label-field", "spam=lable"], "no record has the field lable"),
        ([{"id": "m0", "label": 1}], ["--group-field", "site"], "has no site"),
    ],
)
def test_labels_that_cannot_be_used_stop_the_run(tmp_path, policy, echo, labels, flags, message):
    records, labels = write(tmp_path / "in.jsonl", mail([0], [])), write(tmp_path / "l.jsonl", labels)
    result = run("eval", records, "--policy", policy, "--labels", labels, *flags)
    assert result.exit_code == 2
    assert message in result.stderr


def test_pages_are_scored_by_language_with_no_ids_or_flags(tmp_path, use):
    use(Scripted())
    prose = {
        "en": "The river rises in the hills and reaches the sea after two hundred miles of farmland. ",
        "fr": "La rivière prend sa source dans les collines et rejoint la mer après une longue plaine. ",
    }
    pages = [{"text": f"{n} {text * 3}", "label": "useful"} for text in prose.values() for n in range(10)]
    pages += [{"text": prose["en"] * 3 + words, "label": "captcha"} for words in ("prove you are human", "")]
    pages += [{"text": "x", "status": 404, "label": "error_page"}]
    path, report = write(tmp_path / "in.jsonl", pages), tmp_path / "r.html"
    [figures] = lines(run("eval", path, "--workers", 1, "--extractor", "resiliparse", "--flips", 0, "--report", report))
    kind = figures["questions"]["kind"]
    assert (kind["labelled"], kind["not_asked"], kind["tests"][0]["rules"]) == (23, 1, ["junk", "wall"])
    english, french = (kind["tests"][0]["by_language"][name] for name in prose)
    assert (english["recall"]["value"], french["records"], french["recall"]) == (0.5, 10, None)
    assert all(words in report.read_text() for words in ("ROC curve", "Misses", "The river rises"))


def test_a_cascade_is_scored_as_it_would_run(tmp_path, use):
    use(Scripted())
    page = {"html": "<title>404 Not Found</title><h1>Not Found</h1><p>The page was not found.", "label": "error_page"}
    flags = "--workers", 1, "--extractor", "resiliparse", "--flips", 0, "--first", "starter", "--first-checked", 0
    [figures] = lines(run("eval", write(tmp_path / "in.jsonl", [page]), *flags))
    assert [name.partition("@")[0] for name in figures["coverage"]["models"]] == ["starter"]


class Biased(Echo):
    """Picks whichever option comes first."""

    def _answers(self, request):
        return {name: answer(question, [0.8, 0.1, 0.1]) for name, question in request.questions.items()}


def test_a_model_that_goes_by_position_flips_when_options_are_reversed_and_not_when_renamed(use):
    use(Biased())
    [figures] = lines(run("eval", EXAMPLES / "route.jsonl", "--policy", EXAMPLES / "route.yaml", "--flips", 2))
    rows = [
        (row["change"], row["flipped"] and (row["flipped"]["value"], row["flipped"]["n"])) for row in figures["flips"]
    ]
    assert rows == [*[("options reversed", (1, 2))] * 2, *[("options renamed", (0, 2))] * 2, ("other mode", None)]


def test_spans_are_scored_with_and_without_locate(tmp_path, use):
    text = "Zoë Quill of Oslo, zoe@example.org, ab@example.org"
    types = {"Zoë Quill": "PERSON", "Oslo": "GPE", "zoe@example.org": "EMAIL_ADDRESS"}
    spans = [{"start": text.index(k), "end": text.index(k) + len(k), "type": v, "text": k} for k, v in types.items()]
    path = write(tmp_path / "in.jsonl", [{"text": text, "spans": spans}])
    for model, f1 in (Scripted(["locate"]), 2 / 4), (Scripted(), 4 / 5):
        use(model)
        [figures] = lines(run("eval", path, "--report", tmp_path / "r.html"))
        assert (figures["types"]["all"]["f1"]["value"], figures["not_scored"]) == (pytest.approx(f1), {"gpe": 1})
        assert "example.org" not in (tmp_path / "r.html").read_text()
    path.write_text(json.dumps({"text": " " + text, "spans": spans}))
    assert "not where its offsets say" in run("eval", path).stderr


def test_estimates_agree_with_scipy():
    random = np.random.default_rng(0)
    truth, alone = random.random(200) < 0.3, np.arange(200)
    scores = (random.random(200) + truth / 3).round(1)
    area = mannwhitneyu(scores[truth], scores[~truth]).statistic / truth.sum() / (~truth).sum()
    assert auc(scores, truth, alone).value == pytest.approx(area)
    estimate = proportion(truth, alone)
    assert (estimate.low, estimate.high) == pytest.approx(binomtest(int(truth.sum()), 200).proportion_ci())
    assert auc(truth[:9] * 1.0, truth[:9], alone[:9]).low < 0.5
    assert calibration(np.array([0.9, 0.9, 0.2]), np.array([1, 0, 0]), alone[:3])[0].value == pytest.approx(1 / 3)


def test_intervals_cover_the_truth_when_records_come_in_groups():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(30), 10)
    covered = np.zeros(3)
    for _ in range(200):
        truth = groups % 2 == 0
        noise = 0.8 * random.normal(size=30)[groups] + 0.6 * random.normal(size=300)
        estimates = (
            (proportion(noise > 1, groups), 0.1587),
            (auc(noise + truth, truth, groups), 0.7602),
            (proportion(noise > 1, np.arange(300)), 0.1587),
        )
        covered += [estimate.low <= true <= estimate.high for estimate, true in estimates]
    assert min(covered[:2]) >= 186 > 160 > covered[2]


@pytest.mark.parametrize(
    "path", [*sorted(BUILTIN.glob("*.yaml")), EXAMPLES / "rerank.yaml"], ids=lambda path: path.stem
)
def test_bare_verdicts_of_every_policy_are_scored_and_redecided(tmp_path, path):
    policy = load_policy(path)
    subjects = [Subject(f"s{n}", [{"p": n / 20}], {"path": "a", "line": n}) for n in range(20)]
    verdicts = [
        verdict.model_dump(mode="json") | {"session_id": f"x{n // 4}"}
        for n, verdict in enumerate(Judge(policy, Echo(), RecordVerdict)(subjects))
    ]
    labels = [
        {"id": f"s{n}", "labels": {name: option_keys(each)[-(n > 5)] for name, each in policy.questions.items()}}
        for n in range(20)
    ]
    given = write(tmp_path / "v.jsonl", verdicts), *(() if path.parent == BUILTIN else ("--policy", path))
    flags = "--labels", write(tmp_path / "l.jsonl", labels), "--report", tmp_path / "r.html"
    [figures] = lines(run("eval", *given, *flags))
    assert figures["coverage"]["groups"] == 5
    assert {scores["accuracy"]["value"] for scores in figures["questions"].values()} == {15 / 20}
    assert "<bdi>s6</bdi>" in (tmp_path / "r.html").read_text()
    assert lines(run("redecide", *given)) == verdicts
