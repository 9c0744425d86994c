"""Takes the place of `safetensors.numpy` for files."""

from hansa._load import load_file
from hansa._save import save_file

__all__ = ["load_file", "save_file"]
