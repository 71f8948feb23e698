"""python -m scripts.samples    writes sample_models/"""

from scripts.samples.catalogue import FOLDER, GENERATORS

for name, generate in GENERATORS.items():
    model = generate()
    (FOLDER / name).write_bytes(model.SerializeToString())
    print(f"{name}: {len(model.graph.node)} nodes, {model.ByteSize() / 1000:.0f} KB")
