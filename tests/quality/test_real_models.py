"""Real models go in as they are, and a planted fault in each comes out alone."""

import pytest

from scripts.benchmark import with_nnbisect
from scripts.benchmark.cases import planted
from scripts.real_models import MODELS
from tests.quality.reducing import operators

pytestmark = pytest.mark.slow

CHAINS = {
    "light_bvlc_alexnet": "LRN,MaxPool",
    "light_densenet121": "GlobalAveragePool",
    "light_inception_v1": "MaxPool,LRN",
    "light_inception_v2": "Gemm",
    "light_resnet50": "Sum,Relu",
    "light_shufflenet": "Reshape,Transpose",
    "light_squeezenet": "Concat,Dropout",
    "light_vgg19": "MaxPool,Reshape",
    "light_zfnet512": "Relu,LRN",
    "ppocr_cls": "Shape,Cast",
    "ppocr_det": "Resize",
    "ppocr_rec": "Pow,ReduceMean",
    "silero_vad": "Sqrt",
    "minilm": "Erf",
    "minilm_quantized": "DynamicQuantizeLinear,MatMulInteger",
    "piper": "Softplus",
    "kokoro": "Sin,Pow",
}


@pytest.mark.real
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.optin] * model.large) for name, model in MODELS.items()]
)
def test_a_planted_fault_reduces_to_its_own_nodes(name, tmp_path):
    wanted = tuple(CHAINS[name].split(","))
    found = with_nnbisect.run(
        planted(CHAINS[name], name, len(wanted), "A chain of operators."), tmp_path, "--no-explain"
    )
    assert found.result.same_failure, (tmp_path / "log.txt").read_text()
    assert operators(tmp_path / "out/repro/model.onnx") == wanted
    assert found.invalid == 0
