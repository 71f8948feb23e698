"""run_opencv.py MODEL [INPUTS OUTPUTS]    imports a model into OpenCV's dnn module, and runs it if given inputs"""

import sys

import cv2
import numpy as np

net = cv2.dnn.readNetFromONNX(sys.argv[1])
if sys.argv[2:]:
    for name, array in np.load(sys.argv[2]).items():
        # OpenCV would take the last axis of a plain array for channels.
        net.setInput(cv2.Mat(array, wrap_channels=False) if array.ndim else array, name)
    outputs = net.getUnconnectedOutLayersNames()
    np.savez(sys.argv[3], **dict(zip(outputs, net.forward(outputs), strict=True)))
