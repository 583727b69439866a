"""The hospital commands."""

from mammofed.common import terminal

app = terminal.commands()
