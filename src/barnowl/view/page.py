"""Putting a page together as one document, which can reach nothing that its policy does not name."""

from __future__ import annotations

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from barnowl.io.report_file import SIGNATURE
from barnowl.version import __version__

MIXTURE = 0  # in place of a source's id, in the scripts too
_SHARED_SCRIPTS = ("common.js", "compass.js", "timeline.js")


def page(name: str, data: dict[str, Any], allowed: str) -> str:
    """The page of `<name>.html` and `<name>.js`.

    Users' text gets in only as `data`, which the scripts show only as text. `allowed` adds directives to a content
    security policy that otherwise admits just this style, this script and embedded images. The body is left open, as
    HTML allows, so more elements may follow.
    """
    style, script = _static("page.css"), "\n".join(map(_static, (*_SHARED_SCRIPTS, f"{name}.js")))
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
        f"style-src {_hash(style)}; script-src {_hash(script)}; {allowed}"
    )
    document = json.dumps(data | {"barnowl": __version__}, separators=(",", ":"), default=np.generic.item)
    return Template(_static("page.html")).substitute(
        signature=SIGNATURE,
        policy=policy,
        icon=base64_text(_static("owl.svg").encode()),
        style=style,
        body=_static(f"{name}.html"),
        data=document.replace("<", "\\u003c"),  # so that no text can end the element
        script=script,
    )


def base64_text(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _static(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64_text(hashlib.sha256(text.encode()).digest())}'"
