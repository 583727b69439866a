"""The `mammofed-site` command. Each subcommand imports what it needs, so that help is instant."""

from mammofed.client.cli import budget, check, hospital, predict, preview
from mammofed.common import terminal

app = terminal.commands("A hospital's side of mammofed. Research software, not a medical device.")
for group in (check, preview, hospital, budget, predict):
    app.add_typer(group.app)


def main() -> None:
    terminal.run(app)
