"""How each job checks itself."""

import sys


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        sys.exit(f"WRONG: {what}: {found!r:.500}, not {expected!r:.500}")
    print(f"right: {what}")
