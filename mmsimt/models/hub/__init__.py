"""Pretrained translators from the Hugging Face hub or a folder. transformers is imported only when one is loaded."""
