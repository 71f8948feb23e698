"""The kinds of toolchain: a backend's driver, any command, a Python predicate, and a person.

Only this package knows which kind a toolchain is. Other code uses what `base.Toolchain` offers. A new kind
is a file here and a branch in `toolchain_for`.
"""

from bisect_nn.text.progress import Notify, ignore
from bisect_nn.toolchain.config import Config
from bisect_nn.toolchain.kinds.asking import AskingToolchain
from bisect_nn.toolchain.kinds.backend import BackendToolchain
from bisect_nn.toolchain.kinds.base import Toolchain
from bisect_nn.toolchain.kinds.command import CommandToolchain
from bisect_nn.toolchain.kinds.predicate import PredicateToolchain

__all__ = ["Toolchain", "toolchain_for"]


def toolchain_for(config: Config, notify: Notify = ignore) -> Toolchain:
    if config.ask:
        return AskingToolchain(config)
    if callable(config.backend):
        return PredicateToolchain(config, config.backend)
    return BackendToolchain(config, notify) if config.cmd is None else CommandToolchain(config, notify)
