"""`tupled import` of a file that has several graphs."""

from pathlib import Path

import tupled
from endpoint import Endpoint, add_token
from tupled.testing import Server


def test_nothing_is_imported_if_the_token_may_not_use_one_of_the_graphs(tmp_path: Path) -> None:
    tokens = tmp_path / "tokens"
    admin = add_token(tokens, "admin", "admin")
    bound = [add_token(tokens, f"bound-{right}", right, "--graph", "urn:shop:") for right in ("write", "admin")]
    # More than one batch holds, and then a graph that is shorter than they are.
    allowed = "".join(f"<urn:a> <urn:n> <urn:b> <urn:shop:{n}> .\n" for n in range(1001))
    (tmp_path / "good.nq").write_text("<urn:a> <urn:n> <urn:b> <urn:shop:1> .\n")
    (tmp_path / "bad.nq").write_text(allowed + "<urn:a> <urn:n> <urn:b> <urn:z> .\n")
    with Server("--auth", str(tokens)) as server, tupled.connect(server.url, token=admin) as space:
        for token in bound:
            for name, status, count in (("bad.nq", 5, 0), ("good.nq", 0, 1)):
                done = Endpoint(server, token=token).run("import", str(tmp_path / name), "--type", "offer")
                assert (done.returncode, space.count("offer")) == (status, count), done.stderr
            space.purge("offer")
