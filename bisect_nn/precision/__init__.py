"""What a model would give on the CPU at a toolchain's precision, and so whose fault its wrong numbers are."""
