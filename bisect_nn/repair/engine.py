"""Stack remedies until the whole model passes, and then drop the steps that are not needed.

A remedy that turns a failure into another is followed up at once. If that leads nowhere, the search comes back and
tries the next remedy. What is in doubt waits until the rest has been tried.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from bisect_nn.failure.accuracy import Fault
from bisect_nn.graph.candidate import Candidate
from bisect_nn.graph.pattern import Place
from bisect_nn.oracle.budget import BudgetSpent
from bisect_nn.oracle.oracle import Oracle
from bisect_nn.repair import remedies
from bisect_nn.repair.advance import Advance, advance, is_same
from bisect_nn.repair.patterns import pattern_in
from bisect_nn.repair.proof import Prover
from bisect_nn.repair.remedy import Case, Pattern, Remedy
from bisect_nn.repair.result import Attempt
from bisect_nn.repair.runs import Ran, Refused, Runs
from bisect_nn.repair.screening import Screener, Screening
from bisect_nn.repair.shipment import Builder, Shipment
from bisect_nn.repair.step import Step
from bisect_nn.repair.tries import OutOfTries, Tries
from bisect_nn.repair.wider_layers import wider_layers
from bisect_nn.search import minimise, one_by_one

Locate = Callable[[Oracle], Candidate]
"""Cuts the target's model down to a few nodes with the same failure."""


@dataclass
class State:
    """A shipment that fails, and the way to it."""

    ran: Ran
    earlier: Sequence["State"] = ()
    overcome: int = 0
    """How many failures have clearly been left behind."""
    pattern: Pattern | None = None
    waiting: list["State"] = field(default_factory=list)
    groups: set[object] = field(default_factory=set)


class Engine:
    """Even if it is stopped early, `found` has passed, and `furthest` and `tried` are up to date."""

    def __init__(
        self,
        runs: Runs,
        builder: Builder,
        prover: Prover,
        tries: Tries,
        locate: Locate,
        allow: frozenset[str],
    ) -> None:
        self._runs, self._builder, self._prover, self._tries = runs, builder, prover, tries
        self._locate, self._allow = locate, allow
        self._screener, self._progress = Screener(runs, tries), runs.session.progress
        self._results: dict[object, Ran] = {}
        self._is_cut_short = False
        self.found: Ran | None = None
        self.furthest: State | None = None
        """The failing state that has come furthest, or the last one before `found`."""
        self.tried: list[Attempt] = []

    def run(self, start: Ran, pattern: Pattern | None = None) -> None:
        """Raises BudgetSpent, or OutOfTries if it ends with a remedy untried."""
        self._results[start.shipment.key] = start
        if start.passes:
            self.found = start
        else:
            self._mend(State(start, pattern=pattern))
        if self.found:
            self._prune()
        elif self._is_cut_short:
            raise OutOfTries

    @property
    def failed(self) -> list[Attempt]:
        """What was tried, without the attempts that were a part of the way to `found`."""
        way = _chain(step.change for step in self.found.shipment.steps) if self.found else ""
        return [attempt for attempt in self.tried if not way.startswith(f"{attempt.change}, then ")]

    def _mend(self, state: State) -> None:
        if self.furthest is None or state.overcome > self.furthest.overcome:
            self.furthest = state
        for plan, later in self._plans(state):
            self._tries.keep_back(later)
            try:
                self._try_all(state, plan)
            except OutOfTries:
                self._is_cut_short = True
            while state.waiting and not (later or self._is_over):
                self._mend(state.waiting.pop(0))
            if self._is_over:
                self._is_cut_short |= not self.found
                return

    @property
    def _is_over(self) -> bool:
        return bool(self.found) or self._tries.are_spent

    def _plans(self, state: State) -> Iterator[tuple[Iterable[Remedy], int]]:
        """Each strategy's remedies, and the number of later strategies that have tries kept back."""
        case = self._case(state)
        if state.ran.outcome.mismatch and state.ran.outcome.fault is not Fault.TOOLCHAIN:
            yield from ((strategy(case), 0) for strategy in remedies.FOR_THE_PRECISION)
            yield wider_layers(case, state.ran, self._runs), 0
        if state.ran.outcome.fault is Fault.PRECISION:
            yield from ((strategy(case), 0) for strategy in remedies.WITH_NO_NODE_TO_BLAME)
            return
        yield from ((strategy(case), 0) for strategy in remedies.BEFORE_LOCATING)
        state.pattern = state.pattern or self._pattern(state.ran)
        case = self._case(state)
        plans = [plan for strategy in remedies.aimed(case) if (plan := self._fitting(state, strategy(case)))]
        yield from ((plan, len(plans) - number) for number, plan in enumerate(plans, 1))
        yield from ((strategy(case), 0) for strategy in remedies.GENERAL)

    def _fitting(self, state: State, plan: Iterable[Remedy]) -> list[Remedy]:
        """Most rules do not hold for a given node, which the first place shows without a run."""
        places = state.pattern.known[:1] if state.pattern else ()
        return [
            remedy
            for remedy in plan
            if not remedy.at or self._builder.build(self._placed(state, remedy, places))
        ]

    def _case(self, state: State) -> Case:
        toolchain, shipment = self._runs.toolchain, state.ran.shipment
        options = {**toolchain.options, **shipment.options}
        specs, outcome = toolchain.option_specs, state.ran.outcome
        return Case(shipment.model, outcome, specs, options, toolchain.precision, self._allow, state.pattern)

    def _pattern(self, ran: Ran) -> Pattern | None:
        if self._tries.locations <= 0:
            self._is_cut_short = True
            return None
        self._tries.locations -= 1
        with self._runs.oracle_for(ran) as oracle:
            small = self._locate(oracle)
            self._runs.repeats = max(self._runs.repeats, oracle.target.repeats)
        return pattern_in(ran.model, small, ran.outcome, lambda part: self._screener.fails_alike(part, ran))

    def _try_all(self, state: State, plan: Iterable[Remedy]) -> None:
        """Those with which the small model fails in another way come after the rest."""
        doubtful = []
        for remedy in (remedy for remedy in plan if remedy.group is None or remedy.group not in state.groups):
            screening, text = self._screener.screen(remedy, state.ran, state.pattern)
            if screening is Screening.RULED_OUT:
                self._note(state, remedy, text)
            elif screening is Screening.FAILS_OTHERWISE:
                doubtful.append(remedy)
            else:
                state.groups |= {remedy.group} if screening is Screening.PASSES else set()
                self._try_in_full(state, remedy, screening)
            if self.found:
                return
        for remedy in doubtful:
            if not self.found:
                self._try_in_full(state, remedy, Screening.FAILS_OTHERWISE)

    def _placed(self, state: State, remedy: Remedy, places: Iterable[Place]) -> list[Step]:
        outcome, shipment = state.ran.outcome, state.ran.shipment
        cause = (
            outcome.mismatch.why if outcome.mismatch and outcome.fault is Fault.PRECISION else outcome.summary
        )
        return [
            *shipment.steps,
            *(replace(step, cause=cause) for step in remedy.placed(shipment.model, places)),
        ]

    def _try_in_full(self, state: State, remedy: Remedy, screening: Screening) -> None:
        pattern, before = state.pattern, state.ran.outcome
        ladder: list[Sequence[Place]] = [()]
        if pattern and remedy.at:
            ladder = [pattern.known, pattern.likely] if remedy.sparing else [pattern.likely, pattern.possible]
        ran, moved, used = None, Advance.NONE, ladder[0]
        for places in ladder:
            if isinstance(result := self._attempt(self._placed(state, remedy, places)), str):
                if not ran:
                    self._note(state, remedy, result)
                continue
            ran, used = result, places
            moved = advance(before, ran.outcome, [one.ran.outcome for one in state.earlier])
            if moved is not Advance.SAME or screening is Screening.FAILS_OTHERWISE:
                break
        if ran is None:
            return
        if moved is Advance.PASSES:
            self.found, self.furthest = ran, state
            if pattern and remedy.sparing:
                self._spare(state, remedy, pattern.known, used)
            return
        is_as_before = moved is Advance.SAME and is_same(before, ran.outcome)
        self._note(state, remedy, f"the whole model {'still fails' if is_as_before else ran.text}")
        following = State(ran, [*state.earlier, state], state.overcome)
        if moved is Advance.FURTHER and screening is not Screening.FAILS_OTHERWISE:
            self._progress.say(f"after '{remedy.text}', the model {ran.text}")
            self._mend(replace(following, overcome=state.overcome + 1))
        elif moved in (Advance.FURTHER, Advance.DOUBTFUL):
            state.waiting.append(following)
        # What mends the small model has mended one cause, and another may fail in the same words.
        elif moved is Advance.SAME and (remedy.prepares or (remedy.at and screening is Screening.PASSES)):
            is_first = not any(is_same(before, one.ran.outcome) for one in state.waiting)
            state.waiting += [following] * (is_first and self._tries.locations > 0)

    def _attempt(self, steps: Sequence[Step]) -> Ran | str:
        """The run of the whole model with these steps, or why there is none. That is empty if there is no news."""
        shipment = self._builder.build(steps)
        if shipment is None or shipment.key in self._results:
            return ""
        return self._proved_and_run(shipment, counts=True)

    def _proved_and_run(self, shipment: Shipment, counts: bool) -> Ran | str:
        if shipment.key in self._results:
            return replace(self._results[shipment.key], shipment=shipment)
        if not (proof := self._prover.prove(shipment)).holds:
            return proof.text
        if counts:
            self._tries.spend(whole=True)
        self._progress.step(f"whole model: {shipment.steps[-1].change if shipment.made else 'as it is'}")
        try:
            if (ran := self._runs.whole(shipment)) is None:
                return "it gives no valid model for this toolchain"
        except Refused as refusal:
            return f"it is refused by the backend: {refusal}"
        self._results[shipment.key] = ran
        return ran

    def _spare(self, state: State, remedy: Remedy, known: Sequence[Place], used: Sequence[Place]) -> None:
        """Make the remedy at as few of the places as will do."""

        def suffices(some: list[Place]) -> bool:
            ran = self._attempt(self._placed(state, remedy, [*known, *some])) if some else ""
            if isinstance(ran, str) or not ran.passes:
                return False
            self.found = ran
            return True

        self._tries.keep_back(0)
        with contextlib.suppress(BudgetSpent, OutOfTries):
            minimise([place for place in used if place not in known], one_by_one(suffices))

    def _prune(self) -> None:
        """A step is needed if the model fails without it, or has less on the accelerator. Raises BudgetSpent."""
        assert self.found is not None
        for step in self.found.shipment.steps:
            shipment = self._builder.build([one for one in self.found.shipment.steps if one is not step])
            ran = self._proved_and_run(shipment, counts=False) if shipment else ""
            if not isinstance(ran, str) and ran.passes and _is_as_good(ran, self.found):
                self.found = ran

    def _note(self, state: State, remedy: Remedy, result: str) -> None:
        done = [step.change for step in state.ran.shipment.steps]
        attempt = Attempt(_chain([*done, remedy.text]), result)
        if result and attempt not in self.tried:
            self.tried.append(attempt)


def _is_as_good(ran: Ran, found: Ran) -> bool:
    """Steps that merge or add nodes change the share a little, so the nodes on the CPU count too."""
    (mine, my_total), (theirs, their_total) = (
        one.outcome.observation.offloaded or (1, 1) for one in (ran, found)
    )
    return my_total - mine <= their_total - theirs or ran.share_offloaded >= found.share_offloaded


def _chain(changes: Iterable[str]) -> str:
    return ", then ".join(changes)
