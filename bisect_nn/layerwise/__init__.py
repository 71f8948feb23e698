"""`nnbisect accuracy`: which layers lose a model's accuracy, and the fewest to put in higher precision."""
