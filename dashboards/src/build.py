"""Writes the dashboards as JSON into the directory named by the only argument."""

import sys
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

import group
import health
import ordering
import overview
import slo
import topic


def main(output_directory: Path) -> None:
    for builder in (
        overview.build_dashboard(),
        group.build_dashboard(),
        topic.build_dashboard(),
        ordering.build_dashboard(),
        slo.build_dashboard(),
        health.build_dashboard(),
    ):
        dashboard = builder.build()
        for number, panel in enumerate(dashboard.panels or [], start=1):
            panel.id_val = number
        text = JSONEncoder(sort_keys=True, indent=2).encode(dashboard)
        (output_directory / f"{dashboard.uid}.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
