"""Uses a trained run outside the services: the policy, the FNN, the wrappers and the ONNX export."""
