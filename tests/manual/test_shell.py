"""Each page's commands work as they are written, one after another."""

import re

import pytest

import sandbox
from pages import blocks

# What the first block of a section takes for granted.
GIVEN = {
    "docs/cli.md#waiting-for-a-job": """
        for _ in 1 2; do tupled ack "$(tupled claim job.resize | jq -r .claim)" --result ok; done &""",
    "docs/cli.md#running-jobs": "tupled write job.resize w=640; cp /bin/cat resize.py",
    "docs/cluster.md#security": "certify one.example; tupled token add ops --file tokens --allow admin",
    "docs/http.md#entries-as-resources": """id=$(tupled write job w=640 | cut -d'"' -f4)""",
    "docs/links.md#links": "serve --memory --listen 127.0.0.2:8875 --allow-host office,hq; "
    "tupled write job {} --url tupled://office",
    "docs/links.md#forward": "tupled link remove office",
    "docs/links.md#the-boundary": """
        tupled link remove hq
        certify office
        tupled token add ops --file tokens --allow admin
        serve --memory
        serve --memory --listen 127.0.0.2:8875 --auth tokens --tls-cert cert.pem --tls-key key.pem""",
    "docs/operating.md#behind-a-proxy": "tupled token add ops --file tokens --allow admin",
    "docs/rdf.md#the-w3c-protocols": "echo '<urn:tea> <urn:price> 3 .' > catalogue.ttl",
    "docs/rooms.md#displays": "echo picture > plan.png",
    "docs/security.md#security": "certify queue.example; token=$(tupled token add mine --file tokens --allow admin)",
}
PLACEHOLDERS = {"e42": "$id", "tupled_…": "$token", "-n 100000": "-n 1000"}

# These build, or change the machine. scripts/check-installs tries the ways to install.
NOT_RUN = re.compile(r"\b(cargo|docker|npm|pip|systemctl) |\b(scripts|bench|examples|fuzz)/")


def runnable():
    for block in blocks("sh"):
        # The program under test is installed already.
        code = re.sub(r"^cargo install .* && ", "", block.code)
        if not NOT_RUN.search(code):
            yield block._replace(code=code)


@pytest.mark.parametrize("page", sorted({block.page for block in runnable()}))
def test_the_pages_commands_work(page, tmp_path):
    script, given = "", dict(GIVEN)
    for block in (block for block in runnable() if block.page == page):
        # A server goes to the background anyway, and is waited for.
        code = re.sub(r"^(tupled serve .*) &$", r"\1", block.code, flags=re.MULTILINE)
        for placeholder, value in PLACEHOLDERS.items():
            code = code.replace(placeholder, value)
        script += f"{given.pop(block.section, '')}\n{code}"
    sandbox.run(script, tmp_path)


def test_nothing_is_given_to_a_section_that_has_gone():
    assert GIVEN.keys() <= {block.section for block in runnable()}
