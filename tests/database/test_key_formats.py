"""Our verdict on a keyfile is the real mongod's."""

import pytest

from psmdb_reconciler.model.errors import ConfigError
from psmdb_reconciler.psmdb.keys import keyfile_fault
from psmdb_reconciler.sandbox.processes import free_port, listens, running
from tests.support.programs import program

KEYFILES = {
    "as openssl writes it": (b"A" * 64 + b"\n") * 15,
    "a list": b"- firstkey\n- secondkey\n",
    "with CRLF": b"abcdef\r\nabcdef\r\n",
    "too short": b"abcde",
    "too long": b"A" * 1025,
    "not base64": b"example key!",
    "a mapping": b"key: abcdefgh",
    "empty": b"",
}


@pytest.mark.parametrize("case", KEYFILES)
def test_a_keyfile_is_faulted_only_if_mongod_refuses_it(tmp_path, case):
    (keyfile := tmp_path / "keyfile").write_bytes(KEYFILES[case])
    keyfile.chmod(0o400)
    command = [program("mongod"), f"--dbpath={tmp_path}", f"--port={(port := free_port())}", f"--keyFile={keyfile}"]
    with running([*command, "--bind_ip=127.0.0.1", "--nounixsocket"], tmp_path / "log") as mongod:
        try:
            mongod.wait_until(lambda: listens(port))
            refused = False
        except ConfigError:
            refused = True
    assert bool(keyfile_fault(KEYFILES[case])) == refused
