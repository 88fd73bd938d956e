"""Training MobileNetV2s, from scratch or from given weights."""
