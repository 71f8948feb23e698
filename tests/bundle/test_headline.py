"""What a report says first: the title, the reason, the signature and the failure's own lines."""

import dataclasses
import json

import pytest
from markdown_it import MarkdownIt

import bisect_nn
from bisect_nn import InputError, Signature
from bisect_nn.bundle import write
from bisect_nn.bundle.read import open_bundle
from bisect_nn.bundle.report.excerpt import excerpt
from bisect_nn.reduction import single_failure
from tests.backends.vendor_kit import chain
from tests.bundle.test_hostile_names import Page
from tests.support.toys import quick, small_model, toy


def reduce(tmp_path, fault, model=None, **options):
    return quick(model or small_model(), tmp_path / "out", cmd=f"{toy(tmp_path, fault)} {{model}}", **options)


def pages(result):
    post = MarkdownIt().render((result.bundle / "report.md").read_text())
    return post, (result.bundle / "report.html").read_text()


def test_the_title_has_the_op_and_the_cause_as_text(tmp_path):
    cause = "error: no <b>kernel</b> for `it`, see [this](#top) #"
    result = reduce(tmp_path, f"echo '{cause}'; exit 1")
    for page in pages(result):
        title = Page(page.partition("<h1>")[2].partition("</h1>")[0])
        assert title.tags == ["code"] and title.text.startswith("Non-zero exit on Tanh: ")
        assert cause.removeprefix("error: ") in title.text
        parts = [value for value in vars(result.signature).values() if value and isinstance(value, str)]
        assert all(part in Page(page).text for part in parts) and "status 1" in parts


def test_a_search_that_stopped_early_blames_no_op(tmp_path):
    result = reduce(tmp_path, "exit 1", chain([2], "Neg", "Abs", "Tanh", "Exp", "Relu"), max_runs=4)
    assert not result.minimal and result.nodes_after <= 5
    for page in pages(result):
        assert "on a model of" in page.partition("<h1>")[2].partition("</h1>")[0]
    assert "needed for the failure" not in (result.bundle / "graph.svg").read_text()


def test_the_confirmation_is_shown(tmp_path, monkeypatch):
    sentence = "Without <i>Tanh</i>, the original passes."

    def confirmed(folder, name, repro, *rest):
        explanation = dataclasses.replace(repro.explanation, confirmation=sentence)
        return write.write_bundle(folder, name, dataclasses.replace(repro, explanation=explanation), *rest)

    monkeypatch.setattr(single_failure, "write_bundle", confirmed)
    assert all(sentence in Page(page).text for page in pages(reduce(tmp_path, "exit 1")))


def test_the_excerpt_is_where_the_evidence_stands():
    before, after = [f"pass {n}" for n in range(50)], [f"freed {n}" for n in range(50)]
    log = "\n".join(["  Caused by:", *before, "Error: outer", "  Caused by:", "   inner   cause", *after])
    assert excerpt(log, "Error: outer\nCaused by:\ninner cause\nsaid by the driver alone") == [
        "[49 lines left out: see toolchain.log]",
        *("pass 48", "pass 49", "Error: outer", "  Caused by:", "   inner   cause", "freed 0", "freed 1"),
        "[48 lines left out: see toolchain.log]",
    ]
    assert excerpt(log, "")[1:] == after[-10:] and excerpt("\n", "gone") == []


def test_a_long_chain_keeps_both_of_its_ends():
    log = "\n".join(f"link {n}." for n in range(200))
    lines = excerpt(log, log)
    assert len(lines) < 40 and (lines[0], lines[-1]) == ("link 0.", "link 199.")


@pytest.fixture
def edited(tmp_path):
    """A bundle whose stored signature is changed in place by the given function."""
    bundle = reduce(tmp_path, "exit 1").bundle
    report = json.loads((bundle / "report.json").read_text())

    def edited(change):
        change(report["failure"]["signature"])
        (bundle / "report.json").write_text(json.dumps(report))
        return bundle

    return edited


def test_an_unknown_kind_is_newer_and_a_malformed_one_is_damage(edited):
    with pytest.raises(InputError, match=r"'too slow', a kind from a newer nnbisect\. Upgrade"):
        bisect_nn.replay(edited(lambda signature: signature.update(kind="too slow")))
    with pytest.raises(InputError, match="damaged"):
        bisect_nn.replay(edited(lambda signature: signature.update(kind=7)))


def test_a_signature_is_read_with_fields_missing_or_added(edited):
    def change(signature):
        signature.clear()
        signature.update(stage="run", kind="non-zero exit", from_the_future=[1])

    with open_bundle(edited(change)) as bundle:
        assert bundle.signature == Signature("run", bisect_nn.Kind.EXIT)
