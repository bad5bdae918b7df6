"""The independent check of each family: a tiny model from transformers, converted, and run by llama.cpp."""
