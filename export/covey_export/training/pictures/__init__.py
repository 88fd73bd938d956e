"""Pools for pictures: pretrained backbones for heads, and MobileNetV2s."""
