"""Every link within the repository leads somewhere."""

import os
import re

import pytest

from pages import PAGES, ROOT, prose, sections


@pytest.mark.parametrize("page", PAGES)
def test_the_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#[^)]*)?\)", prose(page)):
        target = os.path.normpath(os.path.join(os.path.dirname(page), path)) if path else page
        assert (ROOT / target).exists(), path
        assert not anchor or target + anchor in sections(target), path + anchor
