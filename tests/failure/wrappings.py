"""Random logs of a made-up toolchain: one cause, in a chain of the language's kind, amid noise and counters."""

import random

NAMES = ["/stem/conv/Conv", "head.bias", "input:0", "onnx::Add_7", "层一", "blocks.3.attn"]
OPS = ["Conv", "Relu", "Tanh", "Gather", "Softmax", "Mul", "If"]

# Neighbours differ in one word, op type, data type or code.
CAUSES = [
    "lookup table overflow in {name}",
    "lookup table underflow in {name}",
    "no kernel for Tanh at layer {n} of {n}",
    "no kernel for Gather at layer {n} of {n}",
    "tensor {made_up} of shape {shape} cannot be tiled",
    "tensor {made_up} of shape {shape} cannot be padded",
    "operand {register} has the type float16",
    "operand {register} has the type float64",
    "the driver answered with code 1002 for {name}",
    "the driver answered with code 6020 for {name}",
    "cannot quantize op_type=RELU_0_TO_1 at index={n}",
    "cannot quantize op_type=CONV_2D at index={n}",
    'illegal {register} = "op"({register}, {register}) <{{name = "onnx.Softmax"}}> : tensor<{n}x{n}xf32>',
    'illegal {register} = "op"({register}) <{{name = "onnx.Mul"}}> : tensor<{n}xf32>',
    "an arena of {n},000 bytes ({n}.5 KB) is too small",
    "Tabelle der Schicht {name} ist zu groß",
    "Tabelle der Schicht {name} ist leer",
    "第{n}层 查找表溢出",
    "第{n}层 权重为空",
]
_CONTEXTS = [
    "while lowering the branch of {name}",
    "running pass FoldConstants",
    'translating node #{n} "{name}" If',
    "the import of the model failed",
]
_CHATTER = ["loading the model took {n} ms", "lade Gewichte", "ERROR: no display, so no graph is drawn"]
_PER_NODE = [
    "layer {n} {op}: quantization error 0.00{n}",
    "{op} '{name}' is not supported, so it stays on the CPU",
]
_WARNINGS = [
    "WARNING: renaming {name}",
    "[W] the opset is old",
    "tool.py:{n}: UserWarning: cannot infer a shape",
]


class Writer:
    def __init__(self, seed):
        self.draw = random.Random(seed)

    def filled(self, text):
        draw = self.draw

        class Fresh(dict):
            def __missing__(self, key):
                number = draw.randrange(1, 900)
                return {
                    "n": number,
                    "op": draw.choice(OPS),
                    "name": draw.choice(NAMES),
                    "made_up": draw.choice([f"lv{number}", f"tmp_{number}", draw.choice(NAMES)]),
                    "register": draw.choice([f"%{number}", f"%arg{number % 3}"]),
                    "shape": str([draw.randrange(1, 99) for _ in range(draw.randrange(4))]),
                }[key]

        return text.format_map(Fresh())

    def passing(self):
        """What a trivial model prints: the chatter, and each kind of line for its one node."""
        return "\n".join(self.filled(line.replace("{op}", "Conv")) for line in (*_CHATTER, *_PER_NODE))

    def failing(self, style, cause):
        """The status and the log."""
        draw = self.draw
        noise = [line for line in (*_CHATTER, *_PER_NODE * 4, *_WARNINGS) if draw.random() < 0.5]
        draw.shuffle(noise)
        contexts = [self.filled(draw.choice(_CONTEXTS)) for _ in range(draw.randrange(4))]
        status, lines = STYLES[style](self.filled(cause), contexts, draw)
        after = [line for line in _WARNINGS if status > 0 and draw.random() < 0.2]
        return status, "\n".join([*map(self.filled, noise), *lines, *map(self.filled, after)]) + "\n"


def _python(cause, contexts, draw):
    def traceback(function, line, text):
        frames = [
            f'  File "/tool/import.py", line {draw.randrange(99)}, in visit' for _ in range(draw.randrange(3))
        ]
        last = [f'  File "/tool/import.py", line {line}, in {function}', "    raise Problem(text)"]
        return ["Traceback (most recent call last):", *frames, *last, text]

    lines = traceback("lower", 12, f"tool.LoweringError: {cause}")
    for context in contexts:
        lines += ["", "The above exception was the direct cause of the following exception:", ""]
        lines += traceback("convert", 40, f"RuntimeError: {context}")
    return 1, lines


def _rust(cause, contexts, draw):
    first, *rest = [*contexts, cause]
    below = [f"    {at}: {link}" if len(rest) > 1 else f"    {link}" for at, link in enumerate(rest)]
    frames = [
        f"  {at}: tool::step{at}\n        at ./src/main.rs:{at}:5" for at in range(draw.randrange(1, 4))
    ]
    return 1, [
        f"Error: {first}",
        *(["", "Caused by:", *below] if rest else []),
        "",
        "Stack backtrace:",
        *frames,
    ]


def _java(cause, contexts, draw):
    lines = []
    for at, text in enumerate([*contexts, cause]):
        kind, method = ("IllegalState", "lower") if at == len(contexts) else ("Runtime", "convert")
        start = "Caused by: " if at else 'Exception in thread "main" '
        lines += [f"{start}java.lang.{kind}Exception: {text}", f"\tat tool.Main.{method}(Main.java:{at + 1})"]
        lines += [f"\t... {draw.randrange(1, 9)} more"] * bool(at)
    return 1, lines


def _dotnet(cause, contexts, _):
    links = [*(f"System.Exception: {text}" for text in contexts), f"System.NotSupportedException: {cause}"]
    lines = [f"Unhandled exception. {links[0]}", *(f" ---> {link}" for link in links[1:])]
    outer = ["   --- End of inner exception stack trace ---", "   at Tool.Importer.Convert(Graph graph)"]
    return -6, [*lines, "   at Tool.Importer.Lower(Node node)", *outer * len(contexts)]


def _heading(cause, contexts, _):
    lines = ["ERROR: Compilation failed:", *(f"{text}:" for text in contexts[:1] * len(contexts)), cause]
    return 1, ["  " * depth + line for depth, line in enumerate(lines)]


def _one_line(cause, contexts, draw):
    time = f"12:{draw.randrange(60):02}:{draw.randrange(60):02}"
    return 1, [f"{time} error: {': '.join([*contexts[:1], cause])}"]


STYLES = {
    "Python": _python,
    "Rust": _rust,
    "Java": _java,
    ".NET": _dotnet,
    "a heading": _heading,
    "one line": _one_line,
    "a catch-all after it": lambda cause, *_: (1, [cause, "Conversion failed."]),
    "a catch-all exception": lambda cause, _, draw: (
        1,
        [f"E {cause}", *_python("build failed", [], draw)[1]],
    ),
    "the bare words": lambda cause, *_: (1, [cause]),
}
