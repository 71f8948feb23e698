"""Limits on what is read. Each is well above real use, and is checked before memory is spent."""

MAX_NODES = 2_000_000
MAX_NESTING = 24
"""How deep If, Loop and Scan bodies may nest. protobuf itself stops at about 32."""
MAX_TENSOR_BYTES = 16 << 30
MAX_INPUT_BYTES = 4 << 30
"""The size of one input tensor, which unlike a weight is held in memory."""
MAX_ACTIVATION_BYTES = 4 << 30
"""The size of one tensor that the model computes. A cut may make it an input."""
MAX_TEXT_MODEL_BYTES = 512 << 20
MAX_BUNDLE_BYTES = 16 << 30
"""The size of a bundle once it is unpacked."""
