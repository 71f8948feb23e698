"""Change a model or its options until the whole of it passes. `fix` and a reduction's workaround both use this.

A strategy proposes remedies for a failure, and a remedy is one or more steps. Steps make a shipment of the user's
model, which is proved on the reference and then run on the toolchain. None of it goes in a bundle.
"""
