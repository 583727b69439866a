"""The preview commands."""

from mammofed.common import terminal

app = terminal.commands()
