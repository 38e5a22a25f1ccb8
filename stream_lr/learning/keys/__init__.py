"""What only keyed models need: admitting keys, retiring quiet ones, and pooling what they know."""
