"""The kinds of failure. Their values are stored in bundles and nightly stores, so they never change."""

from enum import Enum


class Kind(str, Enum):
    SIGNAL = "signal"
    ASSERTION = "assertion"
    UNCAUGHT = "uncaught C++ exception"
    CHILD_DIED = "child died"
    EXCEPTION = "Python exception"
    EXIT = "non-zero exit"
    NULL_BUILD = "null build"
    HANG = "hang"
    OUT_OF_MEMORY = "out of memory"
    REBOOT = "device reboot"
    WRONG_NUMBERS = "wrong numbers"
    NAN = "NaN"
    WRONG_SHAPE = "wrong shape"
    LOG_MATCH = "log match"
    PREDICATE = "predicate"
    FALLBACK = "CPU fallback"


MISMATCHES = (Kind.WRONG_NUMBERS, Kind.NAN, Kind.WRONG_SHAPE)
"""The kinds that `--compare` finds."""
