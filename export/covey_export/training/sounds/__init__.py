"""Pools for sounds: the multitask member from scratch, and heads on pretrained backbones."""
