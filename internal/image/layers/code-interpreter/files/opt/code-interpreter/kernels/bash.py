"""bash_kernel, with a sandbox's variables and random state."""

import contextlib
import os
import re
import shlex
import tempfile
from typing import Any

from bash_kernel.kernel import BashKernel
from ipykernel.kernelapp import IPKernelApp
from variables import set_variables


def is_shell_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) is not None


def assignment(name: str, value: str | None) -> str:
    return f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"


class Kernel(BashKernel):
    async def execute_request(self, stream: Any, ident: Any, parent: dict[str, Any]) -> None:
        setting = parent["metadata"].get("hob", {})
        before = [assignment(name, value) for name, value in setting.get("variables", {}).items() if is_shell_name(name)]
        after = []
        set_variables(setting.get("variables", {}))  # for the shell that follows an exit
        if setting.get("first"):
            with contextlib.suppress(OSError):
                os.chdir(setting["cwd"])
            before += ["RANDOM=$SRANDOM", f"cd {shlex.quote(setting['cwd'])}"]
        for name, value in setting.get("temporary", {}).items():
            if is_shell_name(name):
                before += [f"__hob_{name}=${{{name}+${{{name}@A}}}}", assignment(name, value)]
                after += [f"unset {name}", f'eval "$__hob_{name}"', f"unset __hob_{name}"]
        self.run_quietly(before)
        try:
            await super().execute_request(stream, ident, parent)
        except ValueError:
            problem = {"ename": "SyntaxError", "evalue": "the script ends inside a command or a quotation", "traceback": []}
            self.send_response(self.iopub_socket, "error", problem)
        finally:
            self.run_quietly(after)

    def run_quietly(self, commands: list[str]) -> None:
        """Goes by a file, since the shell's terminal would act on control characters in a value."""
        if not commands:
            return
        shell = self.bashwrapper
        show, shell.line_output_callback = shell.line_output_callback, lambda _: None
        try:
            with tempfile.NamedTemporaryFile("w", dir="/dev/shm", encoding="utf-8") as script:
                script.write("\n".join(commands))
                script.flush()
                shell.run_command(f". {script.name}", timeout=None)
        finally:
            shell.line_output_callback = show


IPKernelApp.launch_instance(kernel_class=Kernel)
