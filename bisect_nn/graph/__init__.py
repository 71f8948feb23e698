"""Load, index, evaluate, cut, edit and save ONNX models.

The protobuf is edited directly. Graph libraries tidy models, and the crash is often in what gets tidied.
This file imports nothing, so that the reference worker starts without loading onnx.
"""
