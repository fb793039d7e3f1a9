import click
from click.shell_completion import get_completion_class

from buzz_agents.cli.common import output


@click.command(
    "completion",
    epilog="""\b
Examples:
  eval "$(buzz completion bash)"     # in ~/.bashrc
  eval "$(buzz completion zsh)"      # in ~/.zshrc, after compinit
  buzz completion fish > ~/.config/fish/completions/buzz.fish""",
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def group(context: click.Context, /, shell: str) -> None:
    """Print the script that completes commands, flags and channel names."""
    script = get_completion_class(shell)
    assert script, "click knows these three"
    output.write(script(context.find_root().command, {}, "buzz", "_BUZZ_COMPLETE").source())
