"""Arbitrary commands, selectors and stored files get a result or an error with its cause."""

import sqlite3
from contextlib import closing, suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from planetree_rt.cli.show_listing import format_show_listing
from planetree_rt.osc.selectors import Selector
from planetree_rt.server.config import read_settings
from tests.support.files import corrupt_bytes, expect_success_or_input_error, write_file
from tests.support.server_requests import expect_error
from tests.support.shared import REPOSITORY_ROOT

FIXTURES = REPOSITORY_ROOT / "tests" / "fixtures"
ARGUMENTS = st.lists(
    st.sampled_from([0, 1, 2, -1, 2**31 - 1, 0.5, 1e38, float("nan"), float("inf")])
    | st.sampled_from(["a", "b", "", "auto", "phrases", "x" * 300, b"blob", True, None]),
    max_size=4,
)


def list_choices(error_text):
    """Return the names after the last colon of an error message."""
    return error_text.rpartition(": ")[2].rstrip(".").split(", ")


def test_server_survives_arbitrary_commands(start_server, wekinator, tmp_path):
    wekinator.connect(start_server, tmp_path / "show")
    commands = list_choices(expect_error(wekinator, "m/?"))
    controls = list_choices(expect_error(wekinator, "/wekinator/control/?"))
    # These name a port, to which the server would send.
    commands = [name for name in commands if name not in ("subscribe", "listen")]
    addresses = [f"{model}/{name}" for model in ("m", "outputs-1") for name in commands]
    addresses += ["/wek/inputs", "m/in"] * 8 + [f"/wekinator/control/{name}" for name in controls]

    @settings(max_examples=600)
    @given(st.sampled_from(addresses), ARGUMENTS)
    def check_replies(address, arguments):
        wekinator.send(address, *arguments)
        assert "planetree failed" not in str(
            [reply.params for reply in wekinator.receive_until_pong()]
        )

    check_replies()
    assert wekinator.server.create_client().call("new/add", "a", 0.5, expect="added") == ["a", 1]
    assert not [line for line in wekinator.server.output_lines if "planetree failed" in line]


@given(st.text("/#[]-,a019 ", max_size=14), ARGUMENTS)
def test_fuzzed_selector_is_refused_or_usable(text, arguments):
    arguments = [each for each in arguments if isinstance(each, str | int | float)]
    with expect_success_or_input_error():
        numbers = Selector.parse(f"/{text}").select_numbers(arguments)
        assert numbers is None or 0 < len(numbers) <= 14 * len(arguments)


@given(
    corrupt_bytes((FIXTURES / "show-v2.toml").read_bytes(), [b"nan", b"[]", b"{}", b"-", b"9e99"])
)
def test_fuzzed_settings_are_refused_or_read(tmp_path, content):
    with expect_success_or_input_error():
        assert 0 <= read_settings(write_file(tmp_path / "show.toml", content)).min_confidence <= 1


@given(st.data())
def test_store_with_an_altered_value_is_listed_or_reported(tmp_path, data):
    name = data.draw(st.sampled_from(["hand", "kit", "swipe", "synth"]))
    content = (FIXTURES / "show-v2" / f"{name}.takes").read_bytes()
    with closing(sqlite3.connect(write_file(tmp_path / "m.takes", content))) as database, database:
        table = data.draw(st.sampled_from(["facts", "layouts", "classes", "takes", "examples"]))
        _, *columns = (row[1] for row in database.execute(f"PRAGMA table_info({table})"))
        sql = f"UPDATE OR IGNORE {table} SET {data.draw(st.sampled_from(columns))} = ?"
        with suppress(sqlite3.IntegrityError):
            database.execute(sql, [data.draw(st.sampled_from([-1, 2**62, "", "[]", "{}", b"\0"]))])
    assert format_show_listing(tmp_path)[0].startswith("m: ")
