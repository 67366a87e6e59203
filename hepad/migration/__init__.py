"""All code that opens the files of release 0.1.0, whose records have format version 1.

It works on JSON objects before they are validated, and imports nothing from the rest of hepad, so no change
to the statistics can alter a stored result.
"""

from typing import Any

JsonObject = dict[str, Any]
