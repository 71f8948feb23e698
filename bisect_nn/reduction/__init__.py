"""The main job, from a model file to a bundle: baseline, search, scrub, final check."""
