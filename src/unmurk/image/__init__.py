"""The picture types, RGB and YUV, and conversions between them."""
