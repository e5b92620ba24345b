"""From files to utterances."""
