"""The panels of MVCTEnhance. They show and forward; the rules are in ``igrt.scene``."""
