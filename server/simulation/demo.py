"""The demo: three synthetic hospitals with different scanners."""

from dataclasses import replace
from pathlib import Path

from mammofed.client.phantoms.hospital import HOSPITALS, write_hospital
from mammofed.common.settings import load_settings
from mammofed.common.terminal import say
from mammofed.server.results import Result
from mammofed.server.simulation.simulate import simulate


def demo(data: Path) -> Result:
    say(f"Generating synthetic mammograms for {len(HOSPITALS)} hospitals in {data}.")
    folders = [write_hospital(hospital, data) for hospital in HOSPITALS]
    settings = load_settings(
        images={"whole_size": [352, 192]},
        split={"test": 0.5, "validation": 0.2},
        simulation={"compare": True},
    )
    return replace(simulate(folders, settings), synthetic=True)
