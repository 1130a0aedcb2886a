"""What a new user runs after installing the two wheels: MODEL INPUT.npy OUTPUT.npy."""

import sys

import numpy as np

import opserve

session = opserve.InferenceSession(sys.argv[1])
outputs = session.run(None, {session.get_inputs()[0].name: np.load(sys.argv[2])})
np.save(sys.argv[3], outputs[0])
