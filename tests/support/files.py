"""Small trees, models and files for the tests of readers, writers and commands."""

import json
import tracemalloc
from contextlib import contextmanager, suppress

import numpy as np
from click.testing import CliRunner
from hypothesis import strategies as st

from planetree_rt import Examples, InputError, PlaneTree
from planetree_rt.cli.main import main
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.core.report import Report

EDGE_CASE_LABELS = [
    'say "hi"', "back\\slash\\", "a/b", "line\nend", "cr\r\nlf", "tab\there", "é硅🥁", "=1+1", "+x",
    "-x", "@x", "'=1", "'tis", " padded ", "a,b;c|d", "*/ ); 0.exit; //", "{0}", "\x1b[2J", "007",
    "2.0", "-1", "e\N{COMBINING ACUTE ACCENT}", "x" * 255,
]  # fmt: skip
MAX_FUZZ_MEMORY_BYTES = 32 * 2**20
CLASS_OUTPUT = """<wekimini.osc.OSCClassificationOutput><name>{}</name><numClasses>{}</numClasses>
<isSendingDistribution>true</isSendingDistribution></wekimini.osc.OSCClassificationOutput>"""
NUMERIC_OUTPUT = "<wekimini.osc.OSCNumericOutput><name>{}</name></wekimini.osc.OSCNumericOutput>"
GESTURE_OUTPUT = """<wekimini.osc.OSCDtwOutput><name>output</name><numGestures>2</numGestures>
<gestureNames><string>up</string><string>down</string></gestureNames><gestureOscMessages>
<string>/up</string><string>/down</string></gestureOscMessages></wekimini.osc.OSCDtwOutput>"""


def get_float_bits(values):
    return np.asarray(values, np.float32).view(np.uint32).tolist()


def write_file(path, content):
    """Write text, bytes, or any other value as JSON, and return `path`."""
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def run_cli(*arguments, status=0):
    """Run a command in this process, which avoids importing numba again, and check its status."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def make_chain_tree(depth, dimensions=1):
    """Return a tree in which only left branches continue, so it has 2^(depth - 1) frames."""
    children = [[node + 1, -1] for node in range(depth - 1)] + [[-1, -1]]
    return PlaneTree.from_nodes(np.ones((depth, 2 * dimensions)), children)[0]


def make_random_float_tree(depth, dimensions):
    """Return a full tree of random bit patterns and edge cases of float formatting."""
    shape = (2**depth - 1, 2 * dimensions + 2)
    frames = np.random.default_rng(0).integers(0, 2**32, shape, np.uint32).view(np.float32)
    frames[np.isnan(frames)] = 0
    frames[:4, :2] = [[np.inf, -np.inf], [-0.0, 7.038531e-26], [1e-45, 3.4028235e38], [3e9, 16]]
    frames[:, -2:] = 0
    frames[len(frames) // 2 :, -2:] = 1
    return PlaneTree(frames)


def make_complete_model():
    """Return a model that sets every stored field: the source of the version-1.ptree fixture."""
    points = np.array([[0.1, 1], [0.9, 2], [0.8, -3]], np.float32)
    examples = Examples(
        points,
        np.array([0, 2, 2]),
        ("kick", 7, "snäre"),
        takes=np.array([0, 1, 1], np.int32),
        names=np.array(["line 2", "line 3", "id é"]),
        windows=np.stack([points, 2 * points], axis=1),
        columns=("x", "y"),
        recipe={"kind": "vectors", "source": "table"},
    )
    return ClassifierModel.from_nodes(
        [[0.5, 0, 1, 0], [0, 0, 0, 1]],
        [[1, ~0], [~2, ~1]],
        examples,
        leaf_trust=np.array([1, 0.5, 0.25], np.float32),
        report=Report(0.75, 0.5, 3, [[1, 0, 0], [0, 0, 0], [1, 0, 1]], [[2, 0]], True, 0.379),
        notes={"learner": "fixture", "seed": 0, "taught_live": True, "revision": 3},
    )


def write_wekinator_project(directory, rows, outputs=None):
    """Write a project with the inputs tilt and roll. `rows` are `round,tilt,roll,outputs...`."""
    outputs = outputs or [CLASS_OUTPUT.format("pose", 4)]
    (directory / "current").mkdir(parents=True)
    write_file(directory / "any.wekproj", "<P><oscReceivePort>7000</oscReceivePort></P>")
    write_file(
        directory / "inputConfig.xml",
        "<G><oscMessage>/in</oscMessage><numInputs>2</numInputs>"
        "<inputNames><string>tilt</string><string>roll</string></inputNames></G>",
    )
    write_file(
        directory / "outputConfig.xml",
        "<G><oscMessage>/out</oscMessage><hostName>localhost</hostName>"
        f"<outputPort>7001</outputPort><outputs>{''.join(outputs)}</outputs></G>",
    )
    names = ["ID", "Time", "'Training round'", "tilt", "roll", *["renamed"] * len(outputs)]
    lines = ["@relation dataset", *(f"@attribute {name} numeric" for name in names), "@data"]
    lines += [f"{row_id},'2024/03/09 20:15:02:040',{row}" for row_id, row in enumerate(rows, 1)]
    write_file(directory / "current" / "currentData.arff", "\n".join(lines))
    return directory


def write_wekinator_model(directory, output_index, input_names, other_xml=""):
    """Write an output's model file, with its connected inputs, and return its path."""
    names = "".join(f"<string>{name}</string>" for name in input_names)
    xml = f"<Path><inputNames>{names}</inputNames>{other_xml}</Path>".encode()
    path = directory / "current" / "models" / f"model{output_index}.xml"
    path.parent.mkdir(exist_ok=True)
    return write_file(path, b"\xac\xed\x00\x05t" + len(xml).to_bytes(2) + xml + b"sr\x00\xff")


def write_wekinator_gestures(directory, recordings):
    """Write a project with the gestures up and down. `recordings` are (gesture, frames (n, 2))."""
    write_wekinator_project(directory, [], [GESTURE_OUTPUT])
    (directory / "current" / "currentData.arff").unlink()
    lines = [
        f"2,{gesture},{''.join(f'{value},' for value in np.ravel(frames))}"
        for gesture, frames in recordings
    ]
    write_file(directory / "current" / "currentData.csv", "\n".join(["# comment", *lines]))
    return directory


@st.composite
def corrupt_bytes(draw, original, fragments=()):
    """Draw `original` with a few ranges deleted, overwritten or replaced by one of `fragments`."""
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        replacement = draw(st.binary(max_size=4) | st.sampled_from([b"", *fragments]))
        data[start : start + draw(st.sampled_from([len(replacement), 0, 1, 9, 300]))] = replacement
    return bytes(data)


def build_json_strategy(*strings):
    leaves = (
        st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", *strings])
    )
    return st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=4)
            | st.dictionaries(st.sampled_from(["a", *strings]), inner, max_size=4)
        ),
        max_leaves=8,
    )


@st.composite
def mutate_json(draw, document, *strings):
    """Draw `document` with one value, at any depth, deleted or replaced by arbitrary JSON."""
    keys = list(range(len(document)) if isinstance(document, list) else document)
    copy, key = document.copy(), draw(st.sampled_from(keys))
    if isinstance(copy[key], list | dict) and copy[key] and draw(st.integers(0, 3)):
        copy[key] = draw(mutate_json(copy[key], *strings))
    elif draw(st.integers(0, 5)):
        copy[key] = draw(build_json_strategy(*strings))
    else:
        del copy[key]
    return copy


@contextmanager
def expect_success_or_input_error():
    """Check that the block raises nothing but InputError and stays within the memory limit."""
    tracemalloc.start()
    try:
        with suppress(InputError):
            yield
        assert tracemalloc.get_traced_memory()[1] < MAX_FUZZ_MEMORY_BYTES
    finally:
        tracemalloc.stop()
