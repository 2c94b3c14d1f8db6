"""The problems on which the settings of `tree.auto_varde` and `mdp.auto_varde` were chosen."""
