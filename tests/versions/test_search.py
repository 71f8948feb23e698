from hypothesis import given, settings
from hypothesis import strategies as st

from bisect_nn.versions.search import Answer, narrow


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(1, 40), st.integers(0, 40), st.sets(st.integers(1, 80)))
def test_it_ends_on_the_nearest_releases_that_can_be_judged(first_bad, after, skipped):
    last, asked = first_bad + after, []
    skipped -= {last}

    def ask(at):
        asked.append(at)
        return Answer.SKIP if at in skipped else Answer.BAD if at >= first_bad else Answer.GOOD

    usable = set(range(last + 1)) - skipped
    nearest = max(at for at in usable if at < first_bad), min(at for at in usable if at >= first_bad)
    assert narrow(0, last, ask) == nearest
    assert len(asked) == len(set(asked))
    assert len(set(asked) - skipped) <= last.bit_length() + len(set(asked) & skipped)
