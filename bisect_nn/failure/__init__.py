"""From a run's status, log and events to its outcome and signature."""

from bisect_nn.failure.classify import Classifier
from bisect_nn.failure.observation import Observation
from bisect_nn.failure.outcome import Kind, Outcome, Signature, Status
from bisect_nn.failure.rules import Rule, RuleKind

__all__ = ["Classifier", "Kind", "Observation", "Outcome", "Rule", "RuleKind", "Signature", "Status"]
