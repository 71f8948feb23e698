import pytest

from bisect_nn.failure import Kind, Signature, Status
from bisect_nn.regress.state.baseline import Baseline, judge
from bisect_nn.regress.state.record import RunRecord


def failure(cause, words=()):
    return RunRecord(Status.FAIL, cause, Signature("load", Kind.EXIT, cause=cause), words)


RUNS = {
    "p": RunRecord(Status.PASS, "passes"),
    "a": failure("a"),
    "b": failure("b"),
    "u": RunRecord.none("lost", None),
}


@pytest.mark.parametrize(
    ("nights", "state", "red"),
    [
        ("p p", "still passing", False),
        ("aaa a", "known failure", False),
        ("p aaa", "new failure", True),
        ("p aaa a", "new failure", True),
        ("p aaa a! a", "known failure", False),
        ("p aaa ppp", "fixed", False),
        ("aaa ppp p", "still passing", False),
        ("aaa ppp aaa", "new failure", True),
        ("aaa bbb", "changed failure", True),
        ("aaa bbb aaa", "known failure", False),
        ("p ap", "flaky", False),
        ("p ap aaa", "new failure", True),
        ("aaa pa", "flaky", False),
        ("aaa bab", "flaky", False),
        ("p aba", "new failure", True),
        ("p aaa pa", "flaky", True),
        ("p aaa u", "undecided", True),
        ("p aaa u! a", "known failure", False),
        ("p au", "undecided", False),
        ("aaa u a", "known failure", False),
    ],
)
def test_nights_lead_to_a_state(nights, state, red):
    """One word a night and one letter a run. The first night is the baseline, and `!` is --accept."""
    baseline = Baseline()
    for number, night in enumerate(nights.split()):
        runs = [RUNS[letter] for letter in night.rstrip("!")]
        found, baseline = judge(baseline, runs, number, accept=not number or "!" in night)
    assert (found.value, baseline.red) == (state, red)


def test_a_tensor_named_by_a_plain_word_does_not_make_another_cause():
    assert failure("bad # rank in Conv", ("input",)).alike(failure("bad input rank in Conv"))
    assert not failure("bad # rank in Conv", ("input",)).alike(failure("bad output rank in Conv"))


def test_a_moved_source_line_is_the_same_failure():
    assert failure("conv.cc:12 check failed").alike(failure("conv.cc:98 check failed"))
