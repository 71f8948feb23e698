"""`nnbisect versions`: find the first release of a toolchain that fails on a model."""
