import numpy as np
import pytest
import soundfile

from planetree_rt import PlaneTree
from tests.support.files import (
    EDGE_CASE_LABELS,
    get_float_bits,
    make_chain_tree,
    make_random_float_tree,
)
from tests.support.supercollider import quote_path, start_jack, start_sclang, start_scsynth

pytestmark = pytest.mark.needs("sclang", "scsynth", "jackd")


@pytest.fixture(scope="module")
def lang():
    with start_jack() as jack, start_scsynth(jack) as port, start_sclang(port, include=()) as lang:
        yield lang


def load_tree(lang, directory, tree, labels=None):
    tree.write(directory / "tree.scd", labels)
    lang.run(f"~treebuf = nil; {quote_path(directory / 'tree.scd')}.load; s.sync")


def read_server_buffer(lang, directory):
    lang.run(f'~treebuf.write({quote_path(directory / "back.wav")}, "wav", "float"); s.sync')
    return soundfile.read(directory / "back.wav", dtype="float32")[0]


@pytest.mark.parametrize(
    "tree",
    [make_random_float_tree(12, 13), make_random_float_tree(3, 511), make_chain_tree(18)],
    ids=["many nodes", "widest", "deep and ragged"],
)
def test_floats_reach_scsynth_bit_for_bit(lang, tmp_path, tree):
    load_tree(lang, tmp_path, tree)
    assert get_float_bits(read_server_buffer(lang, tmp_path)) == get_float_bits(tree.frames)
    assert lang.evaluate("~treelabels.size") == len(tree.leaf_paths)


def test_nan_reaches_scsynth(lang, tmp_path):
    load_tree(lang, tmp_path, PlaneTree([[np.nan, 2, 1, 1]]))
    np.testing.assert_array_equal(read_server_buffer(lang, tmp_path), [[np.nan, 2, 1, 1]])


def test_labels_are_escaped(lang, tmp_path):
    tree = make_random_float_tree(5, 1)
    labels = dict(zip(tree.leaf_paths.tolist(), [*EDGE_CASE_LABELS, "\x1a\x0c", 3], strict=False))
    load_tree(lang, tmp_path, tree, labels)
    label_bytes = lang.evaluate(
        f"{list(labels)}.collect {{ |path| ~treelabels[path].ascii.collect(_ & 255) }}"
    )
    assert [bytes(encoded).decode() for encoded in label_bytes] == list(map(str, labels.values()))


def test_stock_ugen_path_indexes_labels(lang, tmp_path):
    tree = PlaneTree([[0.5, 0, 1, 0, 0, 1], [0, 0.5, 0, 1, 1, 1]])
    load_tree(lang, tmp_path, tree, {3: "kick", 4: "snare", 5: "hat"})
    result = lang.evaluate("""
        var bus = Bus.control(s), path = 0;
        { Out.kr(bus, PlaneTree.kr(~treebuf, DC.kr([0.9, 0.1]))) }.play;
        ~waitUntil.({ bus.get { |value| path = value }; path > 0 });
        s.freeAll; s.sync;
        [path, ~treelabels[path]]""")
    assert result == [5, "hat"]


def test_source_warns_and_sets_frames_without_server(tmp_path):
    PlaneTree([[0.5, 2, 1, 1]]).write(tmp_path / "tree.scd")
    with start_sclang(include=()) as lang:
        assert "Boot it" in lang.run(f"x = {quote_path(tmp_path / 'tree.scd')}.load")
        assert lang.evaluate("[x.treebuf, x.treedata]") == [None, [[0.5, 2, 1, 1]]]
