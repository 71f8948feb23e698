"""Sort the user's options into providers, their settings, and what belongs to the session."""

import functools
import os
from typing import Any, Dict, List

from driverkit import SetupError

SUFFIX = "ExecutionProvider"
CPU = "CPU" + SUFFIX
LIBRARY = "provider_library"
LEVELS = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "none": "ORT_DISABLE_ALL",
}
ENTRY_PREFIXES = ("session", "ep", "optimization", "mlas")
# XNNPACK has a setting with the name of a session option.
PROVIDERS_OWN = {("xnnpackexecutionprovider", "intra_op_num_threads")}
TRUTH = {"true": True, "1": True, "false": False, "0": False}


def full_name(name: str) -> str:
    return name if name.lower().endswith(SUFFIX.lower()) else name + SUFFIX


def misuse(message: str) -> SetupError:
    return SetupError(message, usage=True)


class Setup:
    """How to open a session. Making one registers the plugins, and raises if anything is missing."""

    def __init__(self, ort: Any, given: Dict[str, str]) -> None:
        self.ort, self.level = ort, LEVELS[given["opt_level"]]
        known = {name.lower(): name for name in ort.get_all_providers()}
        names = [full_name(name.strip()) for name in given["provider"].split(",")]
        if SUFFIX in names or len({name.lower() for name in names}) < len(names):
            raise misuse(
                "provider takes each name once, as in Tensorrt,CUDA, not {!r}.".format(given["provider"])
            )
        self.providers: List[str] = [known.get(name.lower(), name) for name in names]
        self.settings: List[Dict[str, str]] = [{} for _ in names]
        self.attributes: Dict[str, str] = {}
        self.entries: Dict[str, str] = {}
        self.devices: Dict[str, List[Any]] = {}  # These are the devices of each plugin.
        self._libraries: Dict[str, str] = {}
        for key, value in given.items():
            if key not in ("provider", "opt_level"):
                self._sort(key, value, known)
        for name, settings in zip(self.providers, self.settings):
            if name == CPU and settings:
                raise misuse(
                    "unknown option {}: the CPU provider has no settings. The options of ort are provider and "
                    "opt_level, attributes of SessionOptions, and session config entries.".format(
                        ", ".join(settings)
                    )
                )
        # A wrong value raises here, where it cannot be taken for a failure of the model.
        self.session_options()
        self._find_providers()

    def settings_of(self, provider: str) -> Dict[str, str]:
        return self.settings[self.providers.index(provider)]

    def session_options(self) -> Any:
        options = self.ort.SessionOptions()
        options.graph_optimization_level = getattr(self.ort.GraphOptimizationLevel, self.level)
        for name, text in self.attributes.items():
            value = _converted(name, text, getattr(options, name))
            try:
                setattr(options, name, value)
            except Exception as error:
                raise misuse("onnxruntime refuses {!r} for option {}.".format(text, name)) from error
        for key, text in self.entries.items():
            try:
                options.add_session_config_entry(key, text)
            except Exception as error:
                raise SetupError("onnxruntime refuses the session entry {}: {}".format(key, error)) from error
        return options

    def script(self) -> List[str]:
        """The lines of plain Python that open the same session."""
        lines = ["import numpy as np", "import onnxruntime as ort", ""]
        lines += [
            "ort.register_execution_provider_library{!r}".format(pair) for pair in self._libraries.items()
        ]
        lines += ["options = ort.SessionOptions()"]
        lines += ["options.graph_optimization_level = ort.GraphOptimizationLevel." + self.level]
        made = self.session_options()
        for name in self.attributes:
            value = getattr(made, name)
            spelled = "ort.{}".format(value) if hasattr(value, "__members__") else repr(value)
            lines.append("options.{} = {}".format(name, spelled))
        lines += ["options.add_session_config_entry{!r}".format(pair) for pair in self.entries.items()]
        if not self.devices:
            own = ", provider_options={}".format(self.settings) if any(self.settings) else ""
            call = "session = ort.InferenceSession('model.onnx', options, providers={}{})"
            return [*lines, call.format(self.providers, own)]
        for name, settings in zip(self.providers[: [*self.providers, CPU].index(CPU)], self.settings):
            if name in self.devices:
                lines.append("devices = [d for d in ort.get_ep_devices() if d.ep_name == {!r}]".format(name))
                lines.append("options.add_provider_for_devices(devices[:1], {})".format(settings))
            else:
                lines.append("options.add_provider({!r}, {})".format(name, settings))
        return [*lines, "session = ort.InferenceSession('model.onnx', options)"]

    def _sort(self, key: str, value: str, known: Dict[str, str]) -> None:
        prefix, _, rest = key.partition(".")
        owner, listed = full_name(prefix).lower(), [name.lower() for name in self.providers]
        if rest and prefix in ENTRY_PREFIXES:
            self.entries[key] = value
        elif rest and owner in listed:
            self.settings[listed.index(owner)][rest] = value
        elif rest and owner in known:
            raise misuse("option {} is for {}, which is not in provider.".format(key, known[owner]))
        elif rest and prefix == "SessionOptions":
            if not self._is_attribute(rest):
                raise misuse("SessionOptions of onnxruntime {} has no {}.".format(self.ort.__version__, rest))
            self.attributes[rest] = value
        elif self._is_attribute(key) and (listed[0], key) not in PROVIDERS_OWN:
            self.attributes[key] = value
        else:
            self.settings[0][key] = value

    def _is_attribute(self, name: str) -> bool:
        if name == "graph_optimization_level":
            raise misuse("set graph_optimization_level with the option opt_level.")
        return isinstance(getattr(self.ort.SessionOptions, name, None), property)

    def _find_providers(self) -> None:
        for name, settings in zip(self.providers, self.settings):
            if LIBRARY in settings:
                self._register(name, settings.pop(LIBRARY))
        available = {name.lower(): name for name in [*self.ort.get_available_providers(), *self.devices]}
        for at, name in enumerate(self.providers):
            if name.lower() not in available:
                raise SetupError(
                    "this onnxruntime has no {}; it has {}. Install a build that has it and name its interpreter "
                    "with --python, or name a plugin with {}.".format(
                        name, ", ".join(available.values()), LIBRARY
                    )
                )
            self.providers[at] = available[name.lower()]

    def _register(self, name: str, library: str) -> None:
        if not hasattr(self.ort, "register_execution_provider_library"):
            raise SetupError("onnxruntime {} is too old for plugin providers.".format(self.ort.__version__))
        try:
            _register_once(self.ort, name, os.path.abspath(library))
        except Exception as error:
            raise SetupError("onnxruntime cannot load the plugin {}: {}".format(library, error)) from error
        self._libraries[name] = os.path.abspath(library)
        offered = self.ort.get_ep_devices()
        devices = [device for device in offered if device.ep_name.lower() == name.lower()]
        if not devices:
            raise SetupError(
                "the plugin {} offers no device for {}. There are devices for {}.".format(
                    library, name, ", ".join(sorted({device.ep_name for device in offered}))
                )
            )
        self.devices[devices[0].ep_name] = devices


@functools.lru_cache(maxsize=None)
def _register_once(ort: Any, name: str, library: str) -> None:
    """A second time is an error, and a warm worker has done it for its forks."""
    ort.register_execution_provider_library(name, library)


def _converted(name: str, text: str, default: Any) -> Any:
    """`text` in the type of the attribute's default."""
    if isinstance(default, str):
        return text
    if type(default) is int:
        try:
            return int(text)
        except ValueError:
            raise misuse("option {} takes a whole number, not {!r}.".format(name, text)) from None
    choices = TRUTH if isinstance(default, bool) else getattr(default, "__members__", {})
    for word, value in choices.items():
        if word.lower() in (text.lower(), "ort_" + text.lower()):
            return value
    raise misuse("option {} takes one of {}, not {!r}.".format(name, ", ".join(choices), text))
