"""Generators of the models in sample_models/, and the pieces they are made from."""
