"""The `mammofed` command. Each subcommand imports what it needs, so that help is instant."""

from mammofed.common import terminal
from mammofed.server.cli import coordinator, reference, simulation, sweep

app = terminal.commands(
    "Train mammogram models across hospitals. Research software, not a medical device."
)
for group in (simulation, sweep, reference, coordinator):
    app.add_typer(group.app)


def main() -> None:
    terminal.run(app)
