"""The PlaneTreeRT client in sclang, against a `planetree serve` process."""

import tomllib

import pytest

from tests.support.server import OscClient

pytestmark = pytest.mark.needs("sclang")

CLASSIFY_FUNCTION_CODE = """~classify = { |point|
    var result;
    p.classify(point, { |...fields| result = fields });
    ~waitUntil.({ result.notNil });
    result
}"""


def test_replies_match_requests_and_on_result_receives_all_results(lang, start_server, split_tree):
    server = start_server(split_tree)
    lang.use_server(server.port)
    paths = lang.evaluate(r"""
        var paths = nil ! 100;
        p = PlaneTreeRT(\split);
        p.onResult = { |path, label| ~results = ~results.add([path, label]) };
        ~waitUntil.({ p.connected });
        100.do { |i| p.classify(FloatArray[i % 2], { |path| paths[i] = path }) };
        ~waitUntil.({ ~results.size == 100 });
        paths""")
    assert paths == [3, 2] * 50
    server.create_client().send("split/in", 0.9)
    assert lang.evaluate("~waitUntil.({ ~results.size == 101 }); ~results.last") == [2, "2"]
    assert lang.evaluate("PlaneTreeRT(\\split) === p")


def test_teaching_commands_and_settings_reach_server(lang, start_server, tmp_path):
    lang.use_server((server := start_server(tmp_path / "show")).port)
    lang.run(CLASSIFY_FUNCTION_CODE)
    lang.run(r"""
        p = PlaneTreeRT(\hand);
        p.onTrained = { |revision| ~trained = revision };
        10.do { |i| p.add(\low, [i / 100, i % 3 / 50]); p.add("high up", [1 + (i / 100), 1]) };
        p.train;
        ~waitUntil.({ ~trained == 1 and: { p.labels.size == 2 } and: { p.examples == 20 } })""")
    assert lang.evaluate("[p.labels[1], p.labels[2], p.dimensions]") == ["low", "high up", 2]
    assert lang.evaluate("~classify.([1.05, 1])")[1::2] == ["high up", 2]
    steps = [("forget(\\low)", 10), ("undo", 20), ("remove(1)", 19), ("undo", 20)]
    for method_call, expected_count in steps:
        lang.run(f"p.{method_call}; ~waitUntil.({{ p.examples == {expected_count} }})")
    lang.run("p.redo; ~waitUntil.({ p.examples == 19 })")
    assert lang.evaluate("p.minConfidence(0.5); ~classify.([50, -50])")[1::2] == ["unknown", 0]
    lang.run("p.hold(0.25); p.changesOnly; p.forget(\\low); ~waitUntil.({ p.examples == 10 })")
    # Settings are saved in order, but independently of the examples.
    server.create_client().call("hand/min-confidence", 0.5, expect="done")
    settings = tomllib.loads((tmp_path / "show/show.toml").read_text())["models"]["hand"]
    assert settings == {"min_confidence": 0.5, "hold_ms": 250, "on_change": True}
    closed_gate_code = (
        "p.gate(false); p.classify([0, 0], { ~replied = true }); "
        "p.gate(1); ~classify.([1, 1]); ~replied"
    )
    assert lang.evaluate(closed_gate_code) is None


def test_command_errors_are_always_posted_and_input_errors_only_once(
    lang, start_server, split_tree
):
    lang.use_server(start_server(split_tree).port)
    lang.run("p = PlaneTreeRT(\\split); 50.do { p.classify([1, 2, 3]) }")
    for _ in range(2):
        start = len(lang.output)
        lang.run("p.hold(-1)")
        lang.wait_for(r"PlaneTreeRT\(split\): .*hold", start)
    assert lang.output.count("PlaneTreeRT(split)") == 3, lang.output
    for call, expected in [("record", "label must be"), ("classify([[1]])", "flat array")]:
        assert expected in lang.evaluate(f"try {{ PlaneTreeRT(\\split).{call} }} {{ |e| e.what }}")


def test_client_reconnects_after_cmd_period_and_server_restart(lang, start_server, split_tree):
    server = start_server(split_tree)
    lang.use_server(server.port)
    lang.run("p = PlaneTreeRT(\\split); p.onResult = { |path| ~path = path }")
    lang.run("~waitUntil.({ p.connected })")
    lang.send_code("CmdPeriod.run")
    server.kill()
    lang.wait_for("no reply from")
    assert not lang.evaluate("p.connected")
    start_server(split_tree, port=server.port)
    lang.run("~waitUntil.({ p.connected })")
    with OscClient(server.port) as other_client:
        other_client.send("split/in", 0.9)
    lang.run("~waitUntil.({ ~path == 2 })")
    assert lang.output.count("PlaneTreeRT(split)") == 2  # one disconnection and one reconnection
