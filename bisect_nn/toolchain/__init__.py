"""nnbisect's side of the sandbox wall: which toolchain, with what options, and one run of it."""
