"""From XGBoost to tables, native code and ONNX."""
