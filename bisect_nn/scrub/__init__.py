"""Make a result safe to post: synthetic values, new names, no metadata, and no trace of the machine."""

from bisect_nn.scrub.search import Scrubber
from bisect_nn.scrub.text import Redactor

__all__ = ["Redactor", "Scrubber"]
