"""The output folder and the repro bundle in it."""
