"""The manual's own commands, for tests to run as they stand."""

import re

from tests.rigs import needs


def commands(page, having):
    """The one `sh` block of the page with that text, for a shell that is root already."""
    text = (needs.ROOT / "docs" / page).read_text()
    (block,) = (b for b in re.findall(r"```sh\n(.*?)```", text, re.DOTALL) if having in b)
    return block.replace("sudo ", "")
