"""A runner whose toolchain is a function, and a clock that only its runs move. Nothing here starts a process."""

import contextlib
from dataclasses import dataclass

from onnx import ModelProto

from bisect_nn.failure import Observation
from bisect_nn.failure.events import Completed, Hang, SetupError, Undecided
from bisect_nn.oracle.budget import Budget
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.oracle.session import Session
from bisect_nn.oracle.shrinker import Shrinker
from bisect_nn.oracle.target import Failing, Target
from bisect_nn.text.progress import Progress
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.kinds import Toolchain
from bisect_nn.toolchain.runner import Runner

FOREVER = 1e9


@dataclass(frozen=True)
class Model:
    """All that the oracle knows of a candidate. Each letter is a node."""

    digest: str
    maskable_names = frozenset()
    proto = ModelProto()
    cut_from = None

    @property
    def node_count(self):
        return len(self.digest)

    def is_broken_unlike(self, original):
        return False

    def smaller_than(self, other):
        return self.node_count < other.node_count


def passes(seconds=1.0):
    return Observation(0, "", seconds, [Completed()])


def fails(message="error: bad node", seconds=1.0):
    return Observation(1, message, seconds)


def undecided():
    return Observation(3, "", 1.0, [Undecided("the board is busy")])


def broken():
    return Observation(3, "", 1.0, [SetupError("the licence has expired.")])


class FakeToolchain(Toolchain):
    """`behaviour` gets the model and how often it has been run before. A run longer than its timeout hangs."""

    name = "fake"

    def __init__(self, behaviour, **settings):
        super().__init__(Config(**settings))
        self._behaviour, self.now, self.runs = behaviour, 0.0, []

    def open_slots(self, jobs):
        return [self] * jobs

    def observe(self, candidate, timeout, start, cancel):
        seen = self._behaviour(candidate, sum(digest == candidate.digest for digest, _ in self.runs))
        self.runs.append((candidate.digest, timeout))
        self.now += min(seen.seconds, timeout)
        return seen if seen.seconds <= timeout else Observation(-9, "", timeout, [Hang("no end")])

    def close(self):
        pass

    def fingerprint(self):
        return "fake"

    def write_files(self, candidate, folder, timeout):
        raise AssertionError("the oracle writes no files")

    def pack(self, bundle, script):
        return None

    @property
    def models(self):
        return [digest for digest, _ in self.runs]


@contextlib.contextmanager
def session_on(toolchain, cache=None, jobs=1, max_runs=None, seconds=None):
    budget = Budget(max_runs, seconds, clock=lambda: toolchain.now)
    with Session.open(Runner(toolchain, jobs), cache, budget, Progress()) as session:
        yield session


def target_in(session, original, **known):
    classifier = session.runner.classifier()
    return Target(Failing(original, session.run_afresh(original, classifier)), classifier, "scope", **known)


def shrinker_in(session, original, **known):
    return Shrinker(Oracle(session, target_in(session, original, **known)))
