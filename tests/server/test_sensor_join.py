import math
import tomllib

import pytest

import planetree_rt as pt
from planetree_rt.common.errors import InputError
from planetree_rt.osc.codec import encode_string
from planetree_rt.osc.selectors import Selector
from tests.support.server_requests import expect_error, write_model, write_tree


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("/a", [1, 2.5], [1, 2.5]),
        ("/a#head", ["head", 1, 2], [1, 2]),
        ("/a#head", ["neck", 1, 2], None),
        ("/a#head", [], None),
        ("/a#left hand#2[3, 1-2]", ["left hand", 2.0, 7, 8, 9, "tracked"], [9, 7, 8]),
        ("/a#0", [1, 5], None),
        ("/a[2]", ["name", 5], [5]),
    ],
)
def test_selector_returns_selected_numbers(text, arguments, expected):
    assert Selector.parse(text).select_numbers(arguments) == expected


@pytest.mark.parametrize("text", ["a", "/a#", "/a[]", "/a[0]", "/a[3-1]", "/a[1-5000]", "/a[1]x"])
def test_invalid_selector_is_rejected(text):
    with pytest.raises(InputError, match="invalid --join address"):
        Selector.parse(text)


def test_join_selects_messages_and_arguments_and_names_awaited_address(start_server, tmp_path):
    frames = [[0.0, 0, 0, 1, 2, 4, 1, 1]]  # left if x + 2y + 4z > 0
    server = start_server(
        write_tree(tmp_path, "body", frames),
        tmp_path / "show",
        "--join",
        "body=/joint#head[3,1], /joint#hand[2]",
    )
    client = server.create_client()
    client.send("/joint", "head", 0.0, 0.0, 0.0)
    server.wait_for_line(r"body: waiting for /joint#hand\[2\]$")
    for x, y, z in [(3, -1, 0), (1, -1, 0), (-3, 0, 1), (-5, 0, 1)]:
        client.send("/joint", "head", y, 99, x)
        client.send("/joint", "foot", 99, 99, 99)
        client.send("/joint", "hand", 99, z, "tracked")
        assert [reply.params[0] for reply in client.drain_replies("body")] == [
            pt.classify([x, y, z], frames)
        ]
    assert "selects argument 3" in expect_error(client, "/joint", "head", 1.0)
    assert tomllib.loads((tmp_path / "show" / "show.toml").read_text())["format"] == 2


def test_symbol_impulse_and_nil_arguments_are_accepted(start_server, tmp_path):
    client = start_server(write_model(tmp_path / "level.ptree"), tmp_path / "show").create_client()

    def call_with_tags(command_name, tags, expect, payload=b""):
        address = encode_string(f"/planetree/level/{command_name}")
        client.send_raw(address + encode_string(f",{tags}") + payload)
        return client.wait_for(expect)

    for _ in range(2):  # Python decodes the first message, and the kernel the second
        assert call_with_tags("in", "I", "out") == client.call("level/in", 1.0, expect="out")
        assert call_with_tags("in", "N", "out") == client.call("level/in", math.nan, expect="out")
    for tag in "IN":
        assert call_with_tags("status", tag, "info") == [1, 20, 1]
    assert call_with_tags("add", "SF", "added", encode_string("off")) == ["off", 1]
    assert "label is missing" in call_with_tags("record", "N", "error")[1]
