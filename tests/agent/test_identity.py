import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from covey_agent.identity import resolve_identity, stored_identity
from covey_core.errors import BadInput
from covey_core.link.join_token import JoinToken, with_port

TOKEN = JoinToken(("pi.local:8001",), b"a certificate", "0a1b", "the-secret")


def resolve(state, token=None, addresses=()):
    return resolve_identity(state, token, None, "host", addresses)


@given(st.integers(0, len(TOKEN.encode()) - 1))
def test_a_token_survives_line_breaks_but_not_a_cut(at):
    text = TOKEN.encode()
    assert JoinToken.decode(f" {text[:at]}\r\n{text[at:]}\n") == TOKEN
    with pytest.raises(BadInput, match="token"):
        JoinToken.decode(text[:at])


def test_the_identity_is_private_and_holds_no_join_secret(tmp_path):
    identity = resolve(tmp_path, TOKEN).save(tmp_path)
    assert stored_identity(tmp_path) == identity
    assert stat.S_IMODE((tmp_path / "agent.json").stat().st_mode) == 0o600
    assert TOKEN.secret not in (tmp_path / "agent.json").read_text() + repr(TOKEN)


def test_only_another_fleets_token_makes_a_new_identity(tmp_path):
    first = replace(resolve(tmp_path, TOKEN), joined=True).save(tmp_path)
    assert resolve(tmp_path) == resolve(tmp_path, TOKEN) == first
    later = resolve(tmp_path, replace(TOKEN, id="ffff", addresses=("new:1",)))
    assert (later.device, later.addresses) == (first.device, ("new:1",))
    assert resolve(tmp_path, replace(TOKEN, ca=b"another")).device != first.device
    assert resolve(tmp_path, addresses=["moved"]).addresses == ("moved:8001",)


@pytest.mark.parametrize(("text", "message"), [('{"format": 2}', "Upgrade"), ("{", "damaged")])
def test_unreadable_state_names_the_cause(tmp_path, text, message):
    (tmp_path / "agent.json").write_text(text)
    with pytest.raises(BadInput, match=message):
        resolve(tmp_path, TOKEN)


@pytest.mark.parametrize(
    ("given", "full"),
    [("pi", "pi:9"), ("pi:7", "pi:7"), ("::1", "[::1]:9"), ("[::1]:7", "[::1]:7")],
)
def test_an_address_gets_the_port_it_lacks(given, full):
    assert with_port(given, 9) == full
