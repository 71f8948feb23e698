"""The accuracy benchmark: the least to widen, beside ranking layers by their own error."""
