"""Pretrained sentence vectors: their encoder, and a retriever that is trained on them."""
