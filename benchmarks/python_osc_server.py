"""The Python baseline for osc.py: python-osc's server and a numpy traversal. Prints its port."""

import sys

import numpy as np
from pythonosc.dispatcher import Dispatcher
from pythonosc.osc_server import BlockingOSCUDPServer

if __name__ == "__main__":
    frames = np.load(sys.argv[1])
    dimensions = frames.shape[1] // 2 - 1
    offsets, normals, leaf_flags = np.split(frames, [dimensions, 2 * dimensions], axis=1)

    def handle_input(_, *values):
        point, path, is_leaf = np.array(values, np.float32), 1, False
        while not is_leaf:
            side = int(not (point - offsets[path - 1]) @ normals[path - 1] > 0)
            path, is_leaf = 2 * path + side, leaf_flags[path - 1, side]
        return "/planetree/tree/out", path, str(path), 1.0

    dispatcher = Dispatcher()
    dispatcher.map("/planetree/tree/in", handle_input)
    server = BlockingOSCUDPServer(("127.0.0.1", 0), dispatcher)
    print(server.server_address[1], flush=True)
    server.serve_forever()
