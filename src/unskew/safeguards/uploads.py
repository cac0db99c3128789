"""What may be sent to a store outside the workspace: figures always, ids and rows on request."""

import logging
import os
import re
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

logger = logging.getLogger(__name__)

CONSENT = "UNSKEW_UPLOAD_ROWS"

# A password may hold a slash or an @. Digits and a slash after the colon are a port.
_USER_INFO = re.compile(r'(?<=\w)(:/+)(?:[^\s<>"/:]*:(?!\d+/)[^\s<>"]*|[^\s<>"/]+)@')
# A signed address has its token in the query. A glob's ? has no = after it.
_QUERY = re.compile(r'(?<=\w)(:/[^\s<>"?]+)\?[^\s<>"=]+=[^\s<>"\\]*')


class Uploads:
    """Ask before sending anything that holds ids or rows. Only the first refusal is shown."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._told = False

    def allows_rows(self, destination: str) -> bool:
        """`destination` is the path or address at which the bytes would lie."""
        if _lies_in(self._workspace, destination):
            return True
        if os.environ.get(CONSENT, "").lower() in ("1", "true", "yes"):
            return True
        if not self._told:
            logger.warning(
                "Models that hold your ids or rows, and error messages that may quote them, stay "
                "in the workspace. They are not sent to %s. To send them too, set %s=1.",
                without_credentials(destination),
                CONSENT,
            )
        self._told = True
        return False


def without_credentials(text: str) -> str:
    """Mask the user, password and query of every address in `text`."""
    text = _QUERY.sub(r"\1?***", text)
    return _USER_INFO.sub(r"\1***@", text)


def _lies_in(workspace: Path, destination: str) -> bool:
    address = urlparse(destination)
    if address.scheme == "file" and address.netloc in ("", "localhost"):
        path = Path(url2pathname(address.path))
    else:
        path = Path(destination)
    # No address is an absolute path, and neither is a name such as `databricks`.
    return path.is_absolute() and path.resolve().is_relative_to(workspace.resolve())
