"""nnbisect beside Polygraphy, on planted faults and real crashes. docs/benchmark.md has the method."""
