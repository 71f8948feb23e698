"""Failures that only the baseline shows: less offload, a mismatch that has grown, or a verdict that is lost."""

from dataclasses import replace

from bisect_nn.failure import Signature, Status
from bisect_nn.failure.kinds import MISMATCHES
from bisect_nn.regress.state.record import RunRecord

# The error of an output has at least doubled, and is no longer one that float32's rounding could make.
_CLEARLY_WORSE_DB, _NEGLIGIBLE_DB = 6.0, 60.0


def held_to(record: RunRecord, accepted: RunRecord | None) -> RunRecord:
    """The record, or a failure in its place if it has declined from the accepted one."""
    if accepted is None or record.fault or not accepted.decided:
        return record
    if record.failed and not record.alike(accepted, same_model=True):
        return record  # It is red as it is.
    declined = _less_offload(record, accepted) or _worse_mismatch(record, accepted) or _lost_verdict(record)
    return replace(declined, status=Status.FAIL, plain=record) if declined else record


def growth_of_mismatch(record: RunRecord, before: RunRecord) -> str:
    """How a mismatch has got clearly worse, if it has."""
    if not (record.signature and record.signature.kind in MISMATCHES):
        return ""
    for name, now in sorted(record.accuracy.items(), key=lambda item: item[1].sqnr_db):
        was = before.accuracy.get(name)
        if was and now.sqnr_db <= min(was.sqnr_db - _CLEARLY_WORSE_DB, _NEGLIGIBLE_DB):
            return f"the SQNR of output {name} fell from {was.sqnr_db:.1f} dB to {now.sqnr_db:.1f} dB"
    return ""


def with_best_measures(accepted: RunRecord, record: RunRecord) -> RunRecord:
    """A known failure is held to the best that it has been, so that a slow decline shows too."""
    accuracy = {
        name: max(now, accepted.accuracy.get(name, now), key=lambda one: one.sqnr_db)
        for name, now in record.accuracy.items()
    }
    measured = record if record.placement else accepted
    return replace(
        accepted,
        accuracy=accuracy or accepted.accuracy,
        offloaded=measured.offloaded,
        placement=measured.placement,
        as_given=measured.as_given,
    )


def _less_offload(record: RunRecord, accepted: RunRecord) -> RunRecord | None:
    for now, floor, subject in (
        (record.placement, accepted.placement, ""),
        (record.as_given, accepted.as_given, "for the file as given, with its dynamic shapes, "),
    ):
        if not (now and floor and (drop := now.drop_from(floor))):
            continue
        news = now.news_since(floor)
        why = ": ".join(filter(None, (news.refusal.op_type, news.reason))) if news else ""
        summary = subject + drop + (f"; {why}" if why else "")
        return replace(
            record, summary=summary, signature=Signature.of_fallback(news.refusal) if news else None
        )
    return None


def _worse_mismatch(record: RunRecord, accepted: RunRecord) -> RunRecord | None:
    growth = growth_of_mismatch(record, accepted)
    return replace(record, summary=f"{growth}; {record.summary}") if growth else None


def _lost_verdict(record: RunRecord) -> RunRecord | None:
    if record.decided:
        return None
    refused = record.placement.refused if record.placement and not record.placement.nodes else ()
    signature = Signature.of_fallback(refused[0].refusal) if refused else None
    return replace(record, summary=f"no verdict any more: {record.summary}", signature=signature)
