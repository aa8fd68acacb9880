"""A regression tree as SuperCollider source that evaluates it in sclang, with no server."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from planetree_rt.formats.delimited.printing import format_number_rows
from planetree_rt.formats.sclang import prepend_checksum, quote_sclang_string

Floats = NDArray[np.float32]

# The arithmetic is that of core/blending.py, in float64.
_TEMPLATE = """\
// Run this. Then ~treevalues.(input) maps an array of {dimensions} numbers to an array of
// {output_count}, whose names are in ~treeoutputs. No server is needed.
(
var planes, children, inputBounds, centre, weights, outputBounds, evaluate;
planes = #{planes};
children = #{children};
inputBounds = #{input_bounds};
centre = #{centre}.first;
weights = #{weights};
outputBounds = #{output_bounds};
planes = planes.collect(_.clump({dimensions}));
weights = weights.collect {{ |row| row.clump({output_count}) }};
evaluate = {{ |node, point|
\tvar leftFraction, values = 0;
\tif(node < 0) {{
\t\tvalues = (weights[-1 - node] * (point - centre).add(1)).sum
\t}} {{
\t\tleftFraction = (0.5 + ((point - planes[node][0]) * planes[node][1]).sum).clip(0, 1);
\t\tif(leftFraction > 0) {{ values = evaluate.(children[node][0], point) * leftFraction }};
\t\tif(leftFraction < 1) {{
\t\t\tvalues = values + (evaluate.(children[node][1], point) * (1 - leftFraction))
\t\t}}
\t}};
\tvalues
}};
~treeoutputs = #[{names}];
~treevalues = {{ |input|
\tinput = input.asArray.as(Array).asFloat;
\tif(input.size != {dimensions}) {{
\t\tError("input has % numbers; expected {dimensions}".format(input.size)).throw
\t}};
\tinput = input.max(inputBounds[0]).min(inputBounds[1]);
\tevaluate.(0, input).max(outputBounds[0]).min(outputBounds[1])
}}
)
"""


def format_regression_source(
    planes: Floats,
    children: NDArray[np.int32],
    input_bounds: Floats,
    centre: Floats,
    weights: Floats,
    output_bounds: Floats,
    output_names: Sequence[str],
) -> str:
    """Return source that sets `~treevalues` and `~treeoutputs`. Its value is `~treevalues`."""
    source = _TEMPLATE.format(
        dimensions=len(centre),
        output_count=len(output_names),
        planes=_format_rows(planes),
        children=children.tolist(),
        input_bounds=_format_rows(input_bounds),
        centre=_format_rows(centre[None]),
        weights=_format_rows(weights.reshape(len(weights), -1)),
        output_bounds=_format_rows(output_bounds),
        names=", ".join(map(quote_sclang_string, output_names)),
    )
    return prepend_checksum(source)


def _format_rows(rows: Floats) -> str:
    lines = chain.from_iterable(format_number_rows(rows, ", "))
    return "[\n" + ",\n".join(f"\t[{line}]" for line in lines) + "\n]"
