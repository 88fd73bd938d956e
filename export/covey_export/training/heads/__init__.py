"""Training heads on frozen, pretrained backbones."""
