"""A tree as SuperCollider source that loads it into a buffer."""

import zlib
from collections.abc import Mapping
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.labels import Label, format_label
from planetree_rt.formats.delimited.printing import format_number_rows

_CHECKSUM_PREFIX = "// A plane tree, exported by planetree-rt. Checksum: "
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r", "\t": r"\t"})

# Only reachable nodes are listed, so the size does not grow with the depth. Literal arrays
# are used because sclang limits the number of other constants in a function.
_TEMPLATE = """\
// Boot the server and run this. Then, in a Synth, with `in` an array of {dimensions} signals:
//     PlaneTree.kr(~treebuf, in)
// ~treelabels[path] is the label of the path that it gives.
(
var nodes, filler, samples;
// Each node: its path, {dimensions} offsets, {dimensions} normals, left is a leaf, right is a leaf.
nodes = #[
{nodes}
];
~treelabels = Dictionary.newFrom(#[
{labels}
]);
filler = FloatArray.newClear({planes}).addAll(FloatArray[1, 1]);
~treedata = Array.fill({frames}, filler);
nodes.do {{ |node|
\t~treedata[node[0] - 1] = node.drop(1).collectAs({{ |x| x ? (0 / 0) }}, FloatArray)
}};
~treebuf = if(Server.default.serverRunning) {{
\tsamples = FloatArray.new({frames} * {channels});
\t~treedata.do {{ |frame| samples = samples.addAll(frame) }};
\tBuffer.loadCollection(Server.default, samples, {channels})
}} {{
\t"The server is not running, so ~treebuf is nil. Boot it and run this again.".warn;
\tnil
}};
(treebuf: ~treebuf, treedata: ~treedata, treelabels: ~treelabels)
)
"""


def prepend_checksum(source: str) -> str:
    """Add the first line by which `is_unmodified_export` detects a user's edits."""
    return f"{_CHECKSUM_PREFIX}{zlib.crc32(source.encode()):08x}\n{source}"


def is_unmodified_export(content: bytes) -> bool:
    text = content.decode(errors="replace").replace("\r\n", "\n")  # git may convert line ends
    return text == prepend_checksum(text.partition("\n")[2])


def quote_sclang_string(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def format_sclang_source(
    node_paths: NDArray[np.int64],
    node_frames: NDArray[np.float32],
    path_labels: Mapping[int, Label],
) -> str:
    """Return source that sets `~treedata`, `~treelabels` and `~treebuf`.

    `node_frames` (nodes, 2D+2) has the frame of each reachable node, in order of `node_paths`.
    """
    lines = chain.from_iterable(format_number_rows(node_frames, ", "))
    nodes = ",\n".join(f"\t[{path}, {line}]" for path, line in zip(node_paths, lines, strict=True))
    channel_count = node_frames.shape[1]
    source = _TEMPLATE.format(
        dimensions=channel_count // 2 - 1,
        planes=channel_count - 2,
        channels=channel_count,
        frames=node_paths[-1],
        nodes=nodes.replace("Infinity", "inf").replace("NaN", "nil"),  # NaN has no literal
        labels=",\n".join(
            f"\t{path}, {quote_sclang_string(format_label(label))}"
            for path, label in path_labels.items()
        ),
    )
    return prepend_checksum(source)
