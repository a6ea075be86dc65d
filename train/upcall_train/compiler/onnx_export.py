"""Export a model's trees as ONNX graphs."""

from upcall.model.tree_ensemble import TreeEnsemble
from upcall.util.extras import require_extra
from upcall_train.compiler.lowering import load_booster
from upcall_train.compiler.xgboost_check import check_against_xgboost


@require_extra("onnx")
def convert_to_onnx(ensemble: TreeEnsemble) -> bytes:
    """Return an ONNX graph from `features` to `probabilities`, checked with ONNX Runtime."""
    import onnxruntime
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    inputs = [("features", FloatTensorType([None, ensemble.feature_count]))]
    graph = convert_xgboost(load_booster(ensemble), "upcall", inputs).SerializeToString()
    session = onnxruntime.InferenceSession(graph)
    check_against_xgboost(
        ensemble, lambda rows: session.run(["probabilities"], {"features": rows})[0][:, 1], "ONNX"
    )
    return bytes(graph)
