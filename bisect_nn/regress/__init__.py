"""`nnbisect regress`: run a suite of models on several toolchains, against a stored baseline."""
