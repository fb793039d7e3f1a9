"""The `HOME` of the owner's shell in a task. No turn sees it, and it goes with the checkout."""

import time
from pathlib import Path

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.sandbox import agent_files, editor_settings
from buzz_agents.sandbox.agent_files import FileCopy
from buzz_agents.sandbox.home import SandboxHome
from buzz_agents.sandbox.layout import Layout
from buzz_core.local.files import writing

PROMPT = "($BUZZ_TASK) $ "

# The owner's own start-up files stay outside, since they often export secrets.
_STARTUP_FILES = {
    ".bashrc": r"PS1='($BUZZ_TASK) \W \$ '",
    ".zshrc": 'PROMPT="($BUZZ_TASK) %1~ %# "\nHISTFILE=~/.zsh_history HISTSIZE=1000 SAVEHIST=1000',
    ".config/fish/config.fish": 'function fish_prompt; echo "($BUZZ_TASK)" (prompt_pwd) "> "; end',
}


def path_for(checkout: Checkout) -> Path:
    return checkout.work_folder.with_name("shell-home")


def prepare(home: SandboxHome, layout: Layout) -> None:
    with writing(home.path):
        for name, text in _STARTUP_FILES.items():
            agent_files.write(home.path, name, FileCopy(f"{text}\n".encode(), time.time_ns()))
    names = editor_settings.names()
    home.share(layout, names)
    for name in names:
        layout.protect(Path.home() / name)
