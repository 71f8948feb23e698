"""How many passing runs it takes to believe that a rare failure is gone."""

import math

_FALSE_PASS_RATE = 0.01
_RAREST = 0.02


def passes_needed(failures: int, runs: int) -> int:
    """The passes in a row that a failure of this measured rate gives only once in 100 times.

    The rate is taken at the low end of its estimate. A failure that came in every run needs one pass.
    """
    if failures >= runs:
        return 1
    rate = failures / runs
    low = max(rate - math.sqrt(rate * (1 - rate) / runs), rate / 2, _RAREST)
    return max(2, math.ceil(math.log(_FALSE_PASS_RATE) / math.log(1 - min(low, 0.9))))
