"""Import a model into OpenCV's dnn module, and run it on the CPU."""

from typing import Any

from driverkit import Job, Steps, Tensor, Undecided, importing, main, pip_advice


def locate(job: Job) -> None:
    # Several packages, and builds from source, provide this module.
    with importing("cv2", pip_advice("opencv-python-headless")):
        import cv2
    job.version("OpenCV " + cv2.__version__)


def run(job: Job, _: None) -> None:
    steps = Steps(job, "import cv2")
    steps.stage("import", "net = cv2.dnn.readNetFromONNX('model.onnx')")
    if not job.inputs:
        raise Undecided("not exercised: OpenCV does not run a model that has no input")
    steps.require("not net.empty()", "OpenCV made no network of the model")
    if job.options["fusion"] == "off" and int(steps["cv2"].__version__.split(".")[0]) >= 5:
        raise Undecided("fusion=off needs OpenCV 4: from 5.0, turning it off empties the network")
    for option, method in (("fusion", "enableFusion"), ("winograd", "enableWinograd")):
        if job.options[option] == "off":
            steps.run("net.{}(False)".format(method))
    if job.compile_only:
        return
    job.stage("run")
    steps.read_inputs()
    steps.run(
        "for name, array in zip(names, inputs):",
        "    # OpenCV would take the last axis of a plain array for channels.",
        "    net.setInput(cv2.Mat(array, wrap_channels=False) if array.ndim else array, name)",
    )
    # The importer folds a constant output away.
    names = [tensor.name for tensor in job.outputs]
    known = {*steps["net"].getLayerNames(), *steps["net"].getUnconnectedOutLayersNames()}
    kept = [name for name in names if name in known]
    if not kept:
        raise Undecided("not exercised: OpenCV has folded every output away")
    forward = "net.forward({})".format(kept)
    steps.infer(
        forward if kept == names else "list(map(dict(zip({}, {})).get, {}))".format(kept, forward, names),
        as_declared,
    )


def as_declared(tensor: Tensor, value: Any) -> Any:
    """Before 5.0, OpenCV has no tensor of a rank under 2."""
    is_padded = tensor.shape is not None and len(tensor.shape) < 2 and sorted(value.shape)[:-1] == [1]
    return value.reshape(-1) if is_padded else value


if __name__ == "__main__":
    main(locate, run)
