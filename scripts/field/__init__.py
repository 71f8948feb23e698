"""The field benchmark: real failures of real toolchains, each with a judge of its own. See docs/benchmark.md."""
