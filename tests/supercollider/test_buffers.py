"""The PlaneTree UGen with buffers that are loaded, replaced and freed while it runs."""

import numpy as np
import pytest
import soundfile

import planetree_rt as pt
from planetree_rt.core.models.bare_tree import BareTreeModel
from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.server.storage.scsynth_buffers import write_buffers
from tests.support.supercollider import quote_path
from tests.support.trees import make_random_frames, sample_edge_case_points

needs_scsynth = pytest.mark.needs("sclang", "scsynth", "jackd")


def test_stamp_preserves_paths_and_leaf_flags_are_class_numbers(tmp_path):
    rng = np.random.default_rng(0)
    tree = pt.PlaneTree(frames := make_random_frames(rng, 9, 5, early_leaves=0.2))
    points = sample_edge_case_points(rng, frames, 999)
    examples = pt.Examples.from_labels(np.eye(9), np.arange(9))
    stamps = set()
    for _ in range(2):
        classes = rng.integers(9, size=len(tree.leaf_paths), dtype=np.int32)
        buffer_path, dimensions = write_buffers(ClassifierModel(tree, classes, examples), tmp_path)
        buffer = soundfile.read(buffer_path, dtype="float32")[0]
        stamps.add(stamp := buffer[0, dimensions])
        paths = pt.PlaneTree(buffer).classify(np.insert(points, dimensions, stamp, axis=1))
        assert np.array_equal(paths, tree.classify(points))
        assert np.array_equal(
            buffer[paths // 2 - 1, paths % 2 - 2], classes[tree.find_leaves(points)] + 1
        )
    assert len(stamps) == 2


@needs_scsynth
def test_local_kr_supports_at_most_510_dimensions(booted_sclang, start_server, tmp_path):
    with pytest.raises(pt.InputError, match="limit of 510"):
        write_buffers(BareTreeModel(pt.PlaneTree(np.ones((1, 2 * 511 + 2)))), tmp_path)
    pt.PlaneTree(np.ones((1, 2 * 510 + 2))).write(tmp_path / "wide.npy")
    booted_sclang.use_server(start_server(tmp_path / "wide.npy").port)
    booted_sclang.run(r"""
        p = PlaneTreeRT(\wide);
        b = Bus.control(s, 3);
        { var in = \x.kr(2) ! 510; Out.kr(b, p.localKr(in) ++ p.kr(in)) }.play;
        ~waitForBus.(b, [2, 0, 2])""")


@needs_scsynth
def test_kr_holds_path_before_buffer_is_loaded_and_after_it_is_freed(
    booted_sclang, split_tree, tmp_path
):
    pt.PlaneTree.read(split_tree).write(tmp_path / "split.wav")
    booted_sclang.run(f"~file = {quote_path(tmp_path / 'split.wav')}")
    booted_sclang.run(r"""
        var tree = Buffer(s), bus = Bus.control(s, 2), synth;
        synth = { |x = 0.9| Out.kr(bus, [PlaneTreeRT.kr(tree, x), x]) }.play(args: [x: 1]);
        ~waitForBus.(bus, [-1e9, 1]);
        synth.set(\x, 2);
        s.sendMsg('/b_allocRead', tree.bufnum, ~file);
        ~waitForBus.(bus, [2, 2]);
        tree.free;
        s.sync;
        synth.set(\x, 0);
        ~waitForBus.(bus, [2, 0]);
        { PlaneTreeRT.kr(LocalBuf(1, 5), [1]) }.play""")
    booted_sclang.wait_for("expected 4 channels; treebuf has: 5")
    assert booted_sclang.output.count("treebuf has") == 1


@needs_scsynth
def test_local_kr_handles_missing_model_and_dimension_mismatch(
    booted_sclang, start_server, tmp_path
):
    booted_sclang.use_server(start_server(tmp_path / "show").port)
    booted_sclang.run(r"""
        p = PlaneTreeRT(\hand);
        b = Bus.control(s, 3);
        x = { |x = 1| Out.kr(b, [p.localKr(x)[1]] ++ p.localKr([x, x])) }.play;
        ~waitForBus.(b, [0, -1e9, 0]);
        5.do { |i| p.add(\low, i / 100); p.add(\high, 1 + (i / 100)) };
        p.train;
        ~waitForBus.(b, [2, -1e9, 0]);
        s.sendMsg('/b_free', s.options.numBuffers - 1);  // the model's buffer
        s.sync;
        x.set(\x, 0);
        ~waitForBus.(b, [1, -1e9, 0])""")
    booted_sclang.wait_for("localKr received 2 inputs; the model expects 1")
    assert booted_sclang.output.count("localKr received") == 1


@needs_scsynth
def test_200_tree_swaps_cause_no_crash_or_misclassification(booted_sclang, start_server, tmp_path):
    """Adding and removing other classes changes three fixed classes' paths, not their numbers."""
    booted_sclang.use_server(start_server(tmp_path / "show").port)
    booted_sclang.run(r"""
        thisThread.randSeed = 1;
        p = PlaneTreeRT(\swap).verbose_(false).load;
        ~centres = [[0, 0], [4, 0], [0, 4]];
        ~addExamples = { |label, centre| 6.do { p.add(label, centre + ({ 0.1.rand2 } ! 2)) } };
        ~swapTree = {
            var previousRevision = p.loadedRevision;
            p.train;
            ~waitUntil.({ p.loadedRevision != previousRevision })
        };
        ~centres.do { |centre, i| ~addExamples.(i, centre) };
        ~swapTree.();
        b = Bus.control(s, 3);
        {
            var classIndex = Stepper.kr(Impulse.kr(200), 0, 0, 2);
            var cyclingPoint = ~centres.flop.collect(Select.kr(classIndex, _));
            var fixedResult = p.localKr(~centres[0]);
            var errors = [
                fixedResult[1] - 1,
                p.localKr(cyclingPoint)[1] - (classIndex + 1),
                p.localKr(~centres[2], 1 - LFPulse.kr(3, 0.5, 0.4) + Impulse.kr(0))[1] - 3,
            ];
            Out.kr(b, [fixedResult[0], Integrator.kr(errors.abs.sum), Integrator.kr(DC.kr(1))])
        }.play;
        ~waitUntil.({ ~readBus.(b)[2] > 0 })""")
    swap_results = booted_sclang.evaluate(
        r"""
        thisThread.randSeed = 2;
        200.collect { |iteration|
            var label = 10 + (iteration % 4), serverPath;
            if(iteration % 8 >= 4) { p.forget(label) } {
                ~addExamples.(label, Polar(rrand(7.0, 12), 2pi.rand).asPoint.asArray + 1)
            };
            ~swapTree.();
            p.classify(~centres[0], { |path| serverPath = path });
            ~waitUntil.({ serverPath.notNil });
            [serverPath] ++ ~readBus.(b)
        }""",
        timeout=250,
    )
    server_paths, local_paths, error_sums, block_counts = np.transpose(swap_results)
    assert np.array_equal(local_paths, server_paths)
    assert np.count_nonzero(np.diff(server_paths)) > 20
    assert error_sums[-1] == 0 and block_counts[-1] > block_counts[0]
