"""Stand-ins for Qualcomm's SDKs: `install_sdk(folder, "2.25")` in `layout.py` lays one out.

They take only the documented flags of their release, check names, file sizes and their environment, print the
documented lines, and compute real results with onnxruntime. The faults in `faults.py` are this project's own
models of two forum reports, not the vendor's code.
"""
