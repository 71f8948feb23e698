"""The only owner of the run cache, the budget, repeats, parallelism and the best result so far."""

from bisect_nn.oracle.budget import Budget, BudgetSpent
from bisect_nn.oracle.oracle import Oracle, Verdict

__all__ = ["Budget", "BudgetSpent", "Oracle", "Verdict"]
