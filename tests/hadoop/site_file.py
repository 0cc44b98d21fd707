"""Hadoop's XML files of settings."""

from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

Settings = dict[str, str]


def write_site_file(path: Path, settings: Settings) -> None:
    rows = "".join(
        f"  <property><name>{escape(key)}</name><value>{escape(value)}</value></property>\n"
        for key, value in settings.items()
    )
    path.write_text(f"<configuration>\n{rows}</configuration>\n")


def read_site_file(path: Path) -> Settings:
    return {row.findtext("name", ""): row.findtext("value", "") for row in ElementTree.parse(path).iter("property")}
