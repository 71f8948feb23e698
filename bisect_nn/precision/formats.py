"""The number formats that a toolchain computes in."""

FLOAT32, FLOAT16, INT8 = PRECISIONS = "float32", "float16", "int8"

TOLERANCES = {FLOAT32: (1e-3, 1e-5), FLOAT16: (3e-2, 2e-3), INT8: (2e-1, 2e-2)}
"""The default rtol and atol for each precision."""

FLOAT16_MAX = 65504.0
