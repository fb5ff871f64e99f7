"""Print docs/commands.md from the commands' own help. Run it with `make docs`."""

from typer.main import get_command

from semsearch.cli import app


def reference() -> str:
    group = get_command(app)
    root = group.context_class(group, info_name="semsearch", terminal_width=100)
    parts = ["# Commands\n\n`make docs` writes this page from `semsearch COMMAND --help`.\n"]
    for name, command in group.commands.items():
        context = command.context_class(command, info_name=name, parent=root)
        parts.append(f"## semsearch {name}\n\n```text\n{command.get_help(context)}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
