"""Bytes and files become rows, or rejections."""
